"""Any OTLP receiver: the enriched log record, its changes and deletions, and the spans of rated traces."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec

from otel_feedback.exporters.config import OtlpConfig
from otel_feedback.exporters.destinations.base import SPANS, Exporter, Item, Mapped, Memo, Reply
from otel_feedback.model.entry import Entry
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.otlp.transports import open_sender
from otel_feedback.otlp.views import ExportRequest, ResourceItems, ScopeItems, view

_SpanId = view("SpanId", span_id=(2, "bytes"))
_GROUP_BYTES = 256 * 1024
_encode = msgspec.json.Encoder().encode


class OtlpExporter(Exporter):
    def __init__(self, config: OtlpConfig) -> None:
        self.sender = open_sender(config.destination())

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        return Mapped([_log(entry)])

    def retract(self, deletion: Entry) -> list[Item]:
        return [_log(deletion)]

    def spans(self, trace_id: str, data: bytes, sent: Collection[str]) -> Iterator[Item]:
        """Each item is a whole export request, with the spans byte for byte as they came."""
        seen = set(sent)
        for resource in ExportRequest.FromString(data).resources:
            for scope in resource.scopes:
                group, size = {}, 0
                for span in scope.items:
                    if (span_id := _SpanId.FromString(span).span_id.hex()) not in seen:
                        seen.add(span_id)
                        group[span_id], size = span, size + len(span)
                    if size >= _GROUP_BYTES:
                        yield _span_group(resource, scope, group)
                        group, size = {}, 0
                if group:
                    yield _span_group(resource, scope, group)

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        if lane == SPANS:
            return self.sender.send("traces", b"".join(item.body for item in items))
        outcome = self.sender.send("logs", encode_logs(item.ref for item in items))
        if outcome.status == "partial" and outcome.rejected >= len(items):
            return [outcome._replace(status="refused")] * len(items)
        return outcome


def _log(entry: Entry) -> Item:
    # The body only measures the record and shows when it changes: records are encoded together, by resource.
    return Item("log", "logs", _encode(entry), entry)


def _span_group(resource: Any, scope: Any, spans: dict[str, bytes]) -> Item:
    members = ScopeItems(scope=scope.scope, items=spans.values(), schema_url=scope.schema_url)
    group = ResourceItems(resource=resource.resource, scopes=[members], schema_url=resource.schema_url)
    return Item(SPANS, SPANS, ExportRequest(resources=[group]).SerializeToString(), list(spans))
