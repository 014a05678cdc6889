"""Changes that were just committed, kept until the index takes them so that it need not read them back."""

import threading
from bisect import bisect_right
from operator import attrgetter

from otel_feedback.model.limits import MIB
from otel_feedback.store.embedded.reader import Row

_MOST_BYTES = 12 * MIB  # as stored; past this the index reads the file, which is always right


class RecentChanges:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[str, list[Row]] = {}
        self._bytes: dict[str, int] = {}

    def add(self, tenant: str, rows: list[Row], size_bytes: int) -> None:
        """Call in the order of commits."""
        with self._lock:
            if sum(self._bytes.values()) + size_bytes > _MOST_BYTES:
                self._rows, self._bytes = {}, {}
            else:
                self._rows.setdefault(tenant, []).extend(rows)
                self._bytes[tenant] = self._bytes.get(tenant, 0) + size_bytes

    def take(self, tenant: str, after: int, head: int) -> list[Row]:
        """The changes from just past `after` up to `head`. Empty unless none is missing."""
        with self._lock:
            held, size_bytes = self._rows.pop(tenant, []), self._bytes.pop(tenant, 0)
            start, end = (bisect_right(held, seq, key=attrgetter("seq")) for seq in (after, head))
            if later := held[end:]:
                self._rows[tenant], self._bytes[tenant] = later, size_bytes * len(later) // len(held)
        rows = held[start:end]
        return rows if rows and rows[-1].seq - after == len(rows) else []
