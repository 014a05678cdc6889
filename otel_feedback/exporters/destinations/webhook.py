"""Any HTTP receiver: one signed event for each change."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from otel_feedback.exporters.destinations.base import (
    Digest,
    Exporter,
    ExporterConfig,
    Item,
    Mapped,
    Memo,
    Reply,
    encode_sorted,
    without_unset,
)
from otel_feedback.model.entry import Entry
from otel_feedback.model.record import to_json_object
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.otlp.destination import Destination
from otel_feedback.service.core import Core
from otel_feedback.service.notify.config import TIMEOUT_S, SignedHook
from otel_feedback.service.notify.webhook import WebhookSender, event_body


class WebhookConfig(ExporterConfig, kw_only=True):
    url: str
    secret: str
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = TIMEOUT_S

    def hook(self) -> SignedHook:
        return SignedHook(self.url, self.secret)

    def destination(self) -> Destination:
        return self.hook().destination(self.timeout_s, ca_file=self.ca_file)

    def open(self, core: Core, digest: Digest) -> Exporter:
        return WebhookExporter(self, digest)


class WebhookExporter(Exporter):
    max_request_items = 1
    sender: WebhookSender

    def __init__(self, config: WebhookConfig, digest: Digest) -> None:
        self.sender = WebhookSender(config.destination(), config.hook().key())
        self._tenant, self._digest = config.tenant, digest

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = to_json_object(entry.record())
        return self._event(entry, "feedback.changed", record["updatedAt"], record)

    def retract(self, deletion: Entry, memo: Memo) -> Mapped:
        timestamp = iso_ms(deletion.version // NS_PER_MS)
        return self._event(deletion, "feedback.deleted", timestamp, {"feedbackId": deletion.id})

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        [item] = items
        return self.sender.post_event(f"msg_{self._digest(item.body):016x}", event_body(*item.ref))

    def _event(self, entry: Entry, kind: str, timestamp: str, data: dict[str, Any]) -> Mapped:
        # Without the unset fields, so that a field which the record gains makes no new event of an old one.
        identity = encode_sorted((self._tenant, entry.version, kind, without_unset(data)))
        return Mapped([Item("event", "events", identity, (kind, timestamp, data))])
