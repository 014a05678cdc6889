"""The keyword arguments for a record's fields and for filters, and their JSON forms."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict
from uuid import UUID

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LIST_FILTERS, parse_filter
from otel_feedback.model.ids import random_id
from otel_feedback.model.keywords import ContextFilters, ContextKeywords
from otel_feedback.model.record import FIELDS, Feedback, LinkStatus, ReviewStatus, to_json_object
from otel_feedback.model.times import iso_ms, to_ms
from otel_feedback.model.validation import normal_value

Instant = datetime | timedelta
"""A time with a zone, or how long ago."""


class _Texts(TypedDict, total=False):
    feedback_id: str | None
    trace_id: str | None
    span_id: str | None
    comment: str | None
    feedback_user_id: str | None
    source_id: str | None
    review_status: ReviewStatus | None
    feedback_source: str | None
    metadata: dict[str, Any] | None


class Fields(_Texts, ContextKeywords, total=False):
    """What a new record may have beside its type and value."""

    timestamp: datetime | None
    label: str | None
    scope: dict[str, Any] | None


class TypeFilters(_Texts, ContextFilters, total=False):
    """Filters within one feedback type. All must match; `comment` and `search` match any part, in any case."""

    since: Instant | None
    until: Instant | None
    timestamp: Mapping[str, Any] | None
    value: float | Mapping[str, float] | None
    negative: bool | None
    evaluator: bool | None
    disagreement: Mapping[str, Any] | None
    theme: str | None
    label: str | Sequence[str] | None
    search: str | None
    metadata_key: str | Sequence[str] | None
    unset: str | Sequence[str] | None
    link_status: LinkStatus | None
    reviewed_by: str | None


class Filters(TypeFilters, total=False):
    feedback_type: str | Sequence[str] | None


_JSON_NAMES = {name: field.json_name for name, field in FIELDS.items()} | {"metadata_key": "metadataKey"}
_MASTRA_FILTERS = frozenset(
    {"timestamp", "traceId", "spanId", "feedbackType", "feedbackSource", "source", "feedbackUserId", "reviewStatus"}
    | {
        f"{entity}{part}"
        for entity in ("entity", "parentEntity", "rootEntity")
        for part in ("Type", "Name", "VersionId")
    }
    | {"userId", "organizationId", "resourceId", "runId", "sessionId", "threadId", "requestId", "experimentId"}
    | {"environment", "serviceName", "executionSource", "tags"}
)


def json_name(name: str) -> str:
    return _JSON_NAMES.get(name, name)


def record_json(record: Feedback | Mapping[str, Any]) -> dict[str, Any]:
    """With its id and time fixed, so that a retry is the same write."""
    if isinstance(record, Feedback):
        record = to_json_object(record) | {"source": None}
    fields = {json_name(name): value for name, value in record.items() if value is not None}
    if unknown := fields.keys() - _JSON_NAMES.values():
        raise InvalidInput("feedback has no such field", min(unknown))
    fields |= {name: str(item) for name, item in fields.items() if name.endswith("Id") and type(item) in (int, UUID)}
    if isinstance(value := fields.get("value"), bool | float):
        fields["value"] = normal_value(value)
    return {"feedbackId": random_id(), "timestamp": datetime.now(UTC)} | fields


def filters_json(filters: Mapping[str, Any], is_mastra: bool = False) -> dict[str, Any]:
    given = {json_name(name): value for name, value in filters.items() if value is not None}
    during = dict(given.pop("timestamp", {}))
    during |= {bound: given.pop(name) for name, bound in (("since", "start"), ("until", "end")) if name in given}
    if during:
        given["timestamp"] = {name: _bound(value) for name, value in during.items()}
    for name in given.keys() & LIST_FILTERS - {"feedbackType"}:
        several = [given[name]] if isinstance(given[name], str) else given[name]
        given[name] = list(map(json_name, several) if name == "unset" else several)
    parse_filter(given)
    if is_mastra and (ignored := given.keys() - _MASTRA_FILTERS):
        raise InvalidInput("Mastra Platform has no such filter, and would answer with everything", min(ignored))
    return given


def filters_query(filters: Mapping[str, Any]) -> dict[str, Any]:
    """JSON filters as query parameters, in the forms that Mastra's server reads too."""
    return {name: _parameter(name, value) for name, value in filters.items()}


def _parameter(name: str, value: Any) -> Any:
    if isinstance(value, str):
        if name not in LIST_FILTERS:
            return value
        value = [value]
    if name == "feedbackType" and value and not any(text.startswith("[") for text in value):
        return list(value)  # repeated: Mastra reads a JSON array here as the name of one type
    return msgspec.json.encode(value).decode()


def _bound(value: Any) -> Any:
    try:
        if isinstance(value, timedelta):
            value = datetime.now(UTC) - value
        if not isinstance(value, datetime):
            return value
        if value.tzinfo is None:
            raise InvalidInput("a time needs a time zone", "timestamp")
        return iso_ms(to_ms(value))
    except OverflowError:
        raise InvalidInput("that time is out of range", "timestamp") from None
