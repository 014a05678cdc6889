"""The steps by which any write changes the stored state. Each runs inside a transaction and can be repeated."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from otel_feedback.model.entry import UNDATED, Entry, deletion, merge
from otel_feedback.model.limits import MAX_VERSION_LEAD_NS
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers, Subject, dated_before
from otel_feedback.service.write.linking import link, stored_traces
from otel_feedback.store.base import Transaction

TOO_OLD = "the feedback is older than what retention has already pruned here, so it could be a replay of deleted data"


class Applied(NamedTuple):
    changed: dict[str, Entry]
    too_old: set[int]  # the places among the writes of feedback that was left out for the reason TOO_OLD


def apply_writes(
    core: Core, tx: Transaction, writes: Sequence[Entry], stored: dict[str, Entry] | None = None
) -> Applied:
    """Merge, rehydrate and store. Pass `stored` if it was read already."""
    if stored is None:
        stored = tx.get([write.id for write in writes])
    markers, too_old = Markers(tx, core.store.secret), set()
    if floor := markers.floor:
        below = {at for at, write in enumerate(writes) if UNDATED < write.version < floor and write.id not in stored}
        too_old = {at for at in below if writes[at].sent}
        writes = [write for at, write in enumerate(writes) if at not in below]
    merged: dict[str, Entry] = {}
    for write, discarded in zip(writes, markers.covering(writes), strict=True):
        if not discarded:
            merged[write.id] = merge(merged.get(write.id) or stored.get(write.id), write)
    changed = [entry for entry in merged.values() if entry is not stored.get(entry.id)]
    return Applied(_store(tx, markers, link(tx, core.conventions, changed)), too_old)


def relink(core: Core, tx: Transaction, entries: Sequence[Entry]) -> dict[str, Entry]:
    """Rehydrate stored entries again; returns those that changed."""
    linked = link(tx, core.conventions, entries)
    changed = [new for old, new in zip(entries, linked, strict=True) if new is not old]
    return _store(tx, Markers(tx, core.store.secret), changed) if changed else {}


def next_version(now_ns: int, stored: Entry | None) -> int:
    """A version that outranks all that is stored, whatever the clock says."""
    if stored is None:
        return now_ns
    return max(now_ns, stored.version + 1, stored.review.version + 1 if stored.review else 0)


def deleted(stored: Entry, at_ns: int, *, expired: bool = False) -> Entry:
    return merge(stored, deletion(stored.id, next_version(at_ns, stored), expired=expired))


def mark_traces(
    core: Core, tx: Transaction, trace_ids: Collection[str], at_ns: int, message_ids: Collection[str] = ()
) -> list[Entry]:
    """Delete the traces' spans and mark them with their message ids. Returns the feedback on them."""
    messages = set(message_ids)
    for _, trace in stored_traces(tx, core.conventions, trace_ids):
        messages |= trace.message_ids()
    tx.delete_spans(trace_ids)
    return mark_late(core, tx, trace_ids, at_ns, messages)


def mark_stored_traces(core: Core, tx: Transaction, last_starts: Mapping[str, int], at_ns: int) -> list[Entry]:
    """As `mark_traces`, given when each trace's last span began.

    A sender whose clock runs ahead dates a trace after its deletion; its replay must be stopped too.
    """
    ahead = {key: start for key, start in last_starts.items() if at_ns <= start < at_ns + MAX_VERSION_LEAD_NS}
    found = [entry for key, start in ahead.items() for entry in mark_traces(core, tx, [key], start + 1)]
    return found + mark_traces(core, tx, last_starts.keys() - ahead.keys(), at_ns)


def mark_late(
    core: Core, tx: Transaction, trace_ids: Collection[str], at_ns: int, message_ids: Collection[str]
) -> list[Entry]:
    """As `mark_traces`, leaving spans alone: for message ids that come to light after the deletion."""
    traces = set(trace_ids)
    subjects: list[Subject] = [
        *(("trace", key) for key in traces),
        *(("message", key) for key in message_ids),
    ]
    Markers(tx, core.store.secret).mark(tx, subjects, at_ns)
    # Feedback that names another trace is not on these, whatever message id it carries.
    found = tx.feedback_on(trace_ids=traces, message_ids=message_ids)
    return [entry for entry in found if entry.trace_id is None or entry.trace_id in traces]


def delete_older(tx: Transaction, entries: Sequence[Entry], at_ns: int) -> None:
    tx.put([deleted(entry, at_ns) for entry in entries if dated_before(entry, at_ns)])


def _store(tx: Transaction, markers: Markers, entries: list[Entry]) -> dict[str, Entry]:
    # Linking can show that feedback is on a deleted trace or an erased person's.
    kept = [deleted(e, at) if at else e for e, at in zip(entries, markers.covering(entries), strict=True)]
    tx.put(kept)
    return {entry.id: entry for entry in kept}
