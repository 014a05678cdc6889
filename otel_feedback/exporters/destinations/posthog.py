"""PostHog's capture API: v1, which answers for each event, or the older `/batch/`.

PostHog merges rows whose uuid, event name, distinct id and day agree, so all four are fixed for each version.
"""

import hashlib
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from operator import attrgetter
from typing import Any, ClassVar, Literal, NamedTuple

import httpx
import msgspec

from otel_feedback.exporters.destinations.base import (
    MASTRAS_CONTEXT,
    Digest,
    Exporter,
    ExporterConfig,
    IdentityChanged,
    Item,
    Mapped,
    Memo,
    NeedsLink,
    Reply,
    Token,
    bearer,
    json_list,
)
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.entry import UNDATED, Entry
from otel_feedback.model.record import Feedback, as_text
from otel_feedback.model.times import NS_PER_MS, iso, iso_ms, to_ms
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.http_sender import JSON_HEADERS, HttpSender, failure
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import parse_retry_after
from otel_feedback.service.core import Core

_AI, _ANALYTICS = "ai", "analytics"
_FEEDBACK, _METRIC, _RETRACTION = "$ai_feedback", "$ai_metric", "feedback_retracted"

_MAX_DISTINCT_ID_BYTES = 200
_NO_METRIC, _SPENT = -1, -2  # no version has been a metric yet; none may be again
_CONTEXT = (*MASTRAS_CONTEXT, "message_id", "model")
_FIELDS = ("feedback_id", "feedback_type", "span_id", "source_id", "feedback_user_id", *_CONTEXT)
_fields = attrgetter(*_FIELDS)
_COMMON = {"$lib": "otel-feedback", "$geoip_disable": True}  # the sender's address is this server's
_LIFTED_KEYS = frozenset(("userId", "sessionId", "distinct_id", "token", "api_key"))
_encode = msgspec.json.Encoder().encode
_RATE_LIMIT_PAUSE_S = 5.0
_ACCEPTED = Outcome("accepted")


class PostHogConfig(ExporterConfig, kw_only=True):
    api_key: Token
    host: str
    api: Literal["v1", "batch"] = "v1"

    address_setting: ClassVar[str] = "host"
    is_for_people: ClassVar[bool] = True

    def destination(self) -> Destination:
        return self._destination(self.host, headers=bearer(self.api_key), compression="gzip")

    def open(self, core: Core, digest: Digest) -> Exporter:
        return PostHogExporter(self, digest)


class _Result(msgspec.Struct, gc=False):
    result: str
    details: Any = None


class _Results(msgspec.Struct):
    results: dict[str, _Result]


class _LegacyReply(msgspec.Struct):
    status: int | str
    quota_limited: list[str] | None = None


class PostHogExporter(Exporter):
    sender: HttpSender

    def __init__(self, config: PostHogConfig, digest: Digest) -> None:
        self.sender, self._api_key = HttpSender(config.destination()), config.api_key.strip()
        self._legacy = config.api == "batch"
        self._events = _Events(config.tenant, Omission(config.omit), digest, self._legacy)
        self._agent = f"otel-feedback/{version('otel-feedback')}"
        self._last_batch: list[str] = []
        self._request_id, self._attempt = "", 0

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        return self._events.of(entry, memo, replayed)

    def retract(self, deletion: Entry, memo: Memo) -> Mapped:
        return Mapped([self._events.retraction(deletion)])

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        reply = self._send_legacy(items) if self._legacy else self._send_v1(lane, items)
        if isinstance(reply, Outcome):
            return self.sender.safe(reply)
        return [outcome if outcome is _ACCEPTED else self.sender.safe(outcome) for outcome in reply]

    def _send_v1(self, lane: str, items: Sequence[Item]) -> Reply:
        uuids, now = [item.ref for item in items], iso(datetime.now(UTC))
        if uuids != self._last_batch:
            self._last_batch, self._request_id, self._attempt = uuids, str(uuid.uuid4()), 0
        self._attempt += 1
        headers = JSON_HEADERS | {
            "user-agent": self._agent,
            "posthog-sdk-info": self._agent,
            "posthog-request-id": self._request_id,
            "posthog-attempt": str(self._attempt),
            "posthog-request-timestamp": now,
        }
        body = msgspec.json.encode({"created_at": now, "batch": json_list(items)})
        url = f"{self.sender.destination.base_url}/i/v1/{lane}/events"
        return self.sender.post(url, body, partial(_read_v1, uuids), headers)

    def _send_legacy(self, items: Sequence[Item]) -> Outcome:
        body = msgspec.json.encode({"api_key": self._api_key, "batch": json_list(items)})
        return self.sender.post(f"{self.sender.destination.base_url}/batch/", body, _read_legacy, JSON_HEADERS)


