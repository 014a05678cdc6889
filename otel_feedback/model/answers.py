"""Requests and replies about the answers that an application served, rated or not."""

from typing import Annotated, Literal

from msgspec import Meta

from otel_feedback.model.limits import MAX_GROUP_BY, MAX_PER_PAGE
from otel_feedback.model.requests import FilterFields, Request
from otel_feedback.model.responses import Response

AnswerDimension = Literal["entityName", "model", "entityVersionId", "environment", "hour", "day"]


class AnswersRequest(Request):
    group_by: Annotated[list[AnswerDimension], Meta(max_length=MAX_GROUP_BY)] = []  # noqa: RUF012
    filters: FilterFields | None = None


class AnswerGroup(Response):
    dimensions: dict[str, str | None]
    answers: int
    rated: int  # those with feedback from a person


class AnswerBreakdown(Response):
    groups: list[AnswerGroup]  # the largest first
    pending: bool = False  # some traces or votes are still unread, so the counts may be low


class SampleRequest(Request):
    limit: Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)] = 10
    filters: FilterFields | None = None


class SampledAnswer(Response):
    trace_id: str
    span_id: str | None  # None where the trace holds no other answer
    started_at: str
    entity_name: str | None
    model: str | None
    entity_version_id: str | None
    environment: str | None


class AnswerSample(Response):
    answers: list[SampledAnswer]
