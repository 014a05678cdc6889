"""Linking feedback to large traces, which are decoded outside any transaction so that no other write waits.

The write that could not link leaves a note. Its own request then does the work, or else the server's housekeeping.
"""

import threading
from collections.abc import Collection, Iterable

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.service.core import Core
from otel_feedback.service.write import apply
from otel_feedback.service.write.linking import StoredTrace, stored_traces
from otel_feedback.store.base import Reader, Transaction

_NOTES_AT_ONCE = 1000
_DECODING = threading.Semaphore(2)  # each holds a trace in memory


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
    for trace_id, waiting in by_trace.items():
        with _DECODING:
            changed |= _link_trace(core, tenant, trace_id, waiting)
    return changed


def _link_trace(core: Core, tenant: str, trace_id: str, waiting: dict[str, str | None]) -> dict[str, Entry]:
    with core.store.read(tenant) as reader:
        notes, sizes = reader.notes(apply.UNLINKED, waiting), reader.trace_sizes([trace_id])
        if not notes:
            return {}
        traces = dict(stored_traces(reader, core.conventions, [trace_id]))
        for trace in traces.values():
            for sent in filter(None, (entry.sent for entry in _entries(reader, trace_id, trace, waiting.values()))):
                trace.derive(sent.span_id, None if sent.trace_id else sent.message_id)  # the trace keeps what it reads

    def work(tx: Transaction) -> dict[str, Entry]:
        now_sizes = tx.trace_sizes([trace_id])
        changed = {}
        if now_sizes and traces:
            changed = apply.relink(core, tx, _entries(tx, trace_id, traces[trace_id], waiting.values()), traces).changed
        # A note that was written again asks for more than this has seen.
        current = tx.notes(apply.UNLINKED, notes)
        tx.drop_notes(apply.UNLINKED, [key for key in notes if current.get(key) == notes[key]])
        if now_sizes and now_sizes != sizes:
            apply.defer(tx, [(trace_id, None)])
        return changed

    return core.store.write(tenant, work)


def _entries(reader: Reader, trace_id: str, trace: StoredTrace, ids: Collection[str | None]) -> list[Entry]:
    found = reader.get([key for key in ids if key])
    if None in ids:
        found |= {entry.id: entry for entry in apply.feedback_for(reader, [trace_id], trace.message_ids())}
    return list(found.values())
