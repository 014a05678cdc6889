"""Trace and span ids in their one spelling, and the derived id of a vote."""

import hashlib
import os
import re

import msgspec

from otel_feedback.errors import InvalidInput

_VOTE_NAMESPACE = bytes.fromhex("6f74656c 2d66 5565 a462 61636b766f74")
_TRACE_ID = re.compile(r"(?:0x)?([0-9a-f]{32})|([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.I | re.A)
_OTHER_TRACE_ID = re.compile(r"tr-([0-9a-f]{32})|(?:0x)?([0-9a-f]{16})", re.I | re.A)  # MLflow's, and 64 bits
_NUMBERED = re.compile(r"\D*\d{1,6}", re.A)
_SPAN_ID = re.compile(r"(?:0x)?([0-9a-f]{16})", re.I | re.A)


def normal_trace_id(text: str) -> str:
    """32 digits of lower-case hex for any spelling of a hex id; other ids stay as they are."""
    if other := _OTHER_TRACE_ID.fullmatch(text):
        return (other[1] or other[2]).lower().zfill(32)
    return plain_trace_id(text)


def plain_trace_id(text: str) -> str:
    """Only case, `0x` and dashes are taken out. Derived ids hold this spelling, so it never changes."""
    match = _TRACE_ID.fullmatch(text)
    return (match[1] or match[2].replace("-", "")).lower() if match else text


def trace_id_spellings(normal_id: str) -> list[str]:
    """The plain spellings that have this normal one."""
    return [normal_id, f"tr-{normal_id}", *([normal_id[16:]] if normal_id.startswith("0" * 16) else [])]


def dashed(text: object) -> str | None:
    """The trace id if it is written as a UUID. PostHog compares ids as text, so it needs that spelling."""
    return text if isinstance(text, str) and "-" in text and _TRACE_ID.fullmatch(text) else None


def normal_span_id(text: str) -> str:
    match = _SPAN_ID.fullmatch(text)
    return match[1].lower() if match else text


def id_bytes(normal_id: str, size: int) -> bytes | None:
    """The id as OTLP carries it, or None if it is not `size` bytes of hex."""
    try:
        raw = bytes.fromhex(normal_id)
    except ValueError:
        return None
    return raw if len(raw) == size and raw.hex() == normal_id else None


def may_repeat(message_id: str) -> bool:
    """Whether it could be a number within one conversation. Random ids are longer, and mix letters and digits."""
    return len(message_id) < 16 or bool(_NUMBERED.fullmatch(message_id))


def vote_id(
    feedback_type: str,
    author: str,
    *,
    message_id: str | None = None,
    trace_id: str | None = None,
    span_id: str | None = None,
) -> str:
    """The id of one author's vote of one type on the answer with this message id, or else this trace and span."""
    if message_id:
        return _vote_id(feedback_type, author, "message", message_id)
    if not trace_id:
        raise InvalidInput("a vote needs a message id or a trace id", "messageId")
    span = [normal_span_id(span_id)] if span_id else []
    return _vote_id(feedback_type, author, "trace", plain_trace_id(trace_id), *span)


def own_vote_id(
    feedback_type: str,
    author: str,
    *,
    message_id: str | None = None,
    trace_id: str | None = None,
    span_id: str | None = None,
    thread_id: str | None = None,
) -> str:
    """As `vote_id`, but apart from votes in other conversations, whose messages may have the same ids."""
    trace_id = trace_id and normal_trace_id(trace_id)
    if message_id and trace_id:
        return _vote_id(feedback_type, author, "message", message_id, "trace", trace_id)
    if message_id and thread_id and may_repeat(message_id):
        return _vote_id(feedback_type, author, "message", message_id, "thread", thread_id)
    return vote_id(feedback_type, author, message_id=message_id, trace_id=trace_id, span_id=span_id)


def _vote_id(feedback_type: str, author: str, *answer: str) -> str:
    if not author:
        raise InvalidInput("a vote needs an author", "author")
    # A JSON array keeps the parts apart whatever they hold, and JSON.stringify writes the same bytes.
    name = msgspec.json.encode([feedback_type, author, *answer])
    return uuid_text(hashlib.sha1(_VOTE_NAMESPACE + name, usedforsecurity=False).digest(), 5)


def random_id() -> str:
    return uuid_text(os.urandom(16), 4)


def uuid_text(bits: bytes, version: int) -> str:
    """As `str(uuid.UUID(bytes=bits[:16], version=version))`, which would be a fifth of the cost of a vote."""
    text = bits.hex()
    return f"{text[:8]}-{text[8:12]}-{version}{text[13:16]}-{'89ab'[bits[8] >> 4 & 3]}{text[17:20]}-{text[20:32]}"
