"""Webhooks, signed as Standard Webhooks specifies."""

import base64
import hmac
import time
from typing import Any

import httpx
import msgspec

from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.http_sender import JSON_HEADERS, HttpSender, failure
from otel_feedback.otlp.sender import Outcome


class WebhookSender(HttpSender):
    def __init__(self, destination: Destination, key: bytes) -> None:
        super().__init__(destination)
        self._key = key

    def post_event(self, event_id: str, body: bytes) -> Outcome:
        """One attempt; never raises. `event_id` is the same on every retry, and holds no dot and no user's text."""
        timestamp = int(time.time())
        headers = JSON_HEADERS | {
            "webhook-id": event_id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": sign(self._key, event_id, timestamp, body),
        }
        return self.safe(self.post(self.destination.bare_url, body, _read, headers))


def event_body(kind: str, timestamp: str, data: Any) -> bytes:
    """`timestamp` is the event's own time, in ISO 8601."""
    return msgspec.json.encode({"type": kind, "timestamp": timestamp, "data": data})


def sign(key: bytes, event_id: str, timestamp: int, body: bytes) -> str:
    signature = hmac.digest(key, f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signature).decode()}"


def _read(response: httpx.Response, body: bytes) -> Outcome:
    if response.is_success:
        return Outcome("accepted")
    outcome = failure(response, body)
    if response.status_code == 410:
        return outcome._replace(status="misdirected")
    if outcome.status != "refused":
        return outcome
    # No other failure is final: many receivers answer 400 to a signature that they cannot verify.
    return outcome._replace(status="deferred" if response.status_code in (400, 409, 422) else "retryable")
