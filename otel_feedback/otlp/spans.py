"""An export request's spans, regrouped by trace without being serialized again."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from otel_feedback.errors import TooLarge
from otel_feedback.model.limits import MAX_REQUEST_BYTES, MIB
from otel_feedback.model.span_attributes import MESSAGE_KEYS, attribute_text
from otel_feedback.model.spans import TraceChunk
from otel_feedback.otlp.request import Refusals, read_outline
from otel_feedback.otlp.stored_span import StoredSpan, load_spans
from otel_feedback.otlp.values import read_value
from otel_feedback.otlp.views import ResourceItems, ScopeItems, view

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
_RESOURCES, _MEMBERS = 1, 2  # field numbers: a request's resources; a resource's scopes or a scope's spans


class _Gathered:
    """One trace's share of a request.

    A head is a resource's or a scope's group, serialized without its members.
    """

    __slots__ = ("count", "groups", "message_ids", "start", "thread_ids")

    def __init__(self, start: int) -> None:
        self.groups: dict[bytes, dict[bytes, list[bytes]]] = {}  # framed spans, by their two heads
        self.message_ids: set[str] = set()
        self.thread_ids: set[str] = set()
        self.count = 0
        self.start = start

    def chunk(self, trace_id: bytes) -> TraceChunk:
        request = []
        for resource, scopes in self.groups.items():
            group = [resource]
            for scope, spans in scopes.items():
                group.append(_frame(_MEMBERS, scope + b"".join(spans)))
            request.append(_frame(_RESOURCES, b"".join(group)))
        message_ids, thread_ids = tuple(sorted(self.message_ids)), tuple(sorted(self.thread_ids))
        return TraceChunk(trace_id.hex(), b"".join(request), self.count, self.start, message_ids, thread_ids)


def split_traces(
    body: bytes, thread_keys: Collection[str], message_keys: Collection[str] = MESSAGE_KEYS
) -> tuple[list[TraceChunk], Refusals]:
    """One chunk for each trace in a serialized ExportTraceServiceRequest. A bad span is refused alone."""
    refusals, keys = Refusals(), (*message_keys, *thread_keys)
    traces: dict[bytes, _Gathered] = {}
    repeated_bytes = 0
    for resource, scope, spans in _read_scopes(body, refusals):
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
            scopes = trace.groups.get(resource)
            if scopes is None:
                scopes = trace.groups[resource] = {}
                repeated_bytes += len(resource)
            framed = scopes.get(scope)
            if framed is None:
                framed = scopes[scope] = []
                repeated_bytes += len(scope)
            framed += (_header(_MEMBERS, len(serialized)), serialized)
            trace.count += 1
            attributes = span.attributes
            for key in filter(attributes.__contains__, keys):
                value = attributes[key]
                text = value.string_value
                found = trace.message_ids if key in message_keys else trace.thread_ids
                if text not in found and (text := attribute_text(key, text or read_value(value))):
                    found.add(text)
    if repeated_bytes > MAX_REPEATED_BYTES:
        raise TooLarge(
            f"resources and scopes, repeated for each trace, exceed {MAX_REPEATED_BYTES // MIB} MiB: "
            "send smaller batches"
        )
    return [trace.chunk(trace_id) for trace_id, trace in traces.items()], refusals


def _read_scopes(body: bytes, refusals: Refusals) -> Iterator[tuple[bytes, bytes, Iterable[tuple[bytes, Any]]]]:
    """For each scope: its resource's head, its own, and its readable spans both serialized and parsed."""
    outline, parsed = read_outline(body), _parse(body)
    heads: dict[bytes, bytes] = {}  # equal heads become one object, so that comparing them costs nothing
    for at, group in enumerate(outline.resources[:]):
        resource = ResourceItems(resource=group.resource, schema_url=group.schema_url).SerializeToString()
        resource = heads.setdefault(resource, resource)
        readable = parsed is not None or _parse(_frame(_RESOURCES, resource)) is not None
        for scope_at, members in enumerate(group.scopes[:]):
            scope = ScopeItems(scope=members.scope, schema_url=members.schema_url).SerializeToString()
            scope, items = heads.setdefault(scope, scope), members.items[:]
            if parsed is not None:
                yield resource, scope, zip(items, parsed[at].scopes[scope_at].spans[:], strict=True)
            elif readable and _parse_scope(scope) is not None:
                yield resource, scope, _parse_each(items, refusals)
            elif items:
                refusals.add(f"a span's {'scope' if readable else 'resource'} {_UNREADABLE}", len(items))


def _parse_each(items: list[bytes], refusals: Refusals) -> Iterator[tuple[bytes, Any]]:
    for serialized in items:
        if (scope := _parse_scope(_frame(_MEMBERS, serialized))) is None:
            refusals.add(f"a span {_UNREADABLE}")
        else:
            yield serialized, scope.spans[0]


def _parse_scope(scope: bytes) -> Any:
    resources = _parse(_frame(_RESOURCES, _frame(_MEMBERS, scope)))
    return resources and resources[0].scopes[0]


def _parse(request: bytes) -> Any:
    try:
        return _Parsed.FromString(request).resources
    except DecodeError:
        return None


def _frame(number: int, message: bytes) -> bytes:
    """A message as a field of another. Joining bytes is several times faster than building messages."""
    return _header(number, len(message)) + message


@lru_cache(maxsize=1 << 14)
def _header(number: int, size: int) -> bytes:
    """The tag of a length-delimited field, then its size as a varint."""
    header = [number << 3 | 2]
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes((*header, size))
