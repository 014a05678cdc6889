"""The API's writes. They get their versions here, and then go the way of any other write."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from otel_feedback.errors import Conflict, InvalidInput, NotFound
from otel_feedback.model.entry import Entry, Review
from otel_feedback.model.ids import dashed
from otel_feedback.model.parsing import within
from otel_feedback.model.record import FIELDS, Feedback
from otel_feedback.model.requests import BatchRequest, ContextMode, ReviewRequest, WriteRequest, read_feedback
from otel_feedback.model.responses import BatchResult, Rejected, WriteResult, Written
from otel_feedback.model.times import NS_PER_MS, from_ms, iso
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import dated_before
from otel_feedback.service.write.apply import TOO_OLD, Applied, apply_writes
from otel_feedback.service.write.ingest import admit
from otel_feedback.service.write.shared import Outcome, Write, write_feedback
from otel_feedback.service.write.versions import next_version
from otel_feedback.store.base import Transaction

_IDENTITY = ("trace_id", "timestamp", "organization_id", "resource_id")


def create(core: Core, tenant: str, request: WriteRequest, reviewer: str | None = None) -> WriteResult:
    return prepare_create(core, tenant, request, reviewer).wait()


def prepare_create(core: Core, tenant: str, request: WriteRequest, reviewer: str | None = None) -> Write[WriteResult]:
    """An id that is already known is left as it is, so that a retry undoes nothing."""

    def answer(written: list[Written | None]) -> WriteResult:
        if written[0] is None:
            raise InvalidInput(TOO_OLD, "feedback.timestamp")
        return WriteResult(written[0])

    return _create(core, tenant, [_read(core, tenant, request.feedback, request.context_mode, reviewer)]).then(answer)


def create_batch(core: Core, tenant: str, request: BatchRequest) -> BatchResult:
    entries, rejected = {}, []
    for index, fields in enumerate(request.feedback):
        try:
            entries[index] = _read(core, tenant, fields, request.context_mode)
        except InvalidInput as error:
            rejected.append(Rejected(index, error.field, str(error)))
    written = _create(core, tenant, [*entries.values()]).wait()
    rejected += (
        Rejected(at, "feedback.timestamp", TOO_OLD) for at, own in zip(entries, written, strict=True) if not own
    )
    return BatchResult(not rejected, [*filter(None, written)], sorted(rejected, key=lambda refusal: refusal.index))


def put(core: Core, tenant: str, feedback_id: str, request: WriteRequest, reviewer: str | None = None) -> WriteResult:
    """Replace a record whole, or create it. Its trace, time, organization and resource cannot change."""
    if request.feedback.get("feedbackId") != feedback_id:
        raise InvalidInput("feedbackId must be given, and equal the id in the path", "feedback.feedbackId")
    if request.feedback.get("timestamp") is None:
        raise InvalidInput("a replacement needs the record's timestamp", "feedback.timestamp")
    entry = _read(core, tenant, request.feedback, request.context_mode, reviewer)

    def work(tx: Transaction) -> Applied:
        stored = tx.get([entry.id])
        old = stored.get(entry.id)
        version = next_version(core.now_ns(), old)
        review = entry.review
        if old and not old.sent and dated_before(replace(entry, version=version), old.version):
            raise Conflict("this feedback was deleted; only a record with a later timestamp can take its id")
        if old and old.sent and entry.sent:
            _check_identity(old.sent, old.record(), entry.sent)
            if review is None and old.review:
                is_same = old.sent == entry.sent and "reviewStatus" not in request.feedback
                review = old.current_review if is_same else Review(version, "needs-review")
        write = replace(entry, action="replace", version=version, review=review and replace(review, version=version))
        return apply_writes(core, tx, [write], stored)

    applied = write_feedback(core, tenant, work)
    if applied.too_old:
        raise InvalidInput(TOO_OLD, "feedback.timestamp")
    written = applied.changed.get(entry.id, entry)
    core.activity.accept(tenant, "feedback", 1)
    return WriteResult(_written(written, entry))


def review(core: Core, tenant: str, feedback_id: str, request: ReviewRequest, reviewer: str | None = None) -> Feedback:
    """The review covers this revision alone, however late a write with an earlier version arrives."""

    def work(tx: Transaction) -> Feedback:
        entry = tx.get([feedback_id]).get(feedback_id)
        if entry is None or entry.sent is None:
            raise NotFound("no feedback has that id")
        record, status = entry.record(), request.review_status
        if request.revision not in (None, record.revision):
            raise Conflict("the feedback has changed since that revision; read it again")
        if record.review_status == status:
            return record
        mark = Review(next_version(core.now_ns(), entry), status, record.revision or "", reviewer or "")
        tx.put([entry := replace(entry, review=mark)])
        return entry.record()

    return core.store.write(tenant, work)


def _read(
    core: Core, tenant: str, fields: Mapping[str, Any], mode: ContextMode | None, reviewer: str | None = None
) -> Entry:
    now = core.now_ns()
    try:
        sent = read_feedback(fields, from_ms(now // NS_PER_MS))
        entry = Entry(sent.feedback_id, now, "create", sent, provided=mode == "provided")
        is_reviewed, sent.review_status = sent.review_status == "reviewed", "needs-review"
        entry.dashed_trace_id = dashed(fields.get("traceId"))
        entry = admit(core, entry)
        if is_reviewed:
            entry.review = Review(now, "reviewed", entry.revision or "", reviewer or "")
        return entry
    except InvalidInput as error:
        # The message may quote what was sent; the field's name never does.
        core.activity.refuse(
            tenant, "feedback", f"invalid {(error.field or 'record').partition('.')[0]} in an API write"
        )
        raise within("feedback", error) from None


def _create(core: Core, tenant: str, entries: Sequence[Entry]) -> Write[list[Written | None]]:
    """None for each that is too old."""

    def answer(outcome: Outcome) -> list[Written | None]:
        too_old = {entry.id for entry in outcome.too_old}
        core.activity.accept(tenant, "feedback", len(entries) - len(too_old))
        if too_old:
            core.activity.refuse(tenant, "feedback", TOO_OLD, len(too_old))
        return [None if own.id in too_old else _written(outcome.current.get(own.id, own), own) for own in entries]

    return Write(core, tenant, entries, answer, keeps_known=True)


def _written(current: Entry, write: Entry) -> Written:
    record = (current if current.sent else write).filled()
    return Written(record.feedback_id, record.trace_id, record.span_id, iso(record.timestamp))


def _check_identity(sent: Feedback, shown: Feedback, replacement: Feedback) -> None:
    # A caller may send back either what it first sent or what it read, with the derived fields.
    for name in _IDENTITY:
        if getattr(replacement, name) not in (getattr(sent, name), getattr(shown, name)):
            raise Conflict(f"a replacement cannot change {FIELDS[name].json_name}")
