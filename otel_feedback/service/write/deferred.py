"""Linking feedback to large traces, which are decoded outside any transaction so that no other write waits.

The write that could not link leaves a note. Its own request then does the work, or else the server's housekeeping.
"""

from collections.abc import Iterable

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.service.core import Core
from otel_feedback.service.write import apply
from otel_feedback.service.write.readings import StoredTrace, read_traces
from otel_feedback.store.base import Transaction
from otel_feedback.store.batches import in_batches

_NOTES_AT_ONCE, _TRACES_AT_ONCE = 1000, 200


def link_waiting(core: Core, tenant: str) -> None:
    """All that waits now. A trace that grew many times since the last call is decoded once."""
    after = ""
    while True:
        with core.store.read(tenant) as reader:
            keys = list(reader.scan_notes(apply.UNLINKED, after, _NOTES_AT_ONCE))
        if not keys:
            return
        core.check_running()
        link_now(core, tenant, keys)
        after = max(keys)


def link_now(core: Core, tenant: str, keys: Iterable[str]) -> dict[str, Entry]:
    """Do the work of these notes. Returns the entries that changed."""
    by_trace: dict[str, dict[str, str | None]] = {}
    for key in keys:
        trace_id, feedback_id = msgspec.json.decode(key)
        by_trace.setdefault(trace_id, {})[key] = feedback_id
    changed: dict[str, Entry] = {}
    for batch in in_batches(by_trace.items(), lambda _: 1, _TRACES_AT_ONCE):
        changed |= _link_traces(core, tenant, dict(batch))
    return changed


def _link_traces(core: Core, tenant: str, by_trace: dict[str, dict[str, str | None]]) -> dict[str, Entry]:
    ids: set[str] = set()

    def entries_on(trace_id: str, trace: StoredTrace) -> list[Entry]:
        found = {key: named[key] for key in by_trace[trace_id].values() if key in named}
        if None in by_trace[trace_id].values():
            found |= {entry.id: entry for entry in apply.feedback_for(reader, [trace_id], trace.message_ids())}
        ids.update(found)
        return list(found.values())

    with core.store.read(tenant) as reader:
        notes = reader.notes(apply.UNLINKED, [key for waiting in by_trace.values() for key in waiting])
        if not notes:
            return {}
        due = [trace_id for trace_id, waiting in by_trace.items() if not notes.keys().isdisjoint(waiting)]
        sizes = reader.trace_sizes(due)
        named = reader.get([key for own in due for key in by_trace[own].values() if key])
        readings = read_traces(reader, core.conventions, sizes, entries_on)

    def work(tx: Transaction) -> apply.Applied:
        now_sizes = tx.trace_sizes(due)
        stored = {key: own for key, own in readings.items() if key in now_sizes}
        applied = apply.relink(core, tx, [*tx.get(ids).values()], stored)
        # A note that was written again asks for more than this has seen.
        current = tx.notes(apply.UNLINKED, notes)
        tx.drop_notes(apply.UNLINKED, [key for key in notes if current.get(key) == notes[key]])
        apply.defer(tx, [(key, None) for key, size in now_sizes.items() if size != sizes.get(key)])
        return applied

    applied = core.store.write(tenant, work)
    apply.count_discarded(core, tenant, "feedback", applied.discarded)
    return applied.changed
