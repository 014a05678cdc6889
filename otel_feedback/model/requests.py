"""What callers of the API send. Field names are Mastra's in JSON."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from otel_feedback.errors import InvalidInput
from otel_feedback.model import limits
from otel_feedback.model.ids import random_id
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import FIELDS, Feedback, ReviewStatus
from otel_feedback.model.validation import normal_value, normalize

ContextMode = Literal["provided", "resolve"]
Aggregation = Literal["sum", "avg", "min", "max", "count", "count_distinct", "last"]
Interval = Literal["1m", "5m", "15m", "1h", "1d"]
ComparePeriod = Literal["previous_period", "previous_day", "previous_week"]

FeedbackFields = Annotated[dict[str, Any], Meta(title="FeedbackInput")]
FilterFields = Annotated[dict[str, Any], Meta(title="Filters")]
SERVER_SET_FIELDS = frozenset(field.json_name for field in FIELDS.values() if field.is_server_set) - {"source"}

_Ids = Annotated[list[str], Meta(max_length=limits.MAX_BATCH)]
_PageSize = Annotated[int, Meta(ge=1, le=limits.MAX_PER_PAGE)]
_GroupBy = Annotated[list[str], Meta(min_length=1, max_length=limits.MAX_GROUP_BY)]
_Fraction = Annotated[float, Meta(ge=0, le=1)]
if TYPE_CHECKING:
    _TextIfGiven = str | None
else:
    _TextIfGiven = str  # so that JSON may leave it out, but not send null


class Request(msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True):
    pass


class WriteRequest(Request):
    feedback: FeedbackFields
    context_mode: ContextMode | None = None


class BatchRequest(Request):
    feedback: Annotated[list[FeedbackFields], Meta(max_length=limits.MAX_BATCH)]
    context_mode: ContextMode | None = None


class ReviewRequest(Request):
    review_status: ReviewStatus
    revision: str | None = None  # of the record as the reviewer saw it


class ScopedRequest(Request, kw_only=True, forbid_unknown_fields=True):
    # A scope that is misspelt, or null by mistake, must not become a deletion without one.
    organization_id: _TextIfGiven = None
    resource_id: _TextIfGiven = None


class DeleteRequest(ScopedRequest):
    feedback_ids: _Ids


class DeleteTracesRequest(ScopedRequest):
    trace_ids: _Ids


class PageRequest(Request):
    page: Annotated[int, Meta(ge=0, le=2**53)] = 0
    per_page: _PageSize = 10
    field: Literal["timestamp"] = "timestamp"
    direction: Literal["ASC", "DESC"] = "DESC"


class DeltaRequest(Request):
    after: Annotated[str, Meta(min_length=1)] | None = None
    limit: _PageSize = 10


class AnalyticsRequest(Request, kw_only=True):
    feedback_type: str
    feedback_source: str | None = None
    filters: FilterFields | None = None


class AggregateRequest(AnalyticsRequest):
    aggregation: Aggregation
    compare_period: ComparePeriod | None = None


class BreakdownRequest(AnalyticsRequest):
    aggregation: Aggregation
    group_by: _GroupBy


class TimeSeriesRequest(AnalyticsRequest):
    aggregation: Aggregation
    interval: Interval
    group_by: _GroupBy | None = None


class PercentilesRequest(AnalyticsRequest):
    interval: Interval
    percentiles: Annotated[list[_Fraction], Meta(min_length=1, max_length=limits.MAX_PERCENTILES)]


def read_feedback(fields: Mapping[str, Any], now: datetime) -> Feedback:
    """A checked record from the JSON fields that a caller sent; id and timestamp are supplied if left out."""
    if fields.get("reviewStatus", "") is None:
        raise InvalidInput("reviewStatus must be needs-review or reviewed, or left out", "reviewStatus")
    given = {name: v for name, v in fields.items() if v is not None and name not in SERVER_SET_FIELDS}
    if "source" in given:
        given.setdefault("feedbackSource", given.pop("source"))
    if isinstance(given.get("value"), bool):
        given["value"] = normal_value(given["value"])
    if "feedbackId" not in given:
        given["feedbackId"] = random_id()
    given.setdefault("timestamp", now)
    record = convert(given, Feedback)
    normalize(record)
    return record
