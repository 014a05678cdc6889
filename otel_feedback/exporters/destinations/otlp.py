"""Any OTLP receiver: the enriched log record, its changes and deletions, and rated traces."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar

import msgspec

from otel_feedback.exporters.destinations.base import (
    SPANS,
    Digest,
    Exporter,
    ExporterConfig,
    Item,
    Mapped,
    Memo,
    Reply,
    each_refused,
    encode_sorted,
    without_unset,
)
from otel_feedback.model.entry import Entry
from otel_feedback.model.record import FIELDS_BY_JSON_NAME
from otel_feedback.otlp import wire
from otel_feedback.otlp.destination import Compression, Destination, Protocol
from otel_feedback.otlp.encode import encode_logs, log_attributes
from otel_feedback.otlp.transports import open_sender
from otel_feedback.otlp.views import ExportRequest, ResourceItems, ScopeItems, StoredChunk, view
from otel_feedback.service.core import Core

_CONTENT, _FEEDBACK = "content", "logs"  # lanes
_SpanId = view("SpanId", span_id=(2, "bytes"))
_GROUP_BYTES = 256 * 1024

# The first release digested an entry's own JSON, which had these keys in this order.
_FORMER_KEYS = (
    *("feedbackId", "timestamp", "feedbackType", "value", "traceId", "spanId", "feedbackSource", "source", "comment"),
    *("feedbackUserId", "sourceId", "reviewStatus", "metadata", "scope", "tags"),
    *(of + part for of in ("entity", "parentEntity", "rootEntity") for part in ("Type", "Id", "Name", "VersionId")),
    *("userId", "organizationId", "resourceId", "runId", "sessionId", "threadId", "requestId", "environment"),
    *("serviceName", "executionSource", "experimentId", "linkStatus", "messageId", "model", "updatedAt"),
)
_FORMER_DEFAULTS = {
    "action": "create",
    "provided": False,
    "link": "linked",
    "imported": False,
    "partial": False,
    "feedbackSource": "",
    "source": "",
    "reviewStatus": "needs-review",
    "linkStatus": "none",
}


class OtlpHttpConfig(ExporterConfig, kw_only=True):
    endpoint: str
    headers: dict[str, str | int] = msgspec.field(default_factory=dict)
    compression: Compression = "gzip"
    cert_file: str | None = None
    key_file: str | None = None
    rated_traces: bool = False

    protocol: ClassVar[Protocol] = "http"

    def destination(self) -> Destination:
        tls = {"cert_file": self.cert_file, "key_file": self.key_file}
        return self._destination(
            self.endpoint, protocol=self.protocol, headers=self.headers, compression=self.compression, **tls
        )

    def open(self, core: Core, digest: Digest) -> Exporter:
        return OtlpExporter(self, digest)


class OtlpGrpcConfig(OtlpHttpConfig):
    protocol: ClassVar[Protocol] = "grpc"


class OtlpExporter(Exporter):
    def __init__(self, config: OtlpHttpConfig, digest: Digest) -> None:
        self.sender, self._digest = open_sender(config.destination()), digest

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        return Mapped([_log(entry)])

    def retract(self, deletion: Entry, memo: Memo) -> Mapped:
        return Mapped([_log(deletion)])

    def former_body(self, item: Item) -> bytes:
        return _former_json(item.ref)

    def spans(self, trace_id: str, data: bytes, sent: Collection[str]) -> Iterator[Item]:
        yield from span_requests(data, sent)
        # A content record has no id of its own.
        yield from _requests(
            _CONTENT, StoredChunk.FromString(data).content, lambda log: f"log {self._digest(log):x}", sent
        )

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        if lane == _FEEDBACK:
            return each_refused(self.sender.send("logs", encode_logs(item.ref for item in items)), items)
        return self.sender.send("traces" if lane == SPANS else "logs", joined(items))


def span_requests(data: bytes, sent: Collection[str]) -> Iterator[Item]:
    """The spans of a stored trace, without its content records."""
    resources = StoredChunk.FromString(data).resources
    return _requests(SPANS, resources, lambda span: _SpanId.FromString(span).span_id.hex(), sent)


def joined(requests: Sequence[Item]) -> bytes:
    return b"".join(item.body for item in requests)


def _requests(lane: str, resources: Any, id_of: Callable[[bytes], str], sent: Collection[str]) -> Iterator[Item]:
    """Each item is a whole export request, with the spans or log records byte for byte as they came."""
    seen = set(sent)
    for resource in resources:
        for scope in resource.scopes:
            group, size = {}, 0
            for member in scope.items:
                if (member_id := id_of(member)) not in seen:
                    seen.add(member_id)
                    group[member_id], size = member, size + len(member)
                if size >= _GROUP_BYTES:
                    yield _request(lane, resource, scope, group)
                    group, size = {}, 0
            if group:
                yield _request(lane, resource, scope, group)


def _request(lane: str, resource: Any, scope: Any, members: dict[str, bytes]) -> Item:
    scoped = ScopeItems(scope=scope.scope, items=members.values(), schema_url=scope.schema_url)
    group = ResourceItems(resource=resource.resource, scopes=[scoped], schema_url=resource.schema_url)
    return Item(SPANS, lane, ExportRequest(resources=[group]).SerializeToString(), list(members))


def _log(entry: Entry) -> Item:
    # The body only measures the record and shows when it changes: records are encoded together, by resource.
    seen = None
    if sent := entry.sent:
        attributes = log_attributes(entry, sent)
        attributes.get(wire.DERIVED, []).sort()
        seen = sent.timestamp, entry.relay, entry.dashed_trace_id, attributes
    return Item("log", _FEEDBACK, encode_sorted((entry.id, entry.version, seen)), entry)


def _former_json(entry: Entry) -> bytes:
    sent, review, derived = entry.sent, entry.review, entry.derived
    record = sent and _former(**{key: getattr(sent, FIELDS_BY_JSON_NAME[key].name) for key in _FORMER_KEYS})
    context = derived and _former(
        context=derived.context, version=derived.version or None, link=derived.link,
        imported=derived.imported, partial=derived.partial,
    )  # fmt: skip
    whole = _former(
        id=entry.id, version=entry.version, action=entry.action, sent=record, provided=entry.provided,
        relay=entry.relay, review=review and (review.version, review.status), derived=context,
    )  # fmt: skip
    return msgspec.json.encode(whole)


def _former(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in without_unset(fields).items() if value != _FORMER_DEFAULTS.get(key)}
