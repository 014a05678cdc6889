"""What a reviewer adds to an answer: a rating, a label, a comment or a correction."""

from typing import Any

from msgspec.structs import replace

from otel_feedback.context.conversation import read_turn
from otel_feedback.errors import Conflict, InvalidInput
from otel_feedback.model.ids import normal_span_id, normal_trace_id, own_vote_id, random_id
from otel_feedback.model.record import Value
from otel_feedback.model.requests import Request, WriteRequest
from otel_feedback.model.responses import Response, WriteResult
from otel_feedback.model.times import NS_PER_MS, from_ms
from otel_feedback.service.core import Core
from otel_feedback.service.query import listing
from otel_feedback.service.query.traces import CORRECTION, Answers, corrections, find_trace
from otel_feedback.service.review.records import REVIEWERS, item_key, message_key
from otel_feedback.service.scales import scale_of
from otel_feedback.service.write import api_writes

_RATING, _COMMENT = "rating", "comment"
_USUAL_SCALE = (1, 5)


class Target(Request, kw_only=True):
    trace_id: str | None = None
    span_id: str | None = None
    message_id: str | None = None
    thread_id: str | None = None  # with the session, tells apart messages of the same id that have no trace yet
    session_id: str | None = None

    @property
    def conversation(self) -> str | None:
        return self.thread_id or self.session_id

    def __post_init__(self) -> None:
        self.trace_id = self.trace_id and normal_trace_id(self.trace_id)
        self.span_id = self.span_id and normal_span_id(self.span_id)


class Remark(Target, kw_only=True):
    feedback_type: str
    value: Value
    comment: str | None = None
    draft_id: str | None = None  # of a comment, so that one sent again is stored once
    author: str | None = None  # counts only where no key says who is calling


class Correctable(Response):
    answer: str | None
    correction: str | None  # the latest, by anyone: the one that a dataset gets


def add(core: Core, tenant: str, caller_name: str | None, remark: Remark) -> WriteResult:
    """It is stored as reviewed, so it stays out of the inbox. All but a comment replace the author's last."""
    author, kind = caller_name or (remark.author or "").strip(), remark.feedback_type
    if not author:
        raise InvalidInput("say who is reviewing", "author")
    if kind not in (_RATING, _COMMENT, CORRECTION) and kind not in label_choices(core):
        raise InvalidInput("expected rating, comment, correction or a declared type with text values", "feedbackType")
    remark = _placed(core, tenant, remark)
    # The source is part of the id, so that a customer with the reviewer's name keeps their own vote.
    voter, message_id, comment = f"{REVIEWERS}:{author}", remark.message_id, remark.comment
    if kind == _COMMENT:
        message_id = f"draft:{remark.draft_id or random_id()}"
        comment = comment or (remark.value if isinstance(remark.value, str) else None)
    key = own_vote_id(
        kind,
        voter,
        message_id=message_id,
        trace_id=remark.trace_id,
        span_id=remark.span_id,
        thread_id=remark.conversation,
    )
    earlier = listing.get(core, tenant, key)
    if earlier and earlier.feedback_source != REVIEWERS:
        raise Conflict("feedback from another source has the id that this would get")
    fields: dict[str, Any] = {
        "feedbackId": key,
        "timestamp": earlier.timestamp if earlier else from_ms(core.now_ns() // NS_PER_MS),
        "feedbackType": kind,
        "value": remark.value,
        "comment": comment,
        "traceId": remark.trace_id,
        "spanId": remark.span_id,
        "messageId": remark.message_id,
        "threadId": remark.thread_id,
        "sessionId": remark.session_id,
        "feedbackSource": REVIEWERS,
        "feedbackUserId": author,
        "reviewStatus": "reviewed",
    }
    return api_writes.put(core, tenant, key, WriteRequest(feedback=fields), author)


def correctable(core: Core, tenant: str, target: Target) -> Correctable:
    with core.store.read(tenant) as reader:
        if target.trace_id:
            trace = find_trace(core, reader, target.trace_id)
            saved = corrections(reader.feedback_on(trace_ids=[target.trace_id]))
        else:
            trace, message_id = None, target.message_id or ""
            nearby = corrections(reader.feedback_on(message_ids=[message_id]))
            saved = [record for record in nearby if item_key(record) == message_key(message_id, target.conversation)]
    answer = None
    if trace:
        answers = Answers(trace)
        saved = [record for record in saved if answers.of(record.span_id) == answers.of(target.span_id)]
        answer = read_turn(trace, answers.of(target.span_id)).output
    return Correctable(answer, str(saved[-1].value) if saved else None)


def label_choices(core: Core) -> dict[str, list[str]]:
    """The declared types whose values are text, with those values."""
    texts = {name: [v for v in rule.values or () if isinstance(v, str)] for name, rule in core.types.items()}
    return {name: values for name, values in texts.items() if values and name not in (_RATING, _COMMENT, CORRECTION)}


def rating_choices(core: Core, tenant: str) -> list[Value]:
    """The values to offer, on the scale that this tenant's ratings already use."""
    rule = core.types.get(_RATING)
    if rule and rule.values:
        return list(rule.values)
    low, high = core.store.query(tenant, lambda table: scale_of(core, table, _RATING)) or _USUAL_SCALE
    steps = int(high - low) if high - low in range(2, 11) else 4
    return [min(low + (high - low) * step / steps, high) for step in range(steps + 1)]


def _placed(core: Core, tenant: str, remark: Remark) -> Remark:
    """With the same ids from whichever view it comes. A correction moves from a step to its answer."""
    with core.store.read(tenant) as reader:
        trace = find_trace(core, reader, remark.trace_id) if remark.trace_id else None
    is_correction = remark.feedback_type == CORRECTION
    if trace:
        span_id = Answers(trace).of(remark.span_id) if is_correction else remark.span_id
        return replace(remark, span_id=span_id, message_id=None)
    # A span that has not arrived may be a tool's, unless it comes with a message.
    return replace(remark, span_id=None) if is_correction and not remark.message_id else remark
