"""How delivery stands, read from the store, so that every server gives the same answer."""

from collections.abc import Collection
from itertools import islice
from typing import Literal

import msgspec
from msgspec.structs import replace

from otel_feedback.errors import NotFound
from otel_feedback.exporters.engine.state import PAGE, PROGRESS, DeliveryState, Progress, Restoration
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.service.core import Core
from otel_feedback.store.base import Reader

HELD = (
    "the store was restored from a backup. Repeat the deletions and erasures made since the backup, "
    "then run `otel-feedback exporters --resume`"
)


class ExporterStatus(msgspec.Struct, rename="camel"):
    name: str
    state: Literal["ok", "retrying", "paused", "held"]
    backlog: int  # changes still to be looked at or tried again
    lag_seconds: float  # the age of the oldest of them
    waiting: int  # for their trace, here or at the destination
    parked: int
    delivered: int
    last_delivery_at: str | None
    last_error: str | None
    last_error_at: str | None
    next_attempt_at: str | None


class Exporters(msgspec.Struct):
    exporters: list[ExporterStatus]


class ParkedRecord(msgspec.Struct, rename="camel"):
    feedback_id: str
    reason: str
    changed_at: str


class ParkedPage(msgspec.Struct):
    parked: list[ParkedRecord]
    next: str | None  # the `after` of the next page


def statuses(core: Core, tenant: str) -> list[ExporterStatus]:
    """One for each of the tenant's configured exporters. With none, the store is not read."""
    names = names_of(core, tenant)
    if not names:
        return []
    with core.store.read(tenant) as reader:
        known, now_ms = PROGRESS.get(reader, names), core.now_ns() // NS_PER_MS
        found = [_status(reader, name, known[name], now_ms) for name in names if name in known]
        if Restoration.read(reader).held:
            return [
                replace(each, state="held", last_error=HELD, last_error_at=None, next_attempt_at=None) for each in found
            ]
        return found


def names_of(core: Core, tenant: str) -> list[str]:
    return [name for name, owner in core.exporters.items() if owner == tenant]


def destinations_holding(core: Core, tenant: str, feedback_ids: Collection[str]) -> list[str]:
    """The destinations that may hold a copy of any of these records, those no longer configured included.

    Ask before deleting the records: a destination's attempt goes once the deletion has been passed on.
    """
    ids, holding = list(feedback_ids), []
    with core.store.read(tenant) as reader:
        restoration = Restoration.read(reader)
        for name, _ in PROGRESS.scan(reader):
            state = DeliveryState(name, core.store.secret)
            pages = ([*map(state.key, ids[start : start + PAGE])] for start in range(0, len(ids), PAGE))
            is_unknown = restoration.held or name in restoration.resumed  # what left after the backup
            if any(is_unknown or state.attempts.get(reader, keys) for keys in pages):
                holding.append(name)
    return holding


def parked(core: Core, tenant: str, name: str, after: str = "") -> ParkedPage:
    with core.store.read(tenant) as reader:
        holds = state_of(core, tenant, name).holds.scan(reader, after)
        page = dict(islice(((key, hold) for key, hold in holds if hold.kind == "parked"), PAGE))
    records = [ParkedRecord(hold.id, hold.reason, iso_ms(hold.since_ms)) for hold in page.values()]
    return ParkedPage(records, max(page) if len(page) == PAGE else None)


def state_of(core: Core, tenant: str, name: str) -> DeliveryState:
    if core.exporters.get(name) != tenant:
        raise NotFound("no exporter has that name")
    return DeliveryState(name, core.store.secret)


def _status(reader: Reader, name: str, progress: Progress, now_ms: int) -> ExporterStatus:
    held = progress.held
    is_retrying = progress.failures or 0 < progress.oldest_retry_ms <= progress.error_ms
    pending_since = [change.changed_ms for change in reader.changes(progress.position, 1)]
    return ExporterStatus(
        name=name,
        state="paused" if progress.paused else "retrying" if is_retrying else "ok",
        backlog=reader.backlog(progress.position) + held.get("retry", 0),
        lag_seconds=(now_ms - min(now_ms, progress.oldest_retry_ms or now_ms, *pending_since)) / 1000,
        waiting=held.get("trace", 0) + held.get("link", 0),
        parked=held.get("parked", 0),
        delivered=progress.delivered,
        last_delivery_at=_time(progress.delivered_ms),
        last_error=progress.error,
        last_error_at=_time(progress.error_ms),
        next_attempt_at=_time(progress.retry_at_ms),
    )


def _time(unix_ms: int) -> str | None:
    return iso_ms(unix_ms) if unix_ms else None