def _read_v1(uuids: list[str], response: httpx.Response, body: bytes) -> Reply:
    if response.status_code == 404:
        return Outcome("misdirected", "HTTP 404: an older self-hosted PostHog needs `api: batch`")
    if not response.is_success:
        return failure(response, body)
    try:
        results = msgspec.json.decode(body, type=_Results).results
    except (ValueError, RecursionError):
        return _not_posthog(response)
    retry_after_s = parse_retry_after(response.headers.get("retry-after"))
    return [_outcome(results.get(uuid), retry_after_s) for uuid in uuids]


def _outcome(answer: _Result | None, retry_after_s: float | None) -> Outcome:
    if answer is None:
        return Outcome("retryable", "the reply has no result for an event")
    if answer.result in ("ok", "warning"):
        return _ACCEPTED
    reason = f"{answer.result}: {answer.details or 'no reason given'}"
    if answer.result != "drop":
        return Outcome("retryable", reason, retry_after_s=retry_after_s)
    if "rate_limit" in reason:
        return Outcome("retryable", reason, retry_after_s=retry_after_s or _RATE_LIMIT_PAUSE_S, code="429")
    is_quota = "quota" in reason or "billing" in reason
    return Outcome("unauthorized" if is_quota else "refused", reason, retry_after_s=retry_after_s)


def _read_legacy(response: httpx.Response, body: bytes) -> Outcome:
    if not response.is_success:
        return failure(response, body)
    try:
        limited = msgspec.json.decode(body, type=_LegacyReply).quota_limited
    except (ValueError, RecursionError):
        return _not_posthog(response)
    return Outcome("unauthorized", f"over quota: {', '.join(limited)}") if limited else _ACCEPTED


def _not_posthog(response: httpx.Response) -> Outcome:
    return Outcome("misdirected", f"HTTP {response.status_code}, but not a reply of PostHog's capture API")


class _Frozen(NamedTuple):
    """The memo: what the first attempt at a version fixed. The distinct id is kept as a digest: it names a person."""

    version: int
    timestamp_ms: int
    distinct_id: int
    metric_version: int  # the only version of this id that may be a metric


