"""Stored spans, decoded only as far as they are read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_feedback.model.spans import LoadedSpans, SpanDetails, SpanEvent, SpanLink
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
# Reading leaves events and links as bytes: a span may have millions, and most readers want none.
view(
    "StoredSpanView",
    span_id=(2, "bytes"),
    parent_id=(4, "bytes"),
    name=(5, "string"),
    kind=(6, "int32"),
    start=(7, "fixed64"),
    end=(8, "fixed64"),
    attributes=(9, _ATTRIBUTES),
    dropped_attributes=(10, "uint32"),
    events=(11, "bytes[]"),
    links=(13, "bytes[]"),
    status=(15, f"{_OTLP}.Status"),
    flags=(16, "fixed32"),
)
_Record = view(
    "StoredContentRecord",
    time=(1, "fixed64"),
    body=(5, "bytes"),
    attributes=(6, _ATTRIBUTES),
    span_id=(10, "bytes"),
    observed_time=(11, "fixed64"),
    event_name=(12, "string"),
)
view("StoredScope", scope=(1, "bytes"), spans=(2, "StoredSpanView[]"))
view("StoredResource", resource=(1, "bytes"), scopes=(2, "StoredScope[]"))
_Stored = view("StoredRequest", resources=(1, "StoredResource[]"), content=(1000, "ResourceItems[]"))
_Timed = tuple[int, bytes, Any]  # a content record's time, and the record serialized and parsed
_ATTRIBUTES_OF = attrgetter("attributes")
_KINDS = {number: name.removeprefix("SPAN_KIND_").lower() for name, number in trace_pb2.Span.SpanKind.items()}
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_STATUSES = {trace_pb2.Status.STATUS_CODE_OK: "ok", _ERROR: "error"}
_RECORDS_OWN = frozenset(
    (
        "event.name",
        "gen_ai.input.messages",
        "gen_ai.output.messages",
        "gen_ai.system_instructions",
        "gen_ai.tool.definitions",
    )
)
"""A content record's other attributes, such as the user, describe its span and fill the gaps in the span's."""


class _Attributes(Mapping[str, Any]):
    __slots__ = ("native",)

    def __init__(self, native_map: Any) -> None:
        self.native: Mapping[str, Any] = native_map

    def __getitem__(self, key: str) -> Any:
        value = self.native.get(key)  # indexing a protobuf map would add the key
        if value is None:
            raise KeyError(key)
        return value.string_value or read_value(value)

    def __contains__(self, key: object) -> bool:
        return key in self.native

    def __iter__(self) -> Iterator[str]:
        return iter(self.native)

    def __len__(self) -> int:
        return len(self.native)


class StoredSpan:
    """A `DetailedSpan` read from the store. Its attributes come in no particular order."""

    __slots__ = (
        "_records",
        "_resource",
        "_scope",
        "_view",
        "attributes",
        "end_unix_nano",
        "parent_id",
        "resource",
        "span_id",
        "start_unix_nano",
    )

    def __init__(self, span: Any, resource: Mapping[str, Any], raw_resource: bytes, raw_scope: bytes) -> None:
        self._view = span
        self._resource = raw_resource
        self._scope = raw_scope
        self._records: Sequence[Any] = ()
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
    def failed(self) -> bool:
        return bool(self._view.status.code == _ERROR)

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
            event_count=len(span.events) + len(self._records),
            link_count=len(span.links),
            dropped_attributes=span.dropped_attributes,
        )

    def events(self, prefix: str = "") -> Iterator[SpanEvent]:
        wanted = prefix.encode()
        for raw in self._view.events:
            if wanted in raw and (event := trace_pb2.Span.Event.FromString(raw)).name.startswith(prefix):
                yield SpanEvent(event.name, event.time_unix_nano, read_attributes(event.attributes))
        for record in self._records:
            attributes = _Attributes(record.attributes)
            if (name := record.event_name or str(attributes.get("event.name", ""))).startswith(prefix):
                body = read_value(AnyValue.FromString(record.body))
                fields = body if isinstance(body, dict) else {} if body is None else {"content": body}
                yield SpanEvent(name, record.time or record.observed_time, dict(sorted(attributes.items())) | fields)

    def links(self) -> Iterator[SpanLink]:
        for link in map(trace_pb2.Span.Link.FromString, self._view.links):
            yield SpanLink(link.trace_id.hex(), link.span_id.hex(), read_attributes(link.attributes))

    def attach(self, records: Sequence[Any]) -> None:
        self._records = records
        own = self._view.attributes
        known = _RECORDS_OWN.union(own)
        if added := {key: more[key] for more in map(_ATTRIBUTES_OF, records) for key in more if key not in known}:
            self.attributes = _Attributes(added | dict(own))

    def rank(self) -> tuple[int, bytes, bytes, bytes]:
        """Of two differing copies the later to end is kept, and then their bytes decide."""
        return self.end_unix_nano, self._view.SerializeToString(deterministic=True), self._resource, self._scope


def load_spans(data: bytes, resources: dict[bytes, Mapping[str, Any]] | None = None) -> LoadedSpans[StoredSpan]:
    """The spans in a trace's concatenated chunks, by span id, whatever the chunks' order or repetition.

    There are none while only content records have come. Calls that share `resources` decode each one once.
    """
    resources = {} if resources is None else resources
    stored = _Stored.FromString(data)
    spans: dict[str, StoredSpan] = {}
    others: list[Mapping[str, Any]] = []
    for group in stored.resources[:]:
        raw_resource = group.resource
        resource = resources.get(raw_resource)
        if resource is None:
            resource = resources[raw_resource] = _read_resource(raw_resource)
        for scope in group.scopes[:]:
            raw_scope = scope.scope
            for parsed in scope.spans[:]:
                span = StoredSpan(parsed, resource, raw_resource, raw_scope)
                if (known := spans.setdefault(span.span_id, span)) is not span:
                    replaced, spans[span.span_id] = sorted((known, span), key=StoredSpan.rank)
                    others += replaced.attributes, replaced.resource
    if content := stored.content:
        others += map(_read_resource, {group.resource for group in content})
        for span_id, records in _records_by_span(content).items():
            others += (_Attributes(record.attributes) for record in records)
            if span_id in spans:
                spans[span_id].attach(records)
    loaded = LoadedSpans(map(spans.__getitem__, sorted(spans)))
    loaded.other_attributes = others
    return loaded


def _read_resource(raw: bytes) -> Mapping[str, Any]:
    return _Attributes(_Resource.FromString(raw).attributes)


def _records_by_span(content: Any) -> dict[str, list[Any]]:
    """Each span's records, once each and in the order written.

    A coarse clock gives many the same time, so their place in their batch comes next. For the same reason
    two equal records in one batch are both kept, as when a user said "yes" twice.
    """
    batches: dict[bytes, list[list[_Timed]]] = {}
    for group in content:
        for scope in group.scopes:
            own: dict[bytes, list[_Timed]] = {}
            for raw in scope.items[:]:
                record = _Record.FromString(raw)
                own.setdefault(record.span_id, []).append((record.time or record.observed_time, raw, record))
            for span_id, batch in own.items():
                batches.setdefault(span_id, []).append(batch)
    return {span_id.hex(): _in_order(own) for span_id, own in batches.items()}


def _in_order(batches: list[list[_Timed]]) -> list[Any]:
    if len(batches) == 1:
        return [record for _, _, record in sorted(batches[0], key=itemgetter(0))]
    places: dict[tuple[bytes, int], tuple[int, ...]] = {}
    for batch in batches:
        seen: Counter[bytes] = Counter()
        for position, (time, raw, _) in enumerate(batch):
            key, place = (raw, seen[raw]), (time, batch[0][0], batch[-1][0], -len(batch), position)
            places[key] = min(place, places.get(key, place))
            seen[raw] += 1
    parsed = {raw: record for batch in batches for _, raw, record in batch}
    return [parsed[raw] for raw, _ in sorted(places, key=lambda key: (places[key], key))]
