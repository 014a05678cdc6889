"""The calls that give one answer."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, Literal, TypeVar, Unpack, cast
from urllib.parse import quote

from msgspec import UNSET, Raw, UnsetType

from otel_feedback.client.fields import (
    Fields,
    Filters,
    TypeFilters,
    filters_json,
    filters_query,
    json_name,
    record_json,
)
from otel_feedback.client.remote import OTLP_PREFIX, Remote
from otel_feedback.client.steps import Plan
from otel_feedback.errors import InvalidInput
from otel_feedback.model import insights, responses
from otel_feedback.model.alerts import Alerts
from otel_feedback.model.answers import AnswerBreakdown, AnswerSample
from otel_feedback.model.filters import During, parse_filter
from otel_feedback.model.limits import MAX_BATCH
from otel_feedback.model.record import Feedback, ReviewStatus, Value
from otel_feedback.model.requests import Aggregation, ComparePeriod, ContextMode, Interval
from otel_feedback.model.themes import Themes
from otel_feedback.model.times import from_ms
from otel_feedback.model.transfer import Imported
from otel_feedback.model.validation import check_id

T = TypeVar("T")
Discoverable = Literal["entity-types", "entity-names", "service-names", "environments", "tags"]

Scope = str | UnsetType
"""None is refused, so that a scope missing by mistake never becomes a deletion without one."""

_PERIODS = {"previous_day": timedelta(days=1), "previous_week": timedelta(weeks=1)}


def request(
    remote: Remote,
    method: str,
    path: str,
    *,
    body: object = None,
    params: Mapping[str, Any] | None = None,
    kind: Any = Any,
    retry: bool | None = None,
) -> Plan[Any]:
    """Call any route below /api/observability, and read its JSON as `kind`. By default only a GET is retried."""
    return remote.call(method, path, kind, body, params, retry=method == "GET" if retry is None else retry)


def create(
    remote: Remote,
    feedback_type: str,
    value: Value,
    *,
    context_mode: ContextMode | None = None,
    **fields: Unpack[Fields],
) -> Plan[responses.Written]:
    """Store new feedback. An id that is already known is left as it is."""
    record = record_json({"feedbackType": feedback_type, "value": value, **fields})
    body = _given(feedback=record, contextMode=context_mode)
    return (yield from _typed(remote, "POST", "/feedback", responses.WriteResult, body)).data


def create_many(
    remote: Remote, records: Iterable[Feedback | Mapping[str, Any]], *, context_mode: ContextMode | None = None
) -> Plan[responses.BatchResult]:
    """Store any number of records. One that the server refuses is listed in `rejected`, and the rest are kept."""
    total, remaining, start = responses.BatchResult(True, [], []), iter([*map(record_json, records)]), 0
    while batch := list(islice(remaining, MAX_BATCH)):
        body = _given(feedback=batch, contextMode=context_mode)
        result = yield from _typed(remote, "POST", "/feedback/batch", responses.BatchResult, body)
        total.data += result.data
        total.rejected += [responses.Rejected(start + r.index, r.field, r.message) for r in result.rejected]
        start += len(batch)
    total.success = not total.rejected
    return total


def get(remote: Remote, feedback_id: str) -> Plan[Feedback | None]:
    """The record, or None if there is none."""
    return (yield from _typed(remote, "GET", f"/feedback/{_segment(feedback_id)}", responses.Found)).feedback


def replace(
    remote: Remote, record: Feedback | Mapping[str, Any], *, context_mode: ContextMode | None = None
) -> Plan[responses.Written]:
    """Replace a record whole, or create it. Raises Conflict if its trace, time, organization or resource differs."""
    fields = record_json(record)
    body = _given(feedback=fields, contextMode=context_mode)
    path = f"/feedback/{_segment(fields['feedbackId'])}"
    return (yield from _typed(remote, "PUT", path, responses.WriteResult, body)).data


def review(
    remote: Remote, feedback_id: str, status: ReviewStatus = "reviewed", *, revision: str | None = None
) -> Plan[Feedback]:
    """Set the review status. Raises NotFound for an unknown id, and Conflict if it has changed since `revision`."""
    path = f"/feedback/{_segment(feedback_id)}/review-status"
    return _typed(remote, "PATCH", path, Feedback, _given(reviewStatus=status, revision=revision))


def delete(
    remote: Remote, ids: str | Iterable[str], *, organization_id: Scope = UNSET, resource_id: Scope = UNSET
) -> Plan[None]:
    """Delete any number of records. With an organization or resource, only those that have it."""
    return _delete(remote, "DELETE", "/feedback", "feedbackIds", ids, organization_id, resource_id)


def delete_traces(
    remote: Remote, ids: str | Iterable[str], *, organization_id: Scope = UNSET, resource_id: Scope = UNSET
) -> Plan[None]:
    """Delete traces: their spans and their feedback."""
    return _delete(remote, "POST", "/traces/delete", "traceIds", ids, organization_id, resource_id)


def page(
    remote: Remote, page: int = 0, per_page: int = 10, *, oldest_first: bool = False, **filters: Unpack[Filters]
) -> Plan[responses.Page]:
    """One page by timestamp, with the total."""
    paging = {"page": page, "perPage": per_page, "direction": "ASC" if oldest_first else "DESC"}
    return _typed(remote, "GET", "/feedback", responses.Page, params=paging | query(remote, filters))


def delta(
    remote: Remote, after: str | None = None, limit: int = 100, **filters: Unpack[Filters]
) -> Plan[responses.Delta]:
    """The changes after a cursor. Without one, no changes and the cursor for now."""
    polling = {"mode": "delta", "after": after, "limit": limit}
    return _typed(remote, "GET", "/feedback", responses.Delta, params=polling | query(remote, filters))


def aggregate(
    remote: Remote,
    feedback_type: str,
    aggregation: Aggregation = "avg",
    *,
    compare: ComparePeriod | None = None,
    **filters: Unpack[TypeFilters],
) -> Plan[responses.Aggregate]:
    """One figure. A comparison's range ends now, and lasts a day or a week, unless the filters say otherwise."""
    if compare:
        filters = cast(TypeFilters, _closed_range(filters_json(filters), compare))
    body = _given(aggregation=aggregation, comparePeriod=compare)
    return _analytics(remote, "aggregate", responses.Aggregate, feedback_type, filters, body)


