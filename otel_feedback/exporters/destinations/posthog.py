"""PostHog's capture API: v1, which answers for each event, or the older `/batch/`."""

import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

import httpx
import msgspec

from otel_feedback.exporters.config import PostHogConfig
from otel_feedback.exporters.destinations.base import Exporter, Item, Mapped, Memo, Reply, json_list
from otel_feedback.exporters.destinations.posthog_events import Events
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.entry import Entry
from otel_feedback.model.times import iso
from otel_feedback.otlp.http_sender import HttpSender, failure
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import parse_retry_after

_JSON = {"content-type": "application/json"}
_ACCEPTED = Outcome("accepted")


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

    def __init__(self, config: PostHogConfig, digest: Callable[[bytes], int]) -> None:
        self.sender, self._api_key = HttpSender(config.destination()), config.api_key.strip()
        self._legacy = config.api == "batch"
        self._events = Events(config.tenant, Omission(config.omit), digest, self._legacy)
        self._agent = f"otel-feedback/{version('otel-feedback')}"
        self._last_batch: list[str] = []
        self._request_id, self._attempt = "", 0

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        return self._events.of(entry, memo, replayed)

    def retract(self, deletion: Entry) -> list[Item]:
        return [self._events.retraction(deletion)]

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
        headers = _JSON | {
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
        return self.sender.post(f"{self.sender.destination.base_url}/batch/", body, _read_legacy, _JSON)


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
