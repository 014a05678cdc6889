"""What every record must satisfy, whichever way it comes in."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model import limits
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.record import FIELDS, LIST_FIELDS, NUMBER_FIELDS, Feedback, Value
from otel_feedback.model.times import EPOCH, LATEST, from_ms, to_ms

_NUMBER = (int, float)
_ONLY_TEXT = frozenset((str,))
_LATEST_MS = to_ms(LATEST)


class TypeRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The values that a declared feedback type allows: a list, or a numeric range."""

    values: tuple[Value, ...] | None = None
    min: int | float | None = None
    max: int | float | None = None

    def __post_init__(self) -> None:
        if self.values is not None and (not self.values or self.min is not None or self.max is not None):
            raise InvalidInput("a type takes either a non-empty list of values, or min and max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InvalidInput("min is above max")

    def check(self, feedback_type: str, value: Value) -> None:
        if self.values is not None:
            if value not in self.values:
                raise InvalidInput(f"type {feedback_type!r} takes only {list(self.values)}", "value")
        elif self.min is not None or self.max is not None:
            low, high = self._range()
            if isinstance(value, str) or not low <= value <= high:
                raise InvalidInput(f"type {feedback_type!r} takes numbers from {low} to {high}", "value")

    def scale(self) -> tuple[float, float] | None:
        """The lowest and highest number allowed, if there are both."""
        numbers = [value for value in self.values or self._range() if not isinstance(value, str)]
        return (min(numbers), max(numbers)) if numbers and all(map(math.isfinite, numbers)) else None

    def _range(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max


def check_declared(record: Feedback, types: Mapping[str, TypeRule]) -> None:
    if rule := types.get(record.feedback_type):
        rule.check(record.feedback_type, record.value)


def normal_value(value: object) -> Value:
    """Booleans as thumbs, and whole numbers as integers, so that 5 and 5.0 are one value."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return 1 if value else -1
    if not isinstance(value, _NUMBER):
        raise InvalidInput(f"the value must be a number or text, not {type(value).__name__}", "value")
    if not abs(value) <= limits.MAX_MAGNITUDE:
        raise InvalidInput(f"the value must be a finite number within ±{limits.MAX_MAGNITUDE}", "value")
    number = float(value)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def check_id(text: str, field: str) -> str:
    if not text or text.isspace():
        raise InvalidInput(f"{field} must not be empty", field)
    if len(text) > limits.MAX_ID_CHARS:
        raise InvalidInput(f"{field} is longer than {limits.MAX_ID_CHARS} characters", field)
    return text


def timestamp_at(unix_ms: int) -> datetime:
    if not 0 <= unix_ms < _LATEST_MS:
        raise InvalidInput(f"timestamp must lie in the years {EPOCH.year} to {LATEST.year - 1}", "timestamp")
    return from_ms(unix_ms)


def _normal_timestamp(timestamp: datetime) -> datetime:
    if timestamp.tzinfo is None:
        raise InvalidInput("timestamp needs a time zone", "timestamp")
    if timestamp.tzinfo is EPOCH.tzinfo and not timestamp.microsecond % 1000 and EPOCH <= timestamp < LATEST:
        return timestamp
    return timestamp_at(to_ms(timestamp))


def _normal_target(field: str, normal_id: Callable[[str], str], zero: str, text: str) -> str:
    text = normal_id(check_id(text, field))
    if text == zero:
        raise InvalidInput(f"{field} is all zeros: no span was active when it was read", field)
    return text


def _normal_list(field: str, texts: list[str]) -> list[str]:
    if len(texts) > limits.MAX_TAGS:
        raise InvalidInput(f"more than {limits.MAX_TAGS} {field}", field)
    return texts


def _normal_amount(field: str, number: float) -> Value:
    if not 0 <= number <= limits.MAX_MAGNITUDE:
        raise InvalidInput(f"{field} must be a number from 0 to {limits.MAX_MAGNITUDE}", field)
    return normal_value(number)


def _normal_metadata(metadata: dict[str, Any]) -> Any:
    if len(metadata) > limits.MAX_METADATA_KEYS:
        raise InvalidInput(f"metadata has more than {limits.MAX_METADATA_KEYS} keys", "metadata")
    return _normal_json(metadata, "metadata", limits.MAX_NESTING)


NORMAL_FORMS: dict[str, Callable[[Any], Any]] = {
    "trace_id": partial(_normal_target, "traceId", normal_trace_id, "0" * 32),
    "span_id": partial(_normal_target, "spanId", normal_span_id, "0" * 16),
    "feedback_id": lambda text: check_id(text, "feedbackId"),
    "feedback_type": lambda text: check_id(text, "feedbackType"),
    "message_id": lambda text: check_id(text, "messageId"),
    "value": normal_value,
    "timestamp": _normal_timestamp,
    **{name: partial(_normal_list, FIELDS[name].json_name) for name in LIST_FIELDS},
    **{name: partial(_normal_amount, FIELDS[name].json_name) for name in NUMBER_FIELDS},
    "metadata": _normal_metadata,
    "scope": lambda scope: _normal_json(scope, "scope", limits.MAX_NESTING),
}
"""By field, what checks a value of the right type and gives its one spelling."""


def normalize(record: Feedback) -> int:
    """Check a record whose fields have the right types, and bring it to normal form. Returns its size in bytes."""
    for name, normal_form in NORMAL_FORMS.items():
        if (value := getattr(record, name)) is not None:
            setattr(record, name, normal_form(value))
    if record.label is not None and isinstance(record.value, str):
        raise InvalidInput("a label goes beside a number; text feedback is its own label", "label")
    try:
        size_bytes = len(msgspec.json.encode(record))
    except UnicodeEncodeError:
        raise InvalidInput("text holds a lone surrogate, which is not Unicode") from None
    check_size(size_bytes)
    return size_bytes


def check_size(size_bytes: int, limit_bytes: int = limits.MAX_RECORD_BYTES) -> None:
    if size_bytes > limit_bytes:
        raise InvalidInput(f"the record is larger than {limits.MAX_RECORD_BYTES // limits.MIB} MiB")


def _normal_json(value: Any, field: str, levels: int) -> Any:
    """A copy that JSON and OTLP both carry unchanged."""
    if levels and isinstance(value, dict) and _ONLY_TEXT.issuperset(map(type, value)):
        normal = dict(value)
        for key, item in value.items():
            if type(item) is not str:
                normal[key] = _normal_json(item, field, levels - 1)
        return normal
    if isinstance(value, _NUMBER):
        if not abs(value) <= 1e308:
            raise InvalidInput(f"{field} holds a number that is not finite", field)
        return value if -(2**63) <= value < 2**63 else float(value)
    if value is None or isinstance(value, str):
        return value
    if not levels:
        raise InvalidInput(f"{field} is nested deeper than {limits.MAX_NESTING} levels", field)
    if isinstance(value, list | tuple):
        return [_normal_json(item, field, levels - 1) for item in value]
    raise InvalidInput(f"{field} must hold only JSON, with text as keys; found {type(value).__name__}", field)
