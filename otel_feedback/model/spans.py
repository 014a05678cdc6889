"""Spans as they are stored (opaque, by trace) and as they are read."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec


class TraceChunk(msgspec.Struct, gc=False):
    """The spans of one trace that came in one request, with the few keys that make them findable."""

    trace_id: str
    data: bytes  # a serialized ExportTraceServiceRequest; concatenating several gives another
    span_count: int
    start_unix_nano: int  # of its earliest span
    message_ids: tuple[str, ...] = ()
    thread_ids: tuple[str, ...] = ()
    packed: bytes = b""  # `data` as the store keeps it, once `Store.pack` has set it


class Span(Protocol):
    """What rehydration reads of a span, stored or live."""

    @property
    def span_id(self) -> str: ...
    @property
    def parent_id(self) -> str | None: ...
    @property
    def has_remote_parent(self) -> bool: ...
    @property
    def name(self) -> str: ...
    @property
    def start_unix_nano(self) -> int: ...
    @property
    def end_unix_nano(self) -> int: ...
    @property
    def failed(self) -> bool: ...
    @property
    def attributes(self) -> Mapping[str, Any]: ...
    @property
    def resource(self) -> Mapping[str, Any]: ...


SpanT = TypeVar("SpanT", bound=Span, covariant=True)
_Loaded = TypeVar("_Loaded", bound=Span)


class LoadedSpans(list[_Loaded]):
    """A stored trace's spans, and the other attributes stored with them, which may name people too."""

    other_attributes: list[Mapping[str, Any]]  # of content records, and of spans that a later copy replaced


class SpanEvent(NamedTuple):
    name: str
    time_unix_nano: int
    attributes: dict[str, Any]


class SpanLink(NamedTuple):
    trace_id: str
    span_id: str
    attributes: dict[str, Any]


class SpanDetails(NamedTuple):
    kind: str  # internal, server, client, producer, consumer or unspecified
    status: str  # unset, ok or error
    status_message: str
    scope_name: str
    scope_version: str
    event_count: int
    link_count: int
    dropped_attributes: int  # by the sender, at its limit


class DetailedSpan(Span, Protocol):
    def details(self) -> SpanDetails: ...
    def events(self, prefix: str = "") -> Iterator[SpanEvent]:
        """Those whose names start so: its own, then its content records. Each is decoded when it is reached."""

    def links(self) -> Iterator[SpanLink]: ...
