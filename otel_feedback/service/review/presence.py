"""Who has which item open. It is kept in memory alone, so no reviewer's movements are stored."""

import threading
import time
from collections.abc import Callable
from typing import Annotated, NamedTuple

from msgspec import Meta

from otel_feedback.model.requests import Request

_LASTS_S = 12  # the page reports every 3 s
_MOST_SEATS = 200  # for a tenant

_Text = Annotated[str, Meta(max_length=2000)]


class Visit(Request):
    browser: _Text  # a random id, since people may share a key
    item: _Text
    author: _Text | None = None  # counts only where no key says who is calling


class _Seat(NamedTuple):
    name: str
    item: str
    until_s: float


class Presence:
    def __init__(self, now_s: Callable[[], float] = time.monotonic) -> None:
        self._now_s, self._lock = now_s, threading.Lock()
        self._seats: dict[str, dict[str, _Seat]] = {}  # by tenant and browser, the latest report last

    def visit(self, tenant: str, caller_name: str | None, visit: Visit) -> dict[str, list[str]]:
        """Note what the caller has open. Returns the others' names, by item."""
        now_s, own = self._now_s(), caller_name or visit.author or "Someone"
        with self._lock:
            latest = list(self._seats.get(tenant, {}).items())[-_MOST_SEATS:]
            others = {browser: seat for browser, seat in latest if seat.until_s > now_s and browser != visit.browser}
            self._seats[tenant] = others | {visit.browser: _Seat(own, visit.item, now_s + _LASTS_S)}
        names: dict[str, set[str]] = {}
        for seat in others.values():
            names.setdefault(seat.item, set()).add(seat.name)
        return {item: sorted(found) for item, found in names.items()}
