"""The keywords of `add` and `vote` as a record, and the versions that order one process's writes."""

import os
import threading
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.keywords import ContextKeywords
from otel_feedback.model.keywords import Id as Id
from otel_feedback.model.limits import MAX_NESTING
from otel_feedback.model.record import CONTEXT_FIELDS, FACT_FIELDS, FIELDS, TEXT_FIELDS, Feedback
from otel_feedback.model.times import EPOCH
from otel_feedback.model.validation import normal_value
from otel_feedback.sdk.context import JSON_NAMES


class Target(TypedDict, total=False):
    """What is rated. Keywords outrank the same fields of `context`."""

    context: Mapping[str, Any] | None
    trace_id: Id | None
    span_id: Id | None
    message_id: Id | None
    thread_id: Id | None
    session_id: Id | None


class Fields(ContextKeywords, total=False):
    context: Mapping[str, Any] | None
    trace_id: Id | None
    span_id: Id | None
    source: str | None
    comment: str | None
    label: str | None
    source_id: Id | None
    timestamp: datetime | None
    metadata: dict[str, Any] | None
    scope: dict[str, Any] | None


_KEYWORDS = {name: FIELDS[name].json_name for name in (*Fields.__annotations__, *CONTEXT_FIELDS) if name in FIELDS} | {
    "source": "feedbackSource",
    "author": "feedbackUserId",
    "feedback_id": "feedbackId",
}
_CONTEXT_KEYS = JSON_NAMES | {json_name: json_name for json_name in JSON_NAMES.values()}
# A message's metadata may well use these names for something of the app's own.
_COMMON_NAMES = {FIELDS[name].json_name: FIELDS[name].type for name in FACT_FIELDS} | {"metadata": dict[str, str]}
_TEXTS = frozenset(FIELDS[name].json_name for name in TEXT_FIELDS)
_FREE_TEXT = frozenset(("value", "comment", "label", "tags", "metadata", "scope"))
_HEX_FORMATS = {"traceId": "032x", "spanId": "016x"}  # OpenTelemetry's span contexts hold ids as integers


def read_record(feedback_type: str, value: object, keywords: Mapping[str, Any]) -> Feedback:
    """A record whose fields have the right types. Its id is empty and its time EPOCH unless given."""
    given: dict[str, Any] = {
        "feedbackId": "",
        "timestamp": EPOCH,
        "feedbackType": feedback_type,
        "value": normal_value(value),
    }
    if (context := keywords.get("context")) is not None:
        given |= _read_context(context)
    for keyword, item in keywords.items():
        name = _KEYWORDS.get(keyword)
        if name is None:
            if keyword != "context":
                raise TypeError(f"unexpected keyword {keyword!r}; put your own data in metadata=")
        elif name == "metadata" and name in given and isinstance(item, dict):
            given[name] = given["metadata"] | item
        elif item is not None:
            given[name] = item
    for name in given.keys() & _FREE_TEXT:
        given[name] = _mended(given[name])
    try:
        return msgspec.convert(given, Feedback)
    except (msgspec.ValidationError, UnicodeEncodeError):
        return _convert_with_ids_as_text(given)


def _read_context(context: object) -> dict[str, Any]:
    if not isinstance(context, Mapping):
        raise InvalidInput("context must come from current_context() or message_metadata()", "context")
    # Other keys are passed over: a message's metadata also holds the app's own.
    fields = {_CONTEXT_KEYS[key]: item for key, item in context.items() if key in _CONTEXT_KEYS}
    for name in fields.keys() & _COMMON_NAMES.keys():
        try:
            msgspec.convert(fields[name], _COMMON_NAMES[name])
        except (msgspec.ValidationError, UnicodeEncodeError):
            del fields[name]
    return fields


def _mended(item: Any, depth: int = MAX_NESTING) -> Any:
    """With U+FFFD for half a character, which cutting text in JavaScript leaves of an emoji."""
    if isinstance(item, str):
        return item if item.isascii() else item.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if depth and isinstance(item, dict):
        return {_mended(key, 0): _mended(value, depth - 1) for key, value in item.items()}
    if depth and isinstance(item, list | tuple):
        return [_mended(value, depth - 1) for value in item]
    return item


def _convert_with_ids_as_text(given: dict[str, Any]) -> Feedback:
    for name in given.keys() & _TEXTS:
        if type(given[name]) is int:
            given[name] = format(given[name], _HEX_FORMATS.get(name, "d"))
        elif isinstance(given[name], UUID):
            given[name] = str(given[name])
    try:
        return msgspec.convert(given, Feedback)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InvalidInput(f"invalid feedback: {error}") from None


class _Versions:
    """Unix nanoseconds that strictly increase, also when the clock stands still or is set back."""

    def __init__(self) -> None:
        self._last = 0
        self._new_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()

    def next(self) -> int:
        with self._lock:
            version = self._last = max(time.time_ns(), self._last + 1)
        return version


next_version = _Versions().next
