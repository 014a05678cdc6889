"""What a stored span holds beyond what rehydration reads."""

from typing import Any, NamedTuple, Protocol

from otel_feedback.model.spans import Span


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
