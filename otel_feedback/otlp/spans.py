"""An export request's spans, or its GenAI content records, regrouped by trace without being serialized again."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_feedback.errors import TooLarge
from otel_feedback.model.limits import MAX_REPEATED_BYTES, MIB
from otel_feedback.model.span_attributes import MESSAGE_KEYS, attribute_text
from otel_feedback.model.spans import TraceChunk
from otel_feedback.otlp.mend import mend
from otel_feedback.otlp.request import Refusals, read_outline
from otel_feedback.otlp.stored_span import StoredSpan, load_spans
from otel_feedback.otlp.values import read_value
from otel_feedback.otlp.views import ExportRequest, ResourceItems, ScopeItems, StoredChunk, view

__all__ = ["CONTENT_EVENTS", "StoredSpan", "load_spans", "may_hold_content", "split_content", "split_traces"]

CONTENT_EVENTS = frozenset(
    f"gen_ai.{name}"
    for name in (
        "system.message",
        "user.message",
        "assistant.message",
        "tool.message",
        "choice",
        "client.inference.operation.details",
        "content.prompt",
        "content.completion",
    )
)
"""The log records in which instrumentations send a model call's messages."""

_CONTENT_EVENT = re.compile("|".join(map(re.escape, sorted(CONTENT_EVENTS))).encode())
_COMMON = "opentelemetry.proto.common.v1"
_UNREADABLE = "is not valid protobuf, is nested too deeply, or holds text that is not UTF-8"
_ZERO_TRACE_ID, _ZERO_SPAN_ID = bytes(16), bytes(8)

_Scopes = Iterator[tuple[bytes, bytes, Iterable[tuple[bytes, Any]]]]
"""For each scope: its resource's head, its own, and its items both serialized and parsed.

A head is a resource's or a scope's group, serialized without its members.
"""


class _Reader:
    """Parses the requests of one signal, so that what cannot be read is refused alone."""

    def __init__(self, noun: str, item_view: str, request_type: Any) -> None:
        # The nesting is a real request's, so that the parser's depth limit falls where it does for any reader.
        scope, resource = f"{item_view}Scope", f"{item_view}Resource"
        view(scope, scope=(1, f"{_COMMON}.InstrumentationScope"), items=(2, f"{item_view}[]"), url=(3, "string"))
        view(
            resource,
            resource=(1, "opentelemetry.proto.resource.v1.Resource"),
            scopes=(2, f"{scope}[]"),
            url=(3, "string"),
        )
        self._view = view(f"{item_view}Request", resources=(1, f"{resource}[]"))
        self._noun, self._request_type = noun, request_type

    def scopes(self, body: bytes, refusals: Refusals) -> _Scopes:
        outline, parsed = read_outline(body), self._parse(body)
        heads: dict[bytes, bytes] = {}  # equal heads become one object, so that comparing them costs nothing
        for at, group in enumerate(outline.resources[:]):
            resource = ResourceItems(resource=group.resource, schema_url=group.schema_url).SerializeToString()
            readable = True
            if parsed is None and (readable := bool(mended := self._read_alone(ResourceItems.FromString(resource)))):
                resource = mended[0].SerializeToString()
            resource = heads.setdefault(resource, resource)
            for scope_at, members in enumerate(group.scopes[:]):
                scope = ScopeItems(scope=members.scope, schema_url=members.schema_url).SerializeToString()
                scope, items = heads.setdefault(scope, scope), members.items[:]
                if parsed is not None:
                    yield resource, scope, zip(items, parsed[at].scopes[scope_at].items[:], strict=True)
                elif readable and (mended := self._read_alone(ResourceItems(scopes=[ScopeItems.FromString(scope)]))):
                    yield resource, mended[0].scopes[0].SerializeToString(), self._read_each(items, refusals)
                elif items:
                    refusals.add(f"a {self._noun}'s {'scope' if readable else 'resource'} {_UNREADABLE}", len(items))

    def _read_each(self, items: list[bytes], refusals: Refusals) -> Iterator[tuple[bytes, Any]]:
        for serialized in items:
            if mended := self._read_alone(ResourceItems(scopes=[ScopeItems(items=[serialized])])):
                yield mended[0].scopes[0].items[0], mended[1].scopes[0].items[0]
            else:
                refusals.add(f"a {self._noun} {_UNREADABLE}")

    def _read_alone(self, group: Any) -> tuple[Any, ...]:
        """A resource's group as an outline and parsed, mended if need be. Empty if it cannot be read."""
        request = ExportRequest(resources=[group]).SerializeToString()
        parsed = self._parse(request) or self._parse(request := mend(self._request_type, request))
        return (read_outline(request).resources[0], parsed[0]) if parsed else ()

    def _parse(self, request: bytes) -> Any:
        try:
            return self._view.FromString(request).resources
        except DecodeError:
            return None


