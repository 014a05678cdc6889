"""Deleting feedback and traces."""

from functools import partial

from otel_feedback.model.entry import Entry, deletion
from otel_feedback.model.ids import normal_trace_id
from otel_feedback.model.limits import MAX_ID_CHARS
from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest, ScopedRequest
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.sweep import deletable_feedback, deletable_traces, last_start
from otel_feedback.service.write.apply import mark_stored_traces, store_deletions
from otel_feedback.service.write.readings import trace_parts
from otel_feedback.service.write.versions import deleted
from otel_feedback.store.base import Transaction


def delete_feedback(core: Core, tenant: str, request: DeleteRequest) -> None:
    """Without a scope, unknown ids are marked too, so that a write still on its way cannot land."""
    scope = _scope(request)
    ids = [key for key in dict.fromkeys(request.feedback_ids) if key.strip() and len(key) <= MAX_ID_CHARS]

    def work(batch: list[str], tx: Transaction) -> None:
        stored, now = tx.get(batch), core.now_ns()
        changes = [deleted(entry, now) for entry in stored.values() if _entry_within(entry, scope)]
        unknown = [] if scope else [deletion(key, now) for key in batch if key not in stored]
        store_deletions(core, tx, changes + unknown)

    for batch in deletable_feedback(core, tenant, ids):
        core.store.write(tenant, partial(work, batch))


def delete_traces(core: Core, tenant: str, request: DeleteTracesRequest) -> None:
    """Delete spans and feedback. A scope is tested on each trace and on each record."""
    scope = _scope(request)

    def work(ids: list[str], tx: Transaction) -> None:
        now, starts = core.now_ns(), {} if scope else dict.fromkeys(ids, 0)
        named: dict[str, set[tuple[str, str]]] = {}
        for key, part in trace_parts(tx, core.conventions, ids):
            starts[key] = max(starts.get(key, 0), last_start(part))
            named.setdefault(key, set()).update((name, value) for name in scope for value in part.values(name))
        starts = {key: start for key, start in starts.items() if named.get(key, set()) == set(scope.items())}
        on_spared = tx.feedback_on(trace_ids=set(ids) - starts.keys())
        feedback = {entry.id: entry for entry in [*on_spared, *mark_stored_traces(core, tx, starts, now)]}
        tx.put([deleted(entry, now) for entry in feedback.values() if _entry_within(entry, scope)])

    for batch in deletable_traces(core, tenant, set(map(normal_trace_id, request.trace_ids))):
        core.store.write(tenant, partial(work, batch))


def _scope(request: ScopedRequest) -> dict[str, str]:
    return {name: v for name in ScopedRequest.__struct_fields__ if (v := getattr(request, name)) is not None}


def _entry_within(entry: Entry, scope: dict[str, str]) -> bool:
    return entry.sent is not None and all(getattr(entry.record(), name) == v for name, v in scope.items())
