"""Mastra Platform's publish protocol. It has no published way to replace or delete."""

from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal

import httpx
import msgspec

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.rehydrate import Trace
from otel_feedback.context.span_view import describe_spans
from otel_feedback.errors import InvalidInput
from otel_feedback.exporters.destinations.base import (
    MASTRAS_CONTEXT,
    SPANS,
    Digest,
    Exporter,
    ExporterConfig,
    Item,
    Mapped,
    Memo,
    Reply,
    Token,
    bearer,
    json_list,
    without_unset,
)
from otel_feedback.model.entry import Entry
from otel_feedback.model.record import FIELDS, as_text
from otel_feedback.model.times import iso
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.http_sender import HttpSender, failure
from otel_feedback.otlp.sender import Outcome
from otel_feedback.otlp.spans import load_spans
from otel_feedback.retry import parse_retry_after
from otel_feedback.service.core import Core

_ENDPOINTS = {"us": "https://observability.mastra.ai", "eu": "https://observability.eu.mastra.ai"}
_HEADERS = {"content-type": "application/json", "x-mastra-observability-capabilities": "quota-pause-v1"}
_QUOTA_PAUSE_S = 300.0
_PREVIEW_CHARS = 100
_SPANS_PATH = "/spans/publish"

_OWN = ("feedback_id", "trace_id", "span_id", "feedback_type", "value", "comment", "feedback_user_id", "source_id")
_OWN_KEYS = [FIELDS[name].json_name for name in _OWN]
_CONTEXT = ("trace_id", "span_id", *MASTRAS_CONTEXT)
_CONTEXT_KEYS = ["source" if name == "execution_source" else FIELDS[name].json_name for name in _CONTEXT]
_own, _context = attrgetter(*_OWN), attrgetter(*_CONTEXT)

_SPAN_KEYS = (
    *("traceId", "spanId", "parentSpanId", "name", "spanType", "isEvent", "startedAt", "endedAt", "createdAt"),
    *("serviceName", "tags", "attributes", "input", "output"),
    *(key for key in _CONTEXT_KEYS if "entity" in key.lower() and not key.endswith("VersionId")),
)
_SPAN_METADATA_KEYS = [key for key in _CONTEXT_KEYS if key not in _SPAN_KEYS]
_SPAN_ALIASES = {
    "id": "spanId",
    "type": "spanType",
    "startTime": "startedAt",
    "endTime": "endedAt",
    "errorInfo": "error",
}
_encode = msgspec.json.Encoder().encode


class MastraConfig(ExporterConfig, kw_only=True):
    access_token: Token
    project_id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+\Z")] | None = None
    region: Literal["us", "eu"] | None = None
    endpoint: str | None = None
    rated_traces: bool = False

    is_for_people: ClassVar[bool] = True

    def destination(self) -> Destination:
        if self.endpoint is not None and self.region:
            raise InvalidInput("give region or endpoint, not both")
        endpoint = _ENDPOINTS[self.region or "us"] if self.endpoint is None else self.endpoint
        return self._destination(endpoint, headers=bearer(self.access_token))

    def open(self, core: Core, digest: Digest) -> Exporter:
        return MastraExporter(self, core.conventions)


class MastraExporter(Exporter):
    sender: HttpSender

    def __init__(self, config: MastraConfig, conventions: Conventions) -> None:
        self.sender, self._conventions, self._over_quota = HttpSender(config.destination()), conventions, False
        base = self.sender.destination.base_url
        project = f"/projects/{config.project_id}" if config.project_id else ""
        self._root = base.removesuffix(_SPANS_PATH) if base.endswith(_SPANS_PATH) else f"{base}{project}/ai"

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = entry.record()
        fields = {key: v for key, v in zip(_OWN_KEYS, _own(record), strict=True) if v is not None}
        fields["timestamp"] = iso(record.timestamp)
        if record.feedback_source:
            fields["feedbackSource"] = record.feedback_source
        if record.metadata is not None:
            fields["metadata"] = record.metadata
        if context := {key: v for key, v in zip(_CONTEXT_KEYS, _context(record), strict=True) if v is not None}:
            fields["correlationContext"] = context
        return Mapped([Item("feedback", "feedback", _encode(fields))])

    def spans(self, trace_id: str, data: bytes, sent: Collection[str]) -> Iterator[Item]:
        for span in describe_spans(trace_id, Trace(load_spans(data), self._conventions)):
            if span["spanId"] not in sent:
                yield Item(SPANS, SPANS, _encode(_span_item(span)), [span["spanId"]])

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        # While over quota, the protocol asks with an empty request whether data is welcome again.
        if self._over_quota and (probe := self._publish(SPANS, [])).status != "accepted":
            return probe
        return self._publish(lane, items)

    def _publish(self, signal: str, items: Sequence[Item]) -> Outcome:
        body = _encode({signal: json_list(items)})
        return self.sender.safe(self.sender.post(f"{self._root}/{signal}/publish", body, self._read, _HEADERS))

    def _read(self, response: httpx.Response, body: bytes) -> Outcome:
        disabled = response.headers.get("x-mastra-observability", "").strip().lower() == "disabled"
        self._over_quota = disabled or response.status_code == 402
        if self._over_quota:
            pause_s = parse_retry_after(response.headers.get("x-mastra-observability-retry-after")) or _QUOTA_PAUSE_S
            return Outcome("unauthorized", "the Platform's quota is used up", retry_after_s=pause_s)
        return Outcome("accepted") if response.is_success else failure(response, body)


def _span_item(span: dict[str, Any]) -> dict[str, Any]:
    fields = without_unset(
        {key: span[key] for key in _SPAN_KEYS} | {alias: span[key] for alias, key in _SPAN_ALIASES.items()}
    )
    return fields | {
        "isRootSpan": span["parentSpanId"] is None,
        "metadata": (span["metadata"] or {}) | without_unset({key: span[key] for key in _SPAN_METADATA_KEYS}),
        "endedAt": span["endedAt"],
        "error": span["error"],
        "updatedAt": None,
        "inputPreview": _preview(span["input"]),
        "outputPreview": _preview(span["output"]),
        "errorPreview": _preview(span["error"] and span["error"]["message"]),
    }


def _preview(content: Any) -> str:
    return (as_text(content) or "")[:_PREVIEW_CHARS]