# As in SpanView, every field that can fail to parse is declared. `start` is the record's time.
view(
    "ArrivingRecord",
    start=(1, "fixed64"),
    severity=(3, "string"),
    body=(5, f"{_COMMON}.AnyValue"),
    attributes=(6, f"{_COMMON}.AnyValue{{}}"),
    trace_id=(9, "bytes"),
    span_id=(10, "bytes"),
    observed_time=(11, "fixed64"),
    event_name=(12, "string"),
)
_SPANS, _RECORDS = _Reader("span", "SpanView", TracesData), _Reader("log record", "ArrivingRecord", LogsData)


class _Gathered:
    """One trace's share of a request."""

    __slots__ = ("count", "groups", "message_ids", "start", "thread_ids")

    def __init__(self, start: int) -> None:
        self.groups: dict[bytes, dict[bytes, list[bytes]]] = {}  # spans, by their two heads
        self.message_ids: set[str] = set()
        self.thread_ids: set[str] = set()
        self.count = 0
        self.start = start

    def chunk(self, trace_id: bytes, field: str) -> TraceChunk:
        stored = StoredChunk()
        for resource, scopes in self.groups.items():
            group = getattr(stored, field).add()
            group.MergeFromString(resource)
            for scope, spans in scopes.items():
                group.scopes.add(items=spans).MergeFromString(scope)
        message_ids, thread_ids = tuple(sorted(self.message_ids)), tuple(sorted(self.thread_ids))
        span_count = self.count if field == "resources" else 0
        return TraceChunk(trace_id.hex(), stored.SerializeToString(), span_count, self.start, message_ids, thread_ids)


def split_traces(
    body: bytes, thread_keys: Collection[str], message_keys: Collection[str] = MESSAGE_KEYS
) -> tuple[list[TraceChunk], Refusals]:
    """One chunk for each trace in a serialized ExportTraceServiceRequest. A bad span is refused alone."""
    refusals = Refusals()
    return _gather(_SPANS.scopes(body, refusals), "resources", thread_keys, message_keys, refusals), refusals


def split_content(
    body: bytes, thread_keys: Collection[str] = (), message_keys: Collection[str] = MESSAGE_KEYS
) -> tuple[list[TraceChunk], Refusals]:
    """One chunk, of no spans, for each trace with GenAI content records in a serialized ExportLogsServiceRequest."""
    refusals = Refusals()
    if not may_hold_content(body):  # so that plain feedback is not parsed twice
        return [], refusals
    scopes = ((resource, scope, _content(records)) for resource, scope, records in _RECORDS.scopes(body, refusals))
    return _gather(scopes, "content", thread_keys, message_keys, refusals), refusals


def may_hold_content(body: bytes) -> bool:
    return _CONTENT_EVENT.search(body) is not None


def _content(records: Iterable[tuple[bytes, Any]]) -> Iterator[tuple[bytes, Any]]:
    for serialized, record in records:
        if (record.event_name or record.attributes["event.name"].string_value) in CONTENT_EVENTS:
            record.start = record.start or record.observed_time
            yield serialized, record


def _gather(
    found_scopes: _Scopes, field: str, thread_keys: Collection[str], message_keys: Collection[str], refusals: Refusals
) -> list[TraceChunk]:
    """Chunks that hold their resources' groups in that field of `StoredChunk`."""
    keys = (*message_keys, *thread_keys)
    traces: dict[bytes, _Gathered] = {}
    repeated_bytes = 0
    for resource, scope, spans in found_scopes:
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
            items = scopes.get(scope)
            if items is None:
                items = scopes[scope] = []
                repeated_bytes += len(scope)
            items.append(serialized)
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
    return [trace.chunk(trace_id, field) for trace_id, trace in traces.items()]
