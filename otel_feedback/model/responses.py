"""What the API answers. Field names are Mastra's in JSON; our additions default, so its answers read too."""

from datetime import datetime

import msgspec
from msgspec import UNSET, UnsetType

from otel_feedback.model.record import Feedback


class Response(msgspec.Struct, rename="camel", gc=False):
    pass


class Success(Response):
    success: bool = True


class Issue(Response):
    field: str
    message: str


class Failure(Response):
    """Only a 400 has `issues`."""

    error: str
    issues: list[Issue] | UnsetType = UNSET


class Written(Response):
    feedback_id: str
    trace_id: str | None
    span_id: str | None
    timestamp: str


class WriteResult(Response):
    data: Written
    success: bool = True


class Rejected(Response):
    index: int
    field: str | None
    message: str


class BatchResult(Response):
    """`success` is false if any record was rejected. The others are stored, and listed in `data`."""

    success: bool
    data: list[Written]
    rejected: list[Rejected]


class Found(Response):
    feedback: Feedback | None


class Pagination(Response):
    total: int
    page: int
    per_page: int
    has_more: bool


class Page(Response):
    feedback: list[Feedback]
    pagination: Pagination
    delta_cursor: str = ""


class DeltaState(Response):
    limit: int
    has_more: bool


class Deleted(Response):
    feedback_id: str
    deleted_at: str


class Delta(Response):
    feedback: list[Feedback]
    delta: DeltaState
    delta_cursor: str
    deleted: list[Deleted] = msgspec.field(default_factory=list)


class ConfidenceInterval(Response):
    low: float
    high: float


class Measured(Response, kw_only=True):
    """A figure, the number of values behind it, and for a mean its 95% interval."""

    value: float | None
    count: int | None = None
    confidence_interval: ConfidenceInterval | UnsetType | None = UNSET


class Aggregate(Measured, kw_only=True):
    previous_value: float | UnsetType | None = UNSET
    previous_count: int | UnsetType = UNSET
    change_percent: float | UnsetType | None = UNSET


class Group(Measured, kw_only=True):
    dimensions: dict[str, str | None]


class Breakdown(Response):
    groups: list[Group]


class Point(Measured, kw_only=True):
    timestamp: str

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.timestamp)


class Series(Response):
    name: str
    points: list[Point]
    dimensions: dict[str, str | None] | UnsetType = UNSET


class TimeSeries(Response):
    series: list[Series]


class PercentileSeries(Response):
    percentile: float
    points: list[Point]


class Percentiles(Response):
    series: list[PercentileSeries]