def breakdown(
    remote: Remote,
    feedback_type: str,
    group_by: str | Sequence[str],
    aggregation: Aggregation = "avg",
    **filters: Unpack[TypeFilters],
) -> Plan[responses.Breakdown]:
    """A figure for each group, largest first."""
    body = _given(aggregation=aggregation, groupBy=_dimensions(group_by))
    return _analytics(remote, "breakdown", responses.Breakdown, feedback_type, filters, body)


def time_series(
    remote: Remote,
    feedback_type: str,
    interval: Interval = "1d",
    aggregation: Aggregation = "avg",
    *,
    group_by: str | Sequence[str] = (),
    **filters: Unpack[TypeFilters],
) -> Plan[responses.TimeSeries]:
    """A figure for each interval that has feedback."""
    body = _given(aggregation=aggregation, interval=interval, groupBy=_dimensions(group_by) or None)
    return _analytics(remote, "timeseries", responses.TimeSeries, feedback_type, filters, body)


def percentiles(
    remote: Remote,
    feedback_type: str,
    percentiles: Sequence[float] = (0.5, 0.95),
    interval: Interval = "1d",
    **filters: Unpack[TypeFilters],
) -> Plan[responses.Percentiles]:
    """Percentiles, given as fractions, for each interval that has feedback."""
    body = _given(percentiles=list(percentiles), interval=interval)
    return _analytics(remote, "percentiles", responses.Percentiles, feedback_type, filters, body)


def drivers(
    remote: Remote, feedback_type: str, *, compare: ComparePeriod | None = None, **filters: Unpack[TypeFilters]
) -> Plan[insights.Drivers]:
    """What negative feedback has in common. With `compare`, as in `aggregate`, what explains the change."""
    if compare:
        filters = cast(TypeFilters, _closed_range(filters_json(filters), compare))
    return _analytics(remote, "drivers", insights.Drivers, feedback_type, filters, _given(comparePeriod=compare))


def compare(
    remote: Remote, feedback_type: str, a: Mapping[str, Any], b: Mapping[str, Any], **filters: Unpack[TypeFilters]
) -> Plan[insights.Comparison]:
    """Whether the mean under the filters `b` differs from that under `a`. Other filters apply to both."""
    body = {"a": filters_json(a), "b": filters_json(b)}
    return _analytics(remote, "compare", insights.Comparison, feedback_type, filters, body)


def agreement(
    remote: Remote, a: str | Mapping[str, str], b: str | Mapping[str, str], **filters: Unpack[TypeFilters]
) -> Plan[insights.Agreement]:
    """How far two raters agree. Each is a type, or has `feedback_type`, `feedback_source` and `feedback_user_id`."""
    body = {"a": _rater(a), "b": _rater(b), "filters": filters_json(filters)}
    return _typed(remote, "POST", "/feedback/agreement", insights.Agreement, body)


def themes(remote: Remote, **filters: Unpack[Filters]) -> Plan[Themes]:
    """People's comments, grouped by meaning."""
    return _typed(remote, "POST", "/feedback/themes", Themes, {"filters": filters_json(filters)})


def answers(
    remote: Remote, group_by: str | Sequence[str] = (), **filters: Unpack[TypeFilters]
) -> Plan[AnswerBreakdown]:
    """How many answers were served, rated or not, and how many of them people rated."""
    body = {"groupBy": _dimensions(group_by), "filters": filters_json(filters)}
    return _typed(remote, "POST", "/answers/breakdown", AnswerBreakdown, body)


