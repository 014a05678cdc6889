"""An export request's spans, regrouped by trace without being serialized again."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError

from otel_feedback.errors import TooLarge
from otel_feedback.model.limits import MAX_REQUEST_BYTES, MIB
from otel_feedback.model.span_attributes import MESSAGE_KEYS, attribute_text
from otel_feedback.model.spans import TraceChunk
from otel_feedback.otlp.request import Refusals, read_outline
from otel_feedback.otlp.stored_span import StoredSpan, load_spans
from otel_feedback.otlp.values import read_value
from otel_feedback.otlp.views import ExportRequest, view

__all__ = ["MAX_REPEATED_BYTES", "StoredSpan", "load_spans", "split_traces"]

MAX_REPEATED_BYTES = 4 * MAX_REQUEST_BYTES
"""Each trace gets its own copy of its resources and scopes. This bounds those copies for one request."""

# The nesting is a real request's, so that the parser's depth limit falls where it does for any reader.
view(
    "ParsedScope",
    scope=(1, "opentelemetry.proto.common.v1.InstrumentationScope"),
    spans=(2, "SpanView[]"),
    schema_url=(3, "string"),
)
view(
    "ParsedResource",
    resource=(1, "opentelemetry.proto.resource.v1.Resource"),
    scopes=(2, "ParsedScope[]"),
    schema_url=(3, "string"),
)
_Parsed = view("ParsedRequest", resources=(1, "ParsedResource[]"))
_UNREADABLE = "is not valid protobuf, is nested too deeply, or holds text that is not UTF-8"
_ZERO_TRACE_ID, _ZERO_SPAN_ID = bytes(16), bytes(8)
_Head = dict[str, bytes]
"""The fields of a resource's or a scope's group, other than its members."""


class _Gathered:
    """One trace's share of a request."""

    __slots__ = ("count", "groups", "keyed", "start")

    def __init__(self, start: int) -> None:
        self.groups: list[tuple[_Head, _Head, list[bytes]]] = []
        self.keyed: dict[tuple[str, Any], None] = {}  # attributes that make it findable, as an ordered set
        self.count = 0
        self.start = start

    def serialize(self) -> bytes:
        request, current = ExportRequest(), None
        for resource, scope, items in self.groups:
            if resource is not current:
                current, scopes = resource, request.resources.add(**resource).scopes
            scopes.add(items=items, **scope)
        return request.SerializeToString()  # type: ignore[no-any-return]

    def ids(self, keys: Collection[str]) -> tuple[str, ...]:
        texts = {attribute_text(key, value) for key, value in self.keyed if key in keys}
        return tuple(sorted(filter(None, texts)))


def split_traces(
    body: bytes, thread_keys: Collection[str], message_keys: Collection[str] = MESSAGE_KEYS
) -> tuple[list[TraceChunk], Refusals]:
    """One chunk for each trace in a serialized ExportTraceServiceRequest. A bad span is refused alone."""
    refusals, keys = Refusals(), (*message_keys, *thread_keys)
    traces: dict[bytes, _Gathered] = {}
    repeated_bytes = 0
    for resource, scope, spans in _read_scopes(body, refusals):
        resource_bytes, scope_bytes = sum(map(len, resource.values())), sum(map(len, scope.values()))
        in_scope: dict[bytes, list[bytes]] = {}
        for serialized, span in spans:
            trace_id, span_id, start = span.trace_id, span.span_id, span.start
            if len(span_id) != 8 or span_id == _ZERO_SPAN_ID:
                refusals.add("a span id must be 8 bytes, not all zero")
                continue
            trace = traces.get(trace_id)
            if trace is None:
                if len(trace_id) != 16 or trace_id == _ZERO_TRACE_ID:
                    refusals.add("a trace id must be 16 bytes, not all zero")
                    continue
                trace = traces[trace_id] = _Gathered(start)
            elif start and (start < trace.start or not trace.start):
                trace.start = start
            items = in_scope.get(trace_id)
            if items is None:
                items = in_scope[trace_id] = []
                has_resource = trace.groups and trace.groups[-1][0] is resource
                repeated_bytes += scope_bytes if has_resource else scope_bytes + resource_bytes
                trace.groups.append((resource, scope, items))
            items.append(serialized)
            trace.count += 1
            attributes = span.attributes
            for key in filter(attributes.__contains__, keys):
                value = attributes[key]
                text = value.string_value or attribute_text(key, read_value(value))
                trace.keyed[key, text] = None
    if repeated_bytes > MAX_REPEATED_BYTES:
        raise TooLarge(
            f"resources and scopes, repeated for each trace, exceed {MAX_REPEATED_BYTES // MIB} MiB: "
            "send smaller batches"
        )
    return [
        TraceChunk(
            trace_id.hex(),
            trace.serialize(),
            trace.count,
            trace.start,
            trace.ids(message_keys),
            trace.ids(thread_keys),
        )
        for trace_id, trace in traces.items()
    ], refusals


def _read_scopes(body: bytes, refusals: Refusals) -> Iterator[tuple[_Head, _Head, Iterable[tuple[bytes, Any]]]]:
    """Each scope's readable spans, serialized and parsed."""
    outline = read_outline(body)
    try:
        parsed = _Parsed.FromString(body).resources
    except DecodeError:
        parsed = None
    for at, group in enumerate(outline.resources[:]):
        resource = {"resource": group.resource, "schema_url": group.schema_url}
        readable = parsed is not None or _parse_alone(resource) is not None
        for scope_at, members in enumerate(group.scopes[:]):
            scope, items = {"scope": members.scope, "schema_url": members.schema_url}, members.items[:]
            if parsed is not None:
                yield resource, scope, zip(items, parsed[at].scopes[scope_at].spans[:], strict=True)
            elif readable and _parse_alone({"scopes": [scope]}) is not None:
                yield resource, scope, _parse_each(items, refusals)
            elif items:
                refusals.add(f"a span's {'scope' if readable else 'resource'} {_UNREADABLE}", len(items))


def _parse_each(items: list[bytes], refusals: Refusals) -> Iterator[tuple[bytes, Any]]:
    for serialized in items:
        if (group := _parse_alone({"scopes": [{"items": [serialized]}]})) is None:
            refusals.add(f"a span {_UNREADABLE}")
        else:
            yield serialized, group.scopes[0].spans[0]


def _parse_alone(group: dict[str, Any]) -> Any:
    try:
        return _Parsed.FromString(ExportRequest(resources=[group]).SerializeToString()).resources[0]
    except DecodeError:
        return None
