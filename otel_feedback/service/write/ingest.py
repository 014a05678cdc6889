"""Taking in OTLP. When a `receive_` function returns, all that it did not refuse is on disk."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import replace

from otel_feedback.concurrency import BULK_TURN
from otel_feedback.context.rehydrate import Trace
from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MAX_VERSION_LEAD_NS
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.validation import check_declared
from otel_feedback.otlp.decode import decode_logs
from otel_feedback.otlp.request import Refusals
from otel_feedback.otlp.spans import load_spans, split_content, split_traces
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import LATEST_NS, Markers, Subject, dated_before, people
from otel_feedback.service.write import apply, deferred
from otel_feedback.service.write.shared import Outcome, Write
from otel_feedback.store.base import Transaction

_SMALL_BYTES = 64 * 1024
_GROWTH = 8  # a request that brings this share of a large trace links its feedback before it is answered


def _turn_to_decode(body: bytes) -> AbstractContextManager[object]:
    return BULK_TURN if len(body) > _SMALL_BYTES else nullcontext()


def receive_logs(core: Core, tenant: str, body: bytes) -> Refusals:
    with _turn_to_decode(body):
        write = prepare_feedback(core, tenant, body)
        content, unfit = split_content(body, core.conventions.thread_keys, core.conventions.message_keys)
    store_chunks(core, tenant, content)
    core.activity.refuse_all(tenant, "spans", unfit)
    refusals = write.wait()
    refusals.reasons += unfit.reasons
    return refusals


def prepare_feedback(core: Core, tenant: str, body: bytes) -> Write[Refusals]:
    """The feedback in a request of log records. It reads no store."""
    now, accepted = core.now_ns(), []
    entries, refusals = decode_logs(body, now)
    for entry in entries:
        try:
            accepted.append(admit_versioned(core, entry, now))
        except InvalidInput as error:
            refusals.add(error)

    def answer(outcome: Outcome) -> Refusals:
        if outcome.too_old:
            refusals.add(apply.TOO_OLD, len(outcome.too_old))
        core.activity.accept(tenant, "feedback", len(accepted) - len(outcome.too_old))
        core.activity.refuse_all(tenant, "feedback", refusals)
        return refusals

    return Write(core, tenant, accepted, answer)


def admit_versioned(core: Core, entry: Entry, now_ns: int) -> Entry:
    horizon = now_ns + MAX_VERSION_LEAD_NS
    if entry.version > horizon or (entry.review and entry.review.version > horizon):
        raise InvalidInput("the version is more than a day ahead; check the sender's clock")
    return admit(core, entry)


def admit(core: Core, entry: Entry) -> Entry:
    """The write as this server's configuration lets it be stored. Every way in passes through here."""
    if entry.sent and core.types:
        check_declared(entry.sent, core.types)
    age_ns = core.retention.feedback_ns if core.retention.feedback else None
    if age_ns and dated_before(entry, core.now_ns() - core.doubted_ns() - age_ns):
        raise InvalidInput("the feedback is older than retention.feedback allows", "timestamp")
    if entry.sent and core.redactor:
        return replace(entry, sent=core.redactor.feedback(entry.sent))
    return entry


def receive_spans(core: Core, tenant: str, body: bytes) -> Refusals:
    with _turn_to_decode(body):
        chunks, refusals = split_traces(body, core.conventions.thread_keys, core.conventions.message_keys)
    store_chunks(core, tenant, chunks)
    core.activity.refuse_all(tenant, "spans", refusals)
    return refusals


def store_chunks(core: Core, tenant: str, chunks: Sequence[TraceChunk]) -> None:
    """Redact, store and count them, and rehydrate the feedback on their traces."""
    if not chunks:
        return
    if core.redactor:
        chunks = list(map(core.redactor.chunk, chunks))
    core.store.prepare(chunks)

    def work(tx: Transaction) -> tuple[int, int, list[str]]:
        discarded, deleted = discard_deleted(core, tx, chunks)
        kept = [chunk for chunk in chunks if chunk.trace_id not in discarded]
        tx.add_spans(kept)
        relinked = apply.relink(core, tx, feedback_on_chunks(tx, kept), whole_traces=True)
        waiting = relinked.deferred
        # Decoding a large trace for each few spans would be quadratic, so those are left to gather.
        sizes, added = tx.trace_sizes(waiting) if waiting else {}, Counter[str]()
        for chunk in kept if waiting else ():
            added[chunk.trace_id] += len(chunk.packed or chunk.data)
        due = [waiting[key] for key, size in sizes.items() if size <= added[key] * _GROWTH]
        span_count = sum(chunk.span_count for chunk in chunks if chunk.trace_id in discarded)
        return span_count, deleted + relinked.discarded, due

    discarded_spans, discarded_feedback, due = core.store.write(tenant, work)
    deferred.link_now(core, tenant, due)
    core.activity.accept(tenant, "spans", sum(chunk.span_count for chunk in chunks))
    apply.count_discarded(core, tenant, "spans", discarded_spans)
    apply.count_discarded(core, tenant, "feedback", discarded_feedback)


def feedback_on_chunks(tx: Transaction, chunks: Sequence[TraceChunk]) -> list[Entry]:
    messages = [message_id for chunk in chunks for message_id in chunk.message_ids]
    return apply.feedback_for(tx, [chunk.trace_id for chunk in chunks], messages)


def discard_deleted(core: Core, tx: Transaction, chunks: Sequence[TraceChunk]) -> tuple[set[str], int]:
    """The traces whose chunks a marker covers. Feedback on them is deleted too; also gives its count."""
    markers = Markers(tx, core.store.secret)
    markers.correct(tx, core.now_ns())
    older = [(chunk, _subjects(core, markers, chunk)) for chunk in chunks if _start(chunk) < markers.latest_trace]
    times = markers.times({subject for _, subjects in older for subject in subjects})
    discarded, deleted = set(), 0
    for chunk, subjects in older:
        at = max(times.get(subject, 0) for subject in subjects)
        if _start(chunk) < at:
            discarded.add(chunk.trace_id)
            if times.get(("trace", chunk.trace_id)) == at:
                # The deletion saw all that is on the trace itself, and what it left was outside its scope.
                late = apply.mark_late(core, tx, [chunk.trace_id], at, chunk.message_ids, chunk.thread_ids)
                covered = [entry for entry in late if entry.trace_id is None]
            else:
                covered = apply.mark_traces(core, tx, [chunk.trace_id], at, chunk)
            deleted += apply.delete_older(tx, covered, min(at, core.now_ns()))
    return discarded, deleted


def _start(chunk: TraceChunk) -> int:
    """A span's time has one more bit than a marker's."""
    return min(chunk.start_unix_nano, LATEST_NS - 1)


def _subjects(core: Core, markers: Markers, chunk: TraceChunk) -> list[Subject]:
    subjects: list[Subject] = [("trace", chunk.trace_id)]
    if _start(chunk) < markers.latest:
        for user, organization in Trace(load_spans(chunk.data), core.conventions).people():
            subjects += people([user], [organization])
    return subjects
