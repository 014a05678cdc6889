"""The API's writes. They get their versions here, and then go the way of any other write."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from otel_feedback.errors import Conflict, InvalidInput, NotFound
from otel_feedback.model.entry import Entry, Review
from otel_feedback.model.parsing import within
from otel_feedback.model.record import FIELDS, Feedback, ReviewStatus
from otel_feedback.model.requests import BatchRequest, ContextMode, WriteRequest, read_feedback
from otel_feedback.model.responses import BatchResult, Rejected, WriteResult, Written
from otel_feedback.model.times import NS_PER_MS, from_ms, iso
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import dated_before
from otel_feedback.service.write.apply import apply_writes, next_version
from otel_feedback.service.write.ingest import admit
from otel_feedback.store.base import Transaction

_IDENTITY = ("trace_id", "timestamp", "organization_id", "resource_id")


def create(core: Core, tenant: str, request: WriteRequest) -> WriteResult:
    """An id that is already known is left as it is, so that a retry undoes nothing."""
    return WriteResult(_create(core, tenant, [_read(core, tenant, request.feedback, request.context_mode)])[0])


def create_batch(core: Core, tenant: str, request: BatchRequest) -> BatchResult:
    entries, rejected = [], []
    for index, fields in enumerate(request.feedback):
        try:
            entries.append(_read(core, tenant, fields, request.context_mode))
        except InvalidInput as error:
            rejected.append(Rejected(index, error.field, str(error)))
    return BatchResult(not rejected, _create(core, tenant, entries) if entries else [], rejected)


def put(core: Core, tenant: str, feedback_id: str, request: WriteRequest) -> WriteResult:
    """Replace a record whole, or create it. Its trace, time, organization and resource cannot change."""
    if request.feedback.get("feedbackId") != feedback_id:
        raise InvalidInput("feedbackId must be given, and equal the id in the path", "feedback.feedbackId")
    if request.feedback.get("timestamp") is None:
        raise InvalidInput("a replacement needs the record's timestamp", "feedback.timestamp")
    entry = _read(core, tenant, request.feedback, request.context_mode)

    def work(tx: Transaction) -> Entry:
        stored = tx.get([entry.id])
        old = stored.get(entry.id)
        version = next_version(core.now_ns(), old)
        review = entry.review
        if old and not old.sent and dated_before(replace(entry, version=version), old.version):
            raise Conflict("this feedback was deleted; only a record with a later timestamp can take its id")
        if old and old.sent and entry.sent:
            _check_identity(old.sent, old.record(), entry.sent)
            if old.sent == entry.sent and "reviewStatus" not in request.feedback:
                review = old.current_review  # nothing changed, so there is nothing to review again
        write = replace(entry, action="replace", version=version, review=review and Review(version, review.status))
        return apply_writes(core, tx, [write], stored).changed.get(entry.id, write)

    written = core.store.write(tenant, work)
    core.activity.accept(tenant, "feedback", 1)
    return WriteResult(_written(written, entry))


def review(core: Core, tenant: str, feedback_id: str, status: ReviewStatus) -> Feedback:
    def work(tx: Transaction) -> Feedback:
        entry = tx.get([feedback_id]).get(feedback_id)
        if entry is None or entry.sent is None:
            raise NotFound("no feedback has that id")
        if entry.record().review_status != status:
            entry = replace(entry, review=Review(next_version(core.now_ns(), entry), status))
            tx.put([entry])
        return entry.record()

    return core.store.write(tenant, work)


def _read(core: Core, tenant: str, fields: Mapping[str, Any], mode: ContextMode | None) -> Entry:
    now = core.now_ns()
    try:
        sent = read_feedback(fields, from_ms(now // NS_PER_MS))
        entry = Entry(sent.feedback_id, now, "create", sent, provided=mode == "provided")
        if sent.review_status == "reviewed":
            entry.review, sent.review_status = Review(now, "reviewed"), "needs-review"
        return admit(core, entry)
    except InvalidInput as error:
        # The message may quote what was sent; the field's name never does.
        core.activity.refuse(
            tenant, "feedback", f"invalid {(error.field or 'record').partition('.')[0]} in an API write"
        )
        raise within("feedback", error) from None


def _create(core: Core, tenant: str, entries: Sequence[Entry]) -> list[Written]:
    def work(tx: Transaction) -> dict[str, Entry]:
        stored = tx.get([entry.id for entry in entries])
        new = {entry.id: entry for entry in reversed(entries) if entry.id not in stored}
        return stored | apply_writes(core, tx, [*reversed(new.values())], stored).changed

    current = core.store.write(tenant, work)
    core.activity.accept(tenant, "feedback", len(entries))
    return [_written(current.get(entry.id, entry), entry) for entry in entries]


def _written(current: Entry, write: Entry) -> Written:
    record = (current if current.sent else write).record()
    return Written(record.feedback_id, record.trace_id, record.span_id, iso(record.timestamp))


def _check_identity(sent: Feedback, shown: Feedback, replacement: Feedback) -> None:
    # A caller may send back either what it first sent or what it read, with the derived fields.
    for name in _IDENTITY:
        if getattr(replacement, name) not in (getattr(sent, name), getattr(shown, name)):
            raise Conflict(f"a replacement cannot change {FIELDS[name].json_name}")
