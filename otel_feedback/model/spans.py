"""Spans as they are stored (opaque, by trace) and as they are read."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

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
    def attributes(self) -> Mapping[str, Any]: ...
    @property
    def resource(self) -> Mapping[str, Any]: ...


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
    events: list[SpanEvent]
    links: list[SpanLink]


class DetailedSpan(Span, Protocol):
    def details(self) -> SpanDetails: ...