class _Events:
    def __init__(self, tenant: str, omission: Omission, digest: Digest, legacy: bool) -> None:
        self._tenant, self._digest, self._legacy = tenant, digest, legacy
        self._names_people = "feedback_user_id" not in omission.fields  # the traced user is mostly the author

    def of(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = entry.record()
        if record.trace_id is None and record.link_status != "none":
            raise NeedsLink
        people = self._people(record)
        choices = [*people, *_usable(record.trace_id), self._uuid(entry.id)]
        counts = entry.action == "create" and not isinstance(record.value, str)
        before = _Frozen(**memo) if memo else None
        distinct_id, timestamp_ms = choices[0], to_ms(record.timestamp)
        if before and before.version == entry.version:
            same = [choice for choice in choices if self._digest(choice.encode()) == before.distinct_id]
            if not same and not replayed:
                raise IdentityChanged
            distinct_id, timestamp_ms = (same or choices)[0], before.timestamp_ms
            counts = counts and bool(same)
        metric_version = before.metric_version if before else _NO_METRIC
        if counts and metric_version == _NO_METRIC:
            metric_version = entry.version
        elif metric_version == entry.version and not counts:
            metric_version = _SPENT

        shared, time, is_person = _properties(entry, record), iso_ms(timestamp_ms), distinct_id in people
        text = {"$ai_feedback_text": record.comment or as_text(record.value)}
        items = [self._item(entry, _FEEDBACK, distinct_id, time, is_person, shared | text)]
        if counts and metric_version == entry.version:
            metric = {"$ai_metric_name": record.feedback_type, "$ai_metric_value": record.value}
            items.append(self._item(entry, _METRIC, distinct_id, time, is_person, shared | metric))
        frozen = _Frozen(entry.version, timestamp_ms, self._digest(distinct_id.encode()), metric_version)
        return Mapped(items, frozen._asdict())

    def retraction(self, deletion: Entry) -> Item:
        """It names no person and no trace: nothing of either is kept after a deletion."""
        time = iso_ms(deletion.version // NS_PER_MS)
        properties = {"feedback_id": deletion.id, **_standing(deletion), **_COMMON}
        return self._item(deletion, _RETRACTION, self._uuid(deletion.id), time, False, properties)

    def _people(self, record: Feedback) -> list[str]:
        known = record.feedback_user_id, as_text((record.metadata or {}).get("userId")), record.user_id
        return _usable(*known) if self._names_people else []

    def _item(
        self, entry: Entry, name: str, distinct_id: str, time: str, is_person: bool, properties: dict[str, Any]
    ) -> Item:
        uuid = self._uuid(entry.id, entry.version, name)
        event = {"event": name, "uuid": uuid, "distinct_id": distinct_id, "timestamp": time, "properties": properties}
        if self._legacy:
            properties["$ignore_sent_at"] = True
            if not is_person:
                properties["$process_person_profile"] = False
        else:
            event["options"] = {"disable_skew_correction": True} | (
                {} if is_person else {"process_person_profile": False}
            )
        lane = _ANALYTICS if name == _RETRACTION or self._legacy else _AI
        return Item(name, lane, _encode(event), uuid, once=name == _METRIC)

    def _uuid(self, *parts: object) -> str:
        """Version 8, the one for a scheme of one's own."""
        h = hashlib.sha256(_encode((self._tenant, *parts))).hexdigest()
        return f"{h[:8]}-{h[8:12]}-8{h[12:15]}-8{h[15:18]}-{h[18:30]}"


def _usable(*ids: str | None) -> list[str]:
    return [text for text in ids if text and text.strip() and len(text.encode()) <= _MAX_DISTINCT_ID_BYTES]


def _properties(entry: Entry, record: Feedback) -> dict[str, Any]:
    metadata = record.metadata or {}
    # A `$` key is an instruction to PostHog, such as `$set`, and metadata can come from a browser.
    properties = {key: v for key, v in metadata.items() if key not in _LIFTED_KEYS and not key.startswith("$")}
    properties |= {name: v for name, v in zip(_FIELDS, _fields(record), strict=True) if v is not None}
    properties |= {"feedback_value": record.value, **_standing(entry), **_COMMON}
    for name, value in (
        ("feedback_source", record.feedback_source),
        ("feedback_label", record.label),
        ("$ai_trace_id", entry.dashed_trace_id or record.trace_id),
        ("$ai_session_id", record.session_id or as_text(metadata.get("sessionId"))),
        ("$groups", isinstance(metadata.get("$groups"), dict) and metadata["$groups"]),
    ):
        if value:
            properties[name] = value
    return properties


def _standing(entry: Entry) -> dict[str, str]:
    """`feedback_rank` sorts as text the way that writes outrank each other, so a query can find the current one."""
    if entry.action == "create":
        rank = "a" if entry.version == UNDATED else f"b{2**63 - entry.version:019d}"
    else:
        rank = f"c{entry.version:019d}{'d' if entry.action == 'delete' else ''}"
    return {"feedback_action": entry.action, "feedback_rank": rank}
