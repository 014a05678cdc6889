"""The steps by which any write changes the stored state. Each runs inside a transaction and can be repeated."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from otel_feedback.model.entry import UNDATED, Entry, merge
from otel_feedback.model.ids import may_repeat, random_id
from otel_feedback.model.spans import TraceChunk
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers, dated_before
from otel_feedback.service.write import votes
from otel_feedback.service.write.linking import link, needed_thread
from otel_feedback.service.write.readings import Readings, trace_parts
from otel_feedback.service.write.versions import arrival_times, deleted, redate
from otel_feedback.store.base import Reader, Transaction

TOO_OLD = "the feedback is older than what retention has already pruned here, so it could be a replay of deleted data"
ON_DELETED = "discarded: it is older than the deletion of its id, its trace or its person"
UNLINKED = "unlinked"
"""The space of notes that say what `deferred` has to do."""


@dataclass
class Applied:
    changed: dict[str, Entry] = field(default_factory=dict)
    too_old: set[int] = field(default_factory=set)  # the places of the writes left out for the reason TOO_OLD
    discarded: int = 0  # how many were left out for the reason ON_DELETED
    deferred: dict[str, str] = field(default_factory=dict)  # the keys of its notes, by feedback id or else trace


def apply_writes(
    core: Core,
    tx: Transaction,
    writes: Sequence[Entry],
    stored: dict[str, Entry] | None = None,
    readings: Readings | None = None,
) -> Applied:
    """Merge, rehydrate and store. Pass `stored` if it was read already."""
    now, markers = core.now_ns(), Markers(tx, core.store.secret)
    markers.correct(tx, now)
    if retracted := {write.retracts_on for write in writes if write.retracts_on}:
        # Votes that an earlier version stored have no aliases until they are linked again.
        relink(core, tx, [entry for entry in tx.feedback_on(trace_ids=retracted) if not entry.aliases])
        writes, stored = [replace(write, retracts_on=None) if write.retracts_on else write for write in writes], None
    if stored is None:
        stored = tx.get([write.id for write in writes])

    applied, merged, arrivals = Applied(), dict[str, Entry](), arrival_times(writes, now)
    for at, (write, covered) in enumerate(zip(writes, markers.covering(writes), strict=True)):
        if UNDATED < write.version < markers.floor and write.id not in stored:
            applied.too_old.update([at] if write.sent else [])
        elif covered:
            applied.discarded += 1
        else:
            old = merged.get(write.id) or stored.get(write.id)
            new = merged[write.id] = merge(
                old, write if write.action == "create" else redate(write, old, now, arrivals)
            )
            applied.discarded += bool(write.sent and not new.sent and not new.superseded)
    changed = [entry for entry in merged.values() if entry is not stored.get(entry.id)]
    _link_and_store(core, tx, markers, changed, applied, stored, readings)
    return applied


def relink(
    core: Core,
    tx: Transaction,
    entries: Sequence[Entry],
    readings: Readings | None = None,
    whole_traces: bool = False,
) -> Applied:
    """Rehydrate stored entries again. With `whole_traces`, they are all that is on their traces."""
    applied = Applied()
    if entries:
        markers, stored = Markers(tx, core.store.secret), {entry.id: entry for entry in entries}
        _link_and_store(core, tx, markers, entries, applied, stored, readings, whole_traces)
    return applied


def count_discarded(core: Core, tenant: str, kind: str, count: int) -> None:
    """Call it once the transaction has committed."""
    if count:
        core.activity.refuse(tenant, kind, ON_DELETED, count)


def feedback_for(reader: Reader, trace_ids: Collection[str], message_ids: Collection[str]) -> list[Entry]:
    """The feedback that spans of these traces, with these message ids, can add to or make ambiguous."""
    traces, found = set(trace_ids), reader.feedback_on(trace_ids=trace_ids, message_ids=message_ids)
    return [entry for entry in found if entry.trace_id in traces or not (entry.sent and entry.sent.trace_id)]


def defer(tx: Transaction, work: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """Note pairs of a trace and a feedback id, or None for all of its feedback. Returns the notes' keys."""
    keys = {key or trace_id: msgspec.json.encode((trace_id, key)).decode() for trace_id, key in work}
    if keys:
        tx.put_notes(UNLINKED, dict.fromkeys(keys.values(), random_id().encode()))
    return keys


