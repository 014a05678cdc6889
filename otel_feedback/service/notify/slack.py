"""Slack's incoming webhooks. Users' text goes only in plain-text objects, where it can neither mention nor link."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from otel_feedback.otlp.http_sender import JSON_HEADERS, HttpSender, failure
from otel_feedback.otlp.sender import Outcome

Block = dict[str, Any]
"""A message takes at most 50."""

DIVIDER: Block = {"type": "divider"}
_MAX_TEXT_CHARS = 3000
_LITERAL = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
_ERROR_WORD = re.compile(r"[a-z_]{1,64}")
_FAULTS_OF_THE_MESSAGE = re.compile(r"invalid_(payload|blocks\w*|attachments)|no_text|too_many_attachments")


class SlackSender(HttpSender):
    def post_message(self, summary: str, blocks: Sequence[Block]) -> Outcome:
        """One attempt; never raises. `summary` is plain text, for notifications."""
        message = {"text": escape(summary), "blocks": blocks, **_LITERAL}
        return self.safe(self.post(self.destination.bare_url, msgspec.json.encode(message), _read, JSON_HEADERS))


def escape(text: str, max_chars: int = _MAX_TEXT_CHARS) -> str:
    """The text without Slack's three control characters, cut to fit, and never empty."""
    escaped = html.escape(text.strip(), quote=False) or "…"
    return escaped if len(escaped) <= max_chars else re.sub(r"&[a-z]*\Z", "", escaped[: max_chars - 1]) + "…"


def header(text: str) -> Block:
    return {"type": "header", "text": _plain(text, 150)}


def section(text: str, max_chars: int = _MAX_TEXT_CHARS) -> Block:
    return {"type": "section", "text": _plain(text, max_chars)}


def small_print(text: str) -> Block:
    return {"type": "context", "elements": [_plain(text, 300)]}


def links(urls: Mapping[str, str | None]) -> list[Block]:
    """A line of links by their labels, which must be our own words. No block if no URL is set."""
    written = (
        f"<{html.escape(quote(url, safe=':/?#@!$&()*+,;=%'), quote=False)}|{escape(label)}>"
        for label, url in urls.items()
        if url
    )
    elements = [{"type": "mrkdwn", "text": link, "verbatim": True} for link in written if len(link) <= _MAX_TEXT_CHARS]
    return [{"type": "context", "elements": elements}] if elements else []


def _plain(text: str, max_chars: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": escape(text, max_chars), "emoji": False}


def _read(response: httpx.Response, body: bytes) -> Outcome:
    """Slack answers with one word, whatever content type it states."""
    said = body.decode(errors="replace").strip()
    if response.is_success:
        if said in ("ok", ""):
            return Outcome("accepted")
        return Outcome("misdirected", f"HTTP {response.status_code}, but not a reply of a Slack webhook")
    outcome = failure(response, b"")
    if _ERROR_WORD.fullmatch(said):
        outcome = outcome._replace(message=f"HTTP {response.status_code}: {said}")
    if response.is_server_error or response.status_code == 408:
        return outcome._replace(status="retryable")
    if outcome.status == "refused" and not _FAULTS_OF_THE_MESSAGE.fullmatch(said):
        return outcome._replace(status="misdirected")  # the hook or its channel is gone
    return outcome