def sample_answers(remote: Remote, limit: int = 10, **filters: Unpack[TypeFilters]) -> Plan[AnswerSample]:
    """Random answers that nobody has rated."""
    return _typed(remote, "POST", "/answers/sample", AnswerSample, {"limit": limit, "filters": filters_json(filters)})


def alerts(remote: Remote) -> Plan[Alerts]:
    """Each alert rule's state, and the alerts so far."""
    return _typed(remote, "GET", "/alerts", Alerts)


def test_alert(remote: Remote, name: str) -> Plan[None]:
    """Send a rule's test message. Raises Unavailable if it did not arrive."""
    yield from remote.call("POST", f"/alerts/{_segment(name)}/test", dict, retry=False)


def get_trace(remote: Remote, trace_id: str) -> Plan[dict[str, Any]]:
    """A trace's spans, in Mastra's shape. Raises NotFound if none is stored."""
    return remote.call("GET", f"/traces/{_segment(trace_id)}", dict)


def discover(remote: Remote, what: Discoverable, **filters: Unpack[Filters]) -> Plan[list[str]]:
    """The distinct values found on feedback."""
    found = yield from _typed(remote, "GET", f"/discovery/{what}", dict[str, list[str]], params=query(remote, filters))
    return next(iter(found.values()))


def feedback_types(remote: Remote, **filters: Unpack[Filters]) -> Plan[list[dict[str, Any]]]:
    """Each pair of type and source, with its count and scale."""
    kind, params = dict[str, list[dict[str, Any]]], query(remote, filters)
    return (yield from _typed(remote, "GET", "/discovery/feedback-types", kind, params=params))["types"]


def capabilities(remote: Remote) -> Plan[dict[str, Any]]:
    """What the server supports."""
    return remote.call("GET", "/capabilities", dict)


def import_records(remote: Remote, records: Sequence[Mapping[str, Any] | Raw]) -> Plan[Imported]:
    """Import one batch of an export's lines, or of plain records with ids and JSON names. Repeating it is harmless."""
    return _typed(remote, "POST", "/import", Imported, {"records": records})


def send_otlp(remote: Remote, signal: Literal["traces", "logs"], body: Mapping[str, Any] | Raw) -> Plan[dict[str, Any]]:
    """Send one OTLP request in its JSON form. The reply has `partialSuccess` if some of it was refused."""
    return remote.call("POST", OTLP_PREFIX + signal, dict, body)


def query(remote: Remote, filters: Mapping[str, Any]) -> dict[str, Any]:
    return filters_query(filters_json(filters, remote.is_mastra))


def _typed(
    remote: Remote, method: str, path: str, kind: type[T], body: object = None, params: dict[str, Any] | None = None
) -> Plan[T]:
    return remote.call(method, path, kind, body, params)


def _analytics(
    remote: Remote, name: str, kind: type[T], feedback_type: str, filters: Mapping[str, Any], body: dict[str, Any]
) -> Plan[T]:
    body |= {"feedbackType": feedback_type, "filters": filters_json(filters, remote.is_mastra)}
    return _typed(remote, "POST", f"/feedback/{name}", kind, body)


def _closed_range(filters: dict[str, Any], compare: ComparePeriod) -> dict[str, Any]:
    """A server compares only when the range has both its ends."""
    during = {"end": datetime.now(UTC)} | _given(**filters.get("timestamp", {}))
    if "start" not in during:
        if compare not in _PERIODS:
            raise InvalidInput("a comparison with the previous period needs the start of this one", "since")
        end = cast(During, parse_filter(filters_json({"timestamp": during}))[0]).end_ms or 0
        # Open at the start, so that no record counts in both periods.
        during |= {"start": from_ms(end) - _PERIODS[compare], "startExclusive": True}
    return filters | {"timestamp": during}


def _delete(
    remote: Remote, method: str, path: str, name: str, ids: str | Iterable[str], org: Scope, resource: Scope
) -> Plan[None]:
    scope = {key: text for key, text in (("organizationId", org), ("resourceId", resource)) if text is not UNSET}
    remaining = iter([ids] if isinstance(ids, str) else ids)
    while batch := list(islice(remaining, MAX_BATCH)):
        yield from remote.call(method, path, dict, {name: batch} | scope)


def _dimensions(group_by: str | Sequence[str]) -> list[str]:
    return list(map(json_name, [group_by] if isinstance(group_by, str) else group_by))


def _rater(given: str | Mapping[str, str]) -> dict[str, str]:
    return {"feedbackType": given} if isinstance(given, str) else {json_name(k): text for k, text in given.items()}


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _segment(text: str) -> str:
    check_id(text, "id")
    return quote(text, safe="", errors="replace").replace(".", "%2E")  # or ".." would be a step up the path
