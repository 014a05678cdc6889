"""What a reviewer adds to an answer: a rating, a comment or a correction."""

from typing import Any, Literal

from otel_feedback.errors import InvalidInput
from otel_feedback.model.ids import vote_id
from otel_feedback.model.record import Value
from otel_feedback.model.requests import Request, WriteRequest
from otel_feedback.model.responses import WriteResult
from otel_feedback.model.times import NS_PER_MS, from_ms
from otel_feedback.service.core import Core
from otel_feedback.service.query import listing
from otel_feedback.service.scales import scale_of
from otel_feedback.service.write import api_writes

SOURCE = "studio"
_USUAL_SCALE = (1, 5)


class Remark(Request):
    feedback_type: Literal["rating", "comment", "correction"]
    value: Value
    comment: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    message_id: str | None = None
    author: str | None = None  # counts only where no key says who is calling


def add(core: Core, tenant: str, key_name: str | None, remark: Remark) -> WriteResult:
    """It is stored as reviewed, so it stays out of the inbox. A rating or correction replaces the author's last."""
    author = key_name or (remark.author or "").strip()
    if not author:
        raise InvalidInput("say who is reviewing", "author")
    fields: dict[str, Any] = {
        "feedbackType": remark.feedback_type,
        "value": remark.value,
        "comment": remark.comment,
        "traceId": remark.trace_id,
        "spanId": remark.span_id,
        "messageId": remark.message_id,
        "feedbackSource": SOURCE,
        "feedbackUserId": author,
        "reviewStatus": "reviewed",
    }
    if remark.feedback_type == "comment":
        if isinstance(remark.value, str):
            fields["comment"] = remark.comment or remark.value  # the field that search looks in
        return api_writes.create(core, tenant, WriteRequest(feedback=fields))
    # The source is part of the id, so that a customer with the reviewer's name keeps their own vote.
    key = vote_id(
        remark.feedback_type,
        f"{SOURCE}:{author}",
        message_id=remark.message_id,
        trace_id=remark.trace_id,
        span_id=remark.span_id,
    )
    earlier = listing.get(core, tenant, key)
    fields |= {"feedbackId": key, "timestamp": earlier.timestamp if earlier else from_ms(core.now_ns() // NS_PER_MS)}
    return api_writes.put(core, tenant, key, WriteRequest(feedback=fields))


def rating_choices(core: Core, tenant: str) -> list[Value]:
    """The values to offer, on the scale that this tenant's ratings already use."""
    rule = core.types.get("rating")
    if rule and rule.values:
        return list(rule.values)
    low, high = core.store.query(tenant, lambda table: scale_of(core, table, "rating")) or _USUAL_SCALE
    steps = int(high - low) if high - low in range(2, 11) else 4
    return [min(low + (high - low) * step / steps, high) for step in range(steps + 1)]
