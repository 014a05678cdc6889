"""The calls that give many items: every page, every change, an export."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import httpx
import msgspec

from otel_feedback.client import calls
from otel_feedback.client.fields import Filters, filters_json
from otel_feedback.client.remote import Remote
from otel_feedback.client.steps import Emit, Pause, Plan, Read, StreamPlan
from otel_feedback.errors import Unavailable
from otel_feedback.model.limits import MAX_PER_PAGE
from otel_feedback.model.record import Feedback
from otel_feedback.model.transfer import ExportFormat, Rehydrated, TrainingCounts
from otel_feedback.retry import backoff_s

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Change:
    """A record that is new or changed, or with `feedback` None a deleted one."""

    feedback_id: str
    feedback: Feedback | None
    cursor: str  # a watch from here misses nothing that follows this change


def iterate(remote: Remote, *, oldest_first: bool = False, **filters: Unpack[Filters]) -> StreamPlan[Feedback]:
    """Every matching record once, by timestamp. Those written meanwhile may come last."""
    fixed = filters_json(filters)
    bound, seen, cursor = "start" if oldest_first else "end", set[str](), None
    # Each request starts from the last timestamp reached, which writes cannot shift. Only among the
    # records of that one timestamp are positions used, and there a page must begin on known ground.
    narrowed, edge, passed, known = fixed, None, 0, set[int]()
    while True:
        number, size = _overlapping_page(passed)
        page = yield from calls.page(remote, number, size, oldest_first=oldest_first, **narrowed)
        records, cursor = page.feedback, cursor or page.delta_cursor
        if number and not (records and _fingerprint(records[0]) in known):
            passed = max(0, min(number * size, page.pagination.total) - MAX_PER_PAGE // 2)
            continue
        yield Emit(_unseen(records, seen))
        if not (records and page.pagination.has_more):
            break
        last = [record for record in records if record.timestamp == records[-1].timestamp]
        if last[0].timestamp == edge:
            passed = number * size + len(records)
        else:
            edge, passed, known = last[0].timestamp, len(last), set()
            narrowed = fixed | {"timestamp": fixed.get("timestamp", {}) | {bound: edge, f"{bound}Exclusive": False}}
        known.update(map(_fingerprint, last))
    if edge and cursor:  # a changed vote has a new timestamp, which may lie in the part already walked
        yield Emit(_unseen((yield from _changed_since(remote, cursor, fixed)), seen))


def watch(
    remote: Remote, after: str | None = None, *, interval_s: float = 0.5, **filters: Unpack[Filters]
) -> StreamPlan[Change]:
    """Changes for ever, from a cursor or else from the first step of the loop. Once connected, it outlasts outages."""
    fixed, failures, connected = filters_json(filters), 0, False
    while True:
        try:
            delta = yield from calls.delta(remote, after, MAX_PER_PAGE, **fixed)
        except Unavailable as error:
            if not connected:
                raise
            if not failures:
                _log.warning("the watch is interrupted, and will resume: %s", error)
            failures += 1
            yield Pause(backoff_s(failures, longest_s=10))
            continue
        found = [*((r.feedback_id, r) for r in delta.feedback), *((d.feedback_id, None) for d in delta.deleted)]
        # Only the batch's end has a cursor of its own.
        changes = [Change(key, record, after or delta.delta_cursor) for key, record in found[:-1]]
        yield Emit(changes + [Change(key, record, delta.delta_cursor) for key, record in found[-1:]])
        after, failures, connected = delta.delta_cursor, 0, True
        if not delta.delta.has_more:
            yield Pause(interval_s)


def export(
    remote: Remote,
    format: ExportFormat = "jsonl",
    *,
    deletions: bool = False,
    on_counts: Callable[[TrainingCounts], object] | None = None,
    **filters: Unpack[Filters],
) -> StreamPlan[bytes]:
    """The bytes of an export, in pieces. Raises Unavailable if it is cut short.

    For sft, dpo and kto, `on_counts` is told at the end how many answers were left out, and why.
    """
    params = {"format": format, "deletions": deletions or None, "counts": bool(on_counts) or None}
    yield from remote.send("GET", "/export", params=params | calls.query(remote, filters), stream=True)
    last_line = bytearray()  # held back while it could be the counts
    try:
        while (piece := (yield Read())) is not None:
            if on_counts:
                searched = max(len(last_line) - 1, 0)
                last_line += piece
                end = last_line.rfind(b"\n", searched, -1) + 1
                piece = bytes(last_line[:end])
                del last_line[:end]
            yield Emit([piece])
    except httpx.HTTPError as error:
        raise Unavailable(f"the export was cut short ({str(error) or type(error).__name__})") from None
    if on_counts:
        on_counts(msgspec.json.decode(last_line, type=TrainingCounts))


def rehydrate(remote: Remote) -> StreamPlan[Rehydrated]:
    """Derive the context of all feedback again, a batch for each step of the loop."""
    batch = Rehydrated(0, 0, remaining=1, cursor="0")
    while batch.remaining:
        batch = yield from remote.call("POST", "/rehydrate", Rehydrated, {"after": batch.cursor})
        yield Emit([batch])


def _overlapping_page(passed: int) -> tuple[int, int]:
    """The number and size of the page that reaches furthest while holding the last of `passed` records."""
    if passed <= MAX_PER_PAGE // 2:
        return 0, MAX_PER_PAGE
    pages = (((passed - 1) // size, size) for size in range(MAX_PER_PAGE // 2, MAX_PER_PAGE + 1))
    return max(pages, key=lambda page: (page[0] + 1) * page[1])


def _changed_since(remote: Remote, cursor: str, filters: Mapping[str, Any]) -> Plan[list[Feedback]]:
    """All at once, or a caller that writes for each record would never reach the end."""
    records: list[Feedback] = []
    while True:
        delta = yield from calls.delta(remote, cursor, MAX_PER_PAGE, **filters)
        records += delta.feedback
        cursor = delta.delta_cursor
        if not delta.delta.has_more:
            return records


def _unseen(records: list[Feedback], seen: set[str]) -> list[Feedback]:
    fresh = {record.feedback_id: record for record in records if record.feedback_id not in seen}
    seen.update(fresh)
    return list(fresh.values())


def _fingerprint(record: Feedback) -> int:
    return hash(msgspec.json.encode(record))