def store_deletions(core: Core, tx: Transaction, tombstones: Sequence[Entry]) -> None:
    """Deleting an id that a vote would have under another name deletes that vote."""
    tx.put(tombstones)
    tx.put(votes.outvoted(tx, Markers(tx, core.store.secret), tombstones, core.now_ns()))


def mark_traces(
    core: Core, tx: Transaction, trace_ids: Collection[str], at_ns: int, chunk: TraceChunk | None = None
) -> list[Entry]:
    """Delete the traces' spans and mark them with their message ids, and `chunk`'s. Returns the feedback on them."""
    messages, threads = (set(chunk.message_ids), set(chunk.thread_ids)) if chunk else (set(), set())
    for _, trace in trace_parts(tx, core.conventions, trace_ids):
        messages |= (own := trace.message_ids())
        if any(map(may_repeat, own)):
            threads |= trace.values("thread_id") | trace.values("session_id")
    tx.delete_spans(trace_ids)
    return mark_late(core, tx, trace_ids, at_ns, messages, threads)


def mark_stored_traces(core: Core, tx: Transaction, last_starts: Mapping[str, int], at_ns: int) -> list[Entry]:
    """As `mark_traces`, given when each trace's last span began.

    A sender whose clock runs ahead dates a trace after its deletion; its replay must be stopped too.
    """
    markers = Markers(tx, core.store.secret)
    for key, start in last_starts.items():
        if start >= at_ns:
            markers.mark(tx, [("trace", key)], start + 1)
    return mark_traces(core, tx, last_starts, at_ns)


def mark_late(
    core: Core,
    tx: Transaction,
    trace_ids: Collection[str],
    at_ns: int,
    message_ids: Collection[str],
    thread_ids: Collection[str],
) -> list[Entry]:
    """As `mark_traces`, leaving spans alone: for message ids that come to light after the deletion."""
    traces, markers = set(trace_ids), Markers(tx, core.store.secret)
    markers.mark(tx, [("trace", key) for key in traces], at_ns)
    named = [*(("message", key) for key in message_ids), *(("thread", key) for key in thread_ids)]
    markers.mark(tx, named, min(at_ns, core.now_ns()))
    found = tx.feedback_on(trace_ids=traces, message_ids=message_ids)
    found = [entry for entry in found if entry.trace_id or needed_thread(entry) in (None, *thread_ids)]
    # Feedback with only a message id may be about another trace that has that id.
    unlinked = {entry.message_id for entry in found if entry.trace_id is None and entry.message_id}
    claims = tx.traces_with("message", unlinked) if unlinked else {}
    shared = {key for key, claimants in claims.items() if claimants.keys() - traces}
    return [e for e in found if e.trace_id in traces or (e.trace_id is None and e.message_id not in shared)]


def delete_older(tx: Transaction, entries: Sequence[Entry], at_ns: int) -> int:
    """Returns how many it deleted."""
    tx.put(tombstones := [deleted(entry, at_ns) for entry in entries if dated_before(entry, at_ns)])
    return len(tombstones)


def _link_and_store(
    core: Core,
    tx: Transaction,
    markers: Markers,
    entries: Sequence[Entry],
    applied: Applied,
    stored: Mapping[str, Entry],
    readings: Readings | None = None,
    whole_traces: bool = False,
) -> None:
    linked = link(tx, core.conventions, markers, entries, readings or {})
    changed = [entry for entry in linked.entries if entry is not stored.get(entry.id) or entry.id in linked.orphaned]
    # Linking can show that feedback is on a deleted trace or an erased person's.
    for entry, covered in zip(changed, markers.covering(changed), strict=True):
        if at := covered or linked.orphaned.get(entry.id):
            entry = deleted(entry, min(at, core.now_ns()))
            applied.discarded += 1
        applied.changed[entry.id] = entry
    tx.put([*applied.changed.values()])
    if superseded := votes.outvoted(tx, markers, [*applied.changed.values()], core.now_ns()):
        tx.put(superseded)
        applied.changed |= {entry.id: entry for entry in superseded}
    work = ((trace_id, key) for trace_id, ids in linked.deferred.items() for key in ([None] if whole_traces else ids))
    applied.deferred = defer(tx, work)
