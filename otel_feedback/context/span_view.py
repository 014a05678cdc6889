"""Spans in the shape of Mastra's `getTrace`, for its clients and the review page."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

from otel_feedback.context import libraries
from otel_feedback.context.content import INPUT, OUTPUT
from otel_feedback.context.conventions import Lookup
from otel_feedback.context.libraries import METADATA_PREFIXES
from otel_feedback.context.recorded import as_recorded
from otel_feedback.context.rehydrate import Trace
from otel_feedback.model.record import CONTEXT_FIELDS, FACT_FIELDS, FIELDS
from otel_feedback.model.span_attributes import parse_json, unquoted
from otel_feedback.model.spans import DetailedSpan, SpanDetails
from otel_feedback.model.times import NS_PER_MS, iso_ms

_MAX_LEVELS = 64
_MAX_OF_SPAN, _MAX_OF_TRACE = 1000, 20_000  # events shown, and likewise links
_JSON_NAMES = {name: FIELDS[name].json_name for name in CONTEXT_FIELDS if name not in FACT_FIELDS}
_JSON_NAMES["execution_source"] = "source"
_RESPONSE = Lookup({"responseModel": libraries.RESPONSE_MODEL, "responseId": libraries.RESPONSE_ID})
_SPAN_TYPES = {
    "agent": "agent_run",
    "tool": "tool_call",
    "workflow_run": "workflow_run",
    "workflow_step": "workflow_step",
    "scorer": "scorer_run",
    "memory": "memory_operation",
    "rag_ingestion": "rag_ingestion",
    libraries.MODEL_CALL: "model_generation",
}


def describe_spans(trace_id: str, trace: Trace[DetailedSpan]) -> list[dict[str, Any]]:
    """Every span as a JSON object with all keys present, in order of start time."""
    spans = trace.spans
    details = [span.details() for span in spans]
    most_events = _share([detail.event_count for detail in details])
    most_links = _share([detail.link_count for detail in details])
    return [
        _describe(trace_id, trace, span, detail) | _events_and_links(span, detail, most_events, most_links)
        for span, detail in zip(spans, details, strict=True)
    ]


def _share(counts: list[int]) -> int:
    """The most that one span may show, so that all of them together stay within the trace's limit."""
    left = _MAX_OF_TRACE
    for at, count in enumerate(sorted(counts)):
        if count > (share := min(_MAX_OF_SPAN, left // (len(counts) - at))):
            return share
        left -= count
    return _MAX_OF_SPAN


def _describe(trace_id: str, trace: Trace[DetailedSpan], span: DetailedSpan, details: SpanDetails) -> dict[str, Any]:
    node, context = trace.nodes[span.span_id], trace.context_of(span.span_id, facts=False)
    attributes = dict(sorted(span.attributes.items()))
    if node.parent and context.get("tags") == trace.context_of(node.parent.span.span_id, facts=False).get("tags"):
        context.pop("tags", None)  # shown where they were set, as Mastra shows them
    role = context.get("entity_type", "") if node.role == libraries.CHAIN else node.role
    stated_type = attributes.get(libraries.MASTRA_TYPE)
    response = (
        _RESPONSE.read(attributes, _RESPONSE.keys.intersection(attributes)) if role == libraries.MODEL_CALL else {}
    )
    start, end = span.start_unix_nano or span.end_unix_nano, span.end_unix_nano
    started_at, ended_at = _time(start), _time(max(start, end)) if end else None
    return {
        "traceId": trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": span.name,
        "spanType": stated_type if isinstance(stated_type, str) else _SPAN_TYPES.get(role, "generic"),
        "kind": details.kind,
        "isEvent": False,
        "startedAt": started_at,
        "endedAt": ended_at,
        "createdAt": started_at,
        "updatedAt": ended_at,
        "status": "error" if details.status == "error" else "success" if end else "running",
        "error": _error(span, details) if details.status == "error" else None,
        **{json_name: context.get(name) for name, json_name in _JSON_NAMES.items()},
        "responseModel": response.get("responseModel"),
        "responseId": response.get("responseId"),
        "input": _json_safe(as_recorded(span, INPUT)),
        "output": _json_safe(as_recorded(span, OUTPUT)),
        "attributes": _json_safe(attributes),
        "metadata": _json_safe(_metadata(attributes)) or None,
        "requestContext": None,
        "scope": {details.scope_name: details.scope_version} if details.scope_name else None,
    }


def _events_and_links(span: DetailedSpan, details: SpanDetails, most_events: int, most_links: int) -> dict[str, Any]:
    return {
        "links": [
            {"traceId": link.trace_id, "spanId": link.span_id, "attributes": _json_safe(link.attributes)}
            for link in islice(span.links(), most_links)
        ],
        "events": [
            {
                "name": event.name,
                "timestamp": _time(event.time_unix_nano or span.start_unix_nano or span.end_unix_nano),
                "attributes": _json_safe(event.attributes),
            }
            for event in islice(span.events(), most_events)
        ],
        "linksLeftOut": max(details.link_count - most_links, 0),
        "eventsLeftOut": max(details.event_count - most_events, 0),
    }


def _time(unix_nano: int) -> str:
    return iso_ms(unix_nano // NS_PER_MS)  # 64 bits of nanoseconds end in the year 2554


def _metadata(attributes: Mapping[str, Any]) -> dict[str, Any]:
    whole = parse_json(attributes.get("metadata"))
    return (whole if isinstance(whole, dict) else {}) | {
        key.removeprefix(prefix): unquoted(key, value)
        for key, value in attributes.items()
        if key.startswith(METADATA_PREFIXES)
        for prefix in METADATA_PREFIXES
        if key.startswith(prefix)
    }


def _error(span: DetailedSpan, details: SpanDetails) -> Any:
    exceptions = [event.attributes for event in islice(span.events("exception"), _MAX_OF_SPAN)]
    raised = exceptions[-1] if exceptions else {}
    return _json_safe(
        {
            "message": details.status_message or raised.get("exception.message", ""),
            "name": raised.get("exception.type"),
            "stack": raised.get("exception.stacktrace"),
        }
    )


def _json_safe(value: Any, levels: int = _MAX_LEVELS) -> Any:
    """A copy that any JSON encoder takes: no number that is not finite, and no endless nesting."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if not isinstance(value, dict | list):
        return value
    if not levels:
        return "…"
    if isinstance(value, list):
        return [_json_safe(item, levels - 1) for item in value]
    return {key: _json_safe(item, levels - 1) for key, item in value.items()}
