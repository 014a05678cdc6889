"""Span attributes as ids and names. Ingest and rehydration must read them alike, or a lookup would miss."""

from typing import Any

import msgspec

from otel_feedback.model.limits import MAX_ID_CHARS

MESSAGE_ID = "feedback.message.id"
RESPONSE_ID = "gen_ai.response.id"
MESSAGE_KEYS = (MESSAGE_ID, RESPONSE_ID)

_PLACEHOLDERS = ("[Scrubbed due to", "__REDACTED__")  # Logfire's and OpenInference's
_QUOTED_KEYS = (
    *("langfuse.trace.metadata.", "langfuse.observation.metadata.", "mlflow."),
    *("feedback.", "user.id", "session.id", "gen_ai.conversation.id"),  # MLflow quotes the application's too
)


def attribute_text(key: str, value: Any) -> str | None:
    """The id or name that an attribute holds. One that is too long is dropped: cut, it would be another."""
    if not isinstance(value, str):
        return str(value) if type(value) in (int, float) and abs(value) < 1e100 else None
    if value.startswith('"'):
        value = unquoted(key, value)
    if not 0 < len(value) <= MAX_ID_CHARS or value.isspace() or value.startswith(_PLACEHOLDERS):
        return None
    # A live span's text may hold a lone surrogate, which no record can.
    return str(value if value.isascii() else value.encode(errors="replace").decode())


def unquoted(key: str, value: Any) -> Any:
    """The value as the application set it, where a library writes each one as JSON."""
    return parse_json(value) if key.startswith(_QUOTED_KEYS) else value


def parse_json(value: Any) -> Any:
    """What JSON text stands for. Anything else, broken JSON included, is returned as it is."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return value
