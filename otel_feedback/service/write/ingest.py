"""Taking in OTLP. When these functions return, all that they did not refuse is on disk."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import accumulate, chain

from msgspec.structs import replace

from otel_feedback.concurrency import BULK_TURN, GroupCommit
from otel_feedback.context.rehydrate import Trace
from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MAX_VERSION_LEAD_NS
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.validation import check_declared
from otel_feedback.otlp.decode import decode_logs
from otel_feedback.otlp.request import Refusals
from otel_feedback.otlp.spans import load_spans, split_traces
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers, Subject, dated_before, people
from otel_feedback.service.write import apply
from otel_feedback.store.base import Transaction

_SMALL_BYTES = 64 * 1024


def _turn_to_decode(body: bytes) -> AbstractContextManager[object]:
    return BULK_TURN if len(body) > _SMALL_BYTES else nullcontext()


def receive_logs(core: Core, tenant: str, body: bytes) -> Refusals:
    with _turn_to_decode(body):
        entries, refusals = decode_logs(body, core.now_ns())
    core.activity.refuse_all(tenant, "feedback", refusals)
    refusals.reasons += receive_entries(core, tenant, entries).reasons
    return refusals


def receive_entries(core: Core, tenant: str, entries: Sequence[Entry]) -> Refusals:
    """Take writes that bring their own versions."""
    accepted, refusals, now = [], Refusals(), core.now_ns()
    for entry in entries:
        try:
            accepted.append(admit_versioned(core, entry, now))
        except InvalidInput as error:
            refusals.add(error)
    if tenant not in core.receiving:
        core.receiving.setdefault(tenant, GroupCommit(partial(_write_together, core, tenant)))
    too_old = core.receiving[tenant].join(accepted) if accepted else 0
    if too_old:
        refusals.add(apply.TOO_OLD, too_old)
    core.activity.accept(tenant, "feedback", len(accepted) - too_old)
    core.activity.refuse_all(tenant, "feedback", refusals)
    return refusals


def _write_together(core: Core, tenant: str, requests: list[list[Entry]]) -> list[int]:
    """Order plays no part in a merge, so requests that wait together share their lookups. Counts each one's too old."""
    writes, ends = [*chain(*requests)], [*accumulate(map(len, requests))]
    too_old = core.store.write(tenant, lambda tx: apply.apply_writes(core, tx, writes).too_old)
    counts = Counter(bisect_right(ends, at) for at in too_old)
    return [counts[request] for request in range(len(requests))]


def admit_versioned(core: Core, entry: Entry, now_ns: int) -> Entry:
    horizon = now_ns + MAX_VERSION_LEAD_NS
    if entry.version > horizon or (entry.review and entry.review.version > horizon):
        raise InvalidInput("the version is more than a day ahead; check the sender's clock")
    return admit(core, entry)


def admit(core: Core, entry: Entry) -> Entry:
    """The write as this server's configuration lets it be stored. Every way in passes through here."""
    if entry.sent and core.types:
        check_declared(entry.sent, core.types)
    if core.retention.feedback and dated_before(entry, core.now_ns() - (core.retention.feedback_ns or 0)):
        raise InvalidInput("the feedback is older than retention.feedback allows", "timestamp")
    if entry.sent and core.redactor:
        return replace(entry, sent=core.redactor.feedback(entry.sent))
    return entry


def receive_spans(core: Core, tenant: str, body: bytes) -> Refusals:
    with _turn_to_decode(body):
        chunks, refusals = split_traces(body, core.conventions.thread_keys, core.conventions.message_keys)
    if core.redactor:
        chunks = list(map(core.redactor.chunk, chunks))
    if chunks:
        core.store.prepare(chunks)
        core.store.write(tenant, lambda tx: apply_spans(core, tx, chunks))
    core.activity.accept(tenant, "spans", sum(chunk.span_count for chunk in chunks))
    core.activity.refuse_all(tenant, "spans", refusals)
    return refusals


def apply_spans(core: Core, tx: Transaction, chunks: Sequence[TraceChunk]) -> None:
    discarded = discard_deleted(core, tx, chunks)
    kept = [chunk for chunk in chunks if chunk.trace_id not in discarded]
    tx.add_spans(kept)
    apply.relink(core, tx, feedback_on_chunks(tx, kept))


def feedback_on_chunks(tx: Transaction, chunks: Sequence[TraceChunk]) -> list[Entry]:
    messages = [message_id for chunk in chunks for message_id in chunk.message_ids]
    return tx.feedback_on(trace_ids=[chunk.trace_id for chunk in chunks], message_ids=messages)


def discard_deleted(core: Core, tx: Transaction, chunks: Sequence[TraceChunk]) -> set[str]:
    """The traces whose chunks a marker covers. What such a chunk shows to be covered too is deleted."""
    markers = Markers(tx, core.store.secret)
    older = [(chunk, _subjects(core, chunk)) for chunk in chunks if chunk.start_unix_nano < markers.latest]
    times = markers.times({subject for _, subjects in older for subject in subjects})
    discarded = set()
    for chunk, subjects in older:
        at = max(times.get(subject, 0) for subject in subjects)
        if chunk.start_unix_nano < at:
            discarded.add(chunk.trace_id)
            if times.get(("trace", chunk.trace_id)) == at:
                # The deletion saw all that is on the trace itself, and what it left was outside its scope.
                late = apply.mark_late(core, tx, [chunk.trace_id], at, chunk.message_ids)
                covered = [entry for entry in late if entry.trace_id is None]
            else:
                covered = apply.mark_traces(core, tx, [chunk.trace_id], at, chunk.message_ids)
            apply.delete_older(tx, covered, at)
    return discarded


def _subjects(core: Core, chunk: TraceChunk) -> list[Subject]:
    trace = Trace(load_spans(chunk.data), core.conventions)
    return [("trace", chunk.trace_id), *people(trace.values("user_id"), trace.values("organization_id"))]
