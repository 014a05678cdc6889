"""The HTTP API's operations."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import msgspec

from otel_feedback.api.alerts import ALERT_OPERATIONS
from otel_feedback.api.answers import OPERATIONS as ANSWER_OPERATIONS
from otel_feedback.api.erasure import ERASE
from otel_feedback.api.exporters import EXPORTER_OPERATIONS
from otel_feedback.api.insights import INSIGHT_OPERATIONS
from otel_feedback.api.operation import Call, Operation
from otel_feedback.api.storage import STORAGE
from otel_feedback.api.themes import THEME_OPERATIONS
from otel_feedback.api.transfer import TRANSFER_OPERATIONS
from otel_feedback.context.span_view import describe_spans
from otel_feedback.errors import InvalidInput
from otel_feedback.model import requests, responses
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.ids import normal_trace_id
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import Feedback
from otel_feedback.service.activity import Refusal
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import analytics, discovery, listing, traces
from otel_feedback.service.write import api_writes

_MODES: dict[str, tuple[Any, Callable[..., Any]]] = {
    "page": (requests.PageRequest, listing.page),
    "delta": (requests.DeltaRequest, listing.delta),
}
_MODE_PARAMETERS = {f.encode_name: f.type for kind, _ in _MODES.values() for f in msgspec.structs.fields(kind)}
_DISCOVERY = {
    "entity-types": ("entityType", "entityTypes"),
    "entity-names": ("entityName", "names"),
    "service-names": ("serviceName", "serviceNames"),
    "environments": ("environment", "environments"),
    "tags": ("tags", "tags"),
}
_CAPABILITIES = {
    "observabilityStorageType": "otel-feedback",
    "capabilities": {
        **dict.fromkeys(("feedback", "feedbackReplacement", "deltaPolling"), True),
        **dict.fromkeys(("metrics", "logs", "traceQuery", "spanQuery", "threadQuery"), False),
        "discovery": {
            **dict.fromkeys(("entityTypes", "entityNames", "serviceNames", "environments", "tags"), True),
            "metrics": False,
        },
    },
}


def _with_body(function: Callable[[Core, str, Any], Any]) -> Callable[[Call], Any]:
    return lambda call: function(call.core, call.tenant, call.body) or responses.Success()


def _list(call: Call) -> Any:
    mode = call.query.pop("mode", "page")
    if mode not in _MODES:
        raise InvalidInput("mode must be page or delta", "mode")
    kind, read = _MODES[mode]
    given = {name: call.query.pop(name) for name in _MODE_PARAMETERS if name in call.query}
    for name in given:
        if name not in kind.__struct_encode_fields__:
            raise InvalidInput(f"{name} does not apply in {mode} mode", name)
    return read(call.core, call.tenant, call.conditions(), convert(given, kind, strict=False))


def _trace(call: Call) -> dict[str, Any]:
    trace_id = normal_trace_id(call.path["traceId"])
    return {
        "traceId": trace_id,
        "spans": describe_spans(trace_id, traces.get_trace(call.core, call.tenant, trace_id)),
    }


def _discover(dimension: str, key: str, call: Call) -> dict[str, list[str]]:
    return {key: discovery.values(call.core, call.tenant, dimension, call.conditions())}


def _analytics(name: str, summary: str, function: Any, body: Any, response: Any) -> Operation:
    return Operation("POST", f"/feedback/{name}", "read", summary, _with_body(function), response, body)


_BY_ID = "/feedback/{feedbackId:text}"

OPERATIONS = [
    Operation(
        "POST", "/feedback", "write", "Create feedback", _with_body(api_writes.prepare_create),
        responses.WriteResult, requests.WriteRequest, shares_commit=True,
    ),
    Operation(
        "GET", "/feedback", "read", "List feedback, by page or by change", _list,
        (responses.Page, responses.Delta), query={"mode": Literal["page", "delta"]} | _MODE_PARAMETERS | FILTER_TYPES,
    ),
    _analytics("aggregate", "One figure", analytics.aggregate, requests.AggregateRequest, responses.Aggregate),
    _analytics("breakdown", "A figure per group", analytics.breakdown, requests.BreakdownRequest, responses.Breakdown),
    _analytics(
        "timeseries", "A figure per interval", analytics.time_series, requests.TimeSeriesRequest, responses.TimeSeries
    ),
    _analytics(
        "percentiles", "Percentiles per interval", analytics.percentiles,
        requests.PercentilesRequest, responses.Percentiles,
    ),
    Operation(
        "POST", "/feedback/batch", "write", "Create many records; a bad one is rejected alone",
        _with_body(api_writes.create_batch), responses.BatchResult, requests.BatchRequest,
    ),
    Operation(
        "DELETE", "/feedback", "delete", "Delete feedback", _with_body(deletes.delete_feedback),
        responses.Success, requests.DeleteRequest,
    ),
    Operation(
        "PATCH", f"{_BY_ID}/review-status", "review", "Set the review status",
        lambda call: api_writes.review(call.core, call.tenant, call.path["feedbackId"], call.body, call.caller.name),
        Feedback, requests.ReviewRequest,
    ),
    Operation(
        "GET", _BY_ID, "read", "Get one record",
        lambda call: responses.Found(listing.get(call.core, call.tenant, call.path["feedbackId"])), responses.Found,
    ),
    Operation(
        "PUT", _BY_ID, "write", "Replace a record, or create it",
        lambda call: api_writes.put(call.core, call.tenant, call.path["feedbackId"], call.body),
        responses.WriteResult, requests.WriteRequest,
    ),
    Operation(
        "POST", "/traces/delete", "delete", "Delete traces with their feedback", _with_body(deletes.delete_traces),
        responses.Success, requests.DeleteTracesRequest,
    ),
    Operation("GET", "/traces/{traceId}", "read", "Get a trace's spans", _trace, dict[str, Any]),
    *(
        Operation(
            "GET", f"/discovery/{name}", "read", f"The values of {dimension} found on feedback",
            partial(_discover, dimension, key), dict[str, list[str]], query=FILTER_TYPES,
        )
        for name, (dimension, key) in _DISCOVERY.items()
    ),
    Operation(
        "GET", "/discovery/feedback-types", "read", "Each pair of type and source, with its count and scale",
        lambda call: {"types": discovery.types(call.core, call.tenant, call.conditions())},
        dict[str, list[discovery.TypeSummary]], query=FILTER_TYPES,
    ),
    Operation(
        "GET", "/capabilities", "read", "What this server supports, and its template for links to traces",
        lambda call: _CAPABILITIES | {"traceUrl": call.core.trace_url}, dict[str, Any],
    ),
    Operation(
        "GET", "/refusals", "read", "What this process refused lately, and why",
        lambda call: {"refusals": call.core.activity.recent_refusals(call.tenant)}, dict[str, list[Refusal]],
    ),
    *INSIGHT_OPERATIONS,
    *THEME_OPERATIONS,
    *ALERT_OPERATIONS,
    ERASE,
    STORAGE,
    *ANSWER_OPERATIONS,
    *EXPORTER_OPERATIONS,
    *TRANSFER_OPERATIONS,
]  # fmt: skip
