"""Stored spans, decoded only as far as they are read."""

from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_feedback.model.spans import SpanDetails, SpanEvent, SpanLink
from otel_feedback.otlp.values import read_attributes, read_value
from otel_feedback.otlp.views import view

_ATTRIBUTES = "opentelemetry.proto.common.v1.AnyValue{}"
_OTLP = "opentelemetry.proto.trace.v1"
_Resource = view("ResourceAttributes", attributes=(1, _ATTRIBUTES))
# Every field that can fail to parse is declared, so that a span which this view reads is one that all can.
view(
    "SpanView",
    trace_id=(1, "bytes"),
    span_id=(2, "bytes"),
    trace_state=(3, "string"),
    parent_id=(4, "bytes"),
    name=(5, "string"),
    kind=(6, "int32"),
    start=(7, "fixed64"),
    end=(8, "fixed64"),
    attributes=(9, _ATTRIBUTES),
    events=(11, f"{_OTLP}.Span.Event[]"),
    links=(13, f"{_OTLP}.Span.Link[]"),
    status=(15, f"{_OTLP}.Status"),
    flags=(16, "fixed32"),
)
view("StoredScope", scope=(1, "bytes"), spans=(2, "SpanView[]"))
view("StoredResource", resource=(1, "bytes"), scopes=(2, "StoredScope[]"))
_Stored = view("StoredRequest", resources=(1, "StoredResource[]"))
_KINDS = {number: name.removeprefix("SPAN_KIND_").lower() for name, number in trace_pb2.Span.SpanKind.items()}
_STATUSES = {trace_pb2.Status.STATUS_CODE_OK: "ok", trace_pb2.Status.STATUS_CODE_ERROR: "error"}


class _Attributes(Mapping[str, Any]):
    __slots__ = ("_map",)

    def __init__(self, native_map: Any) -> None:
        self._map: Mapping[str, Any] = native_map

    def __getitem__(self, key: str) -> Any:
        value = self._map.get(key)  # indexing a protobuf map would add the key
        if value is None:
            raise KeyError(key)
        return read_value(value)

    def __contains__(self, key: object) -> bool:
        return key in self._map

    def __iter__(self) -> Iterator[str]:
        return iter(self._map)

    def __len__(self) -> int:
        return len(self._map)


class StoredSpan:
    """A `DetailedSpan` read from the store. Its attributes come in no particular order."""

    __slots__ = (
        "_scope",
        "_view",
        "attributes",
        "end_unix_nano",
        "parent_id",
        "resource",
        "span_id",
        "start_unix_nano",
    )

    def __init__(self, span: Any, resource: Mapping[str, Any], scope: bytes) -> None:
        self._view = span
        self._scope = scope
        parent_id = span.parent_id
        self.span_id: str = span.span_id.hex()
        self.parent_id: str | None = parent_id.hex() if any(parent_id) else None
        self.start_unix_nano: int = span.start
        self.end_unix_nano: int = span.end
        self.attributes: Mapping[str, Any] = _Attributes(span.attributes)
        self.resource = resource

    @property
    def name(self) -> str:
        return str(self._view.name)

    @property
    def has_remote_parent(self) -> bool:
        """Whether its parent is in another process. Older SDKs set no flag, but a server span's always is."""
        span = self._view
        flagged = span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
        return self.parent_id is not None and bool(flagged or span.kind == trace_pb2.Span.SPAN_KIND_SERVER)

    def details(self) -> SpanDetails:
        span, scope = self._view, InstrumentationScope.FromString(self._scope)
        return SpanDetails(
            kind=_KINDS.get(span.kind, "unspecified"),
            status=_STATUSES.get(span.status.code, "unset"),
            status_message=span.status.message,
            scope_name=scope.name,
            scope_version=scope.version,
            events=[
                SpanEvent(event.name, event.time_unix_nano, read_attributes(event.attributes)) for event in span.events
            ],
            links=[
                SpanLink(link.trace_id.hex(), link.span_id.hex(), read_attributes(link.attributes))
                for link in span.links
            ],
        )


def load_spans(data: bytes, resources: dict[bytes, Mapping[str, Any]] | None = None) -> list[StoredSpan]:
    """The spans in a trace's concatenated chunks, by span id, whatever the chunks' order or repetition.

    Calls that share `resources` decode each one once.
    """
    resources = {} if resources is None else resources
    spans: dict[str, StoredSpan] = {}
    origins: dict[str, tuple[Any, bytes, bytes]] = {}
    for group in _Stored.FromString(data).resources[:]:
        raw_resource = group.resource
        resource = resources.get(raw_resource)
        if resource is None:
            resource = resources[raw_resource] = _Attributes(_Resource.FromString(raw_resource).attributes)
        for scope in group.scopes[:]:
            raw_scope = scope.scope
            for parsed in scope.spans[:]:
                span, origin = StoredSpan(parsed, resource, raw_scope), (parsed, raw_resource, raw_scope)
                if span.span_id not in spans or _rank(*origin) > _rank(*origins[span.span_id]):
                    spans[span.span_id], origins[span.span_id] = span, origin
    return [spans[span_id] for span_id in sorted(spans)]


def _rank(span: Any, resource: bytes, scope: bytes) -> tuple[int, bytes, bytes, bytes]:
    """Of two differing copies the later to end is kept, and then their bytes decide."""
    return span.end, span.SerializeToString(deterministic=True), resource, scope
