"""Filters: how users write them, and the conditions that they come to."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.limits import MAX_FILTER_DEMANDS, MAX_FILTER_VALUES, MAX_MAGNITUDE
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import FIELDS, FIELDS_BY_JSON_NAME, TEXT_FIELDS, Feedback, as_text
from otel_feedback.model.times import to_ms

LABEL = "label"
"""The value of text feedback, as a field that can be matched and grouped by."""


def text_of(record: Feedback, field: str) -> str | None:
    if field == LABEL:
        return record.value if isinstance(record.value, str) else None
    text: str | None = getattr(record, field)
    return text


class Equals(msgspec.Struct, frozen=True):
    """The field holds one of these texts; None stands for unset."""

    field: str
    texts: tuple[str | None, ...]

    def matches(self, record: Feedback) -> bool:
        return text_of(record, self.field) in self.texts


class During(msgspec.Struct, frozen=True):
    start_ms: int | None
    end_ms: int | None
    start_exclusive: bool = False
    end_exclusive: bool = False

    def inclusive(self) -> tuple[float, float]:
        return (
            -math.inf if self.start_ms is None else self.start_ms + self.start_exclusive,
            math.inf if self.end_ms is None else self.end_ms - self.end_exclusive,
        )

    def matches(self, record: Feedback) -> bool:
        first, last = self.inclusive()
        return first <= to_ms(record.timestamp) <= last


class NumberBetween(msgspec.Struct, frozen=True):
    """The value is a number in this range, ends included."""

    low: float = -math.inf
    high: float = math.inf

    def matches(self, record: Feedback) -> bool:
        return not isinstance(record.value, str) and self.low <= record.value <= self.high


class HasTag(msgspec.Struct, frozen=True):
    tag: str

    def matches(self, record: Feedback) -> bool:
        return self.tag in (record.tags or ())


class HasMetadata(msgspec.Struct, frozen=True):
    """The key holds this text, or with None anything but null."""

    key: str
    text: str | None

    def matches(self, record: Feedback) -> bool:
        found = as_text((record.metadata or {}).get(self.key))
        return found is not None and self.text in (None, found)


class CommentContains(msgspec.Struct, frozen=True):
    folded: str  # case-folded

    def matches(self, record: Feedback) -> bool:
        return bool(record.comment) and self.folded in (record.comment or "").casefold()


Condition = Equals | During | NumberBetween | HasTag | HasMetadata | CommentContains
Filter = tuple[Condition, ...]


def matches(conditions: Filter, record: Feedback) -> bool:
    return all(condition.matches(record) for condition in conditions)


_EpochMs = Annotated[float, msgspec.Meta(ge=-(2**53), le=2**53)]
_Number = Annotated[float, msgspec.Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
_AnyOf = str | Annotated[list[str], msgspec.Meta(max_length=MAX_FILTER_VALUES)]
_AllOf = str | Annotated[list[str], msgspec.Meta(max_length=MAX_FILTER_DEMANDS)]


class TimeRange(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """Bounds are ISO text or Unix milliseconds, and inclusive unless flagged."""

    start: _EpochMs | str | None = None
    end: _EpochMs | str | None = None
    start_exclusive: bool | None = None
    end_exclusive: bool | None = None


class ValueRange(msgspec.Struct, forbid_unknown_fields=True):
    min: _Number | None = None
    max: _Number | None = None


FILTER_TYPES: dict[str, Any] = {FIELDS[name].json_name: FIELDS[name].type for name in TEXT_FIELDS} | {
    "timestamp": TimeRange,
    "feedbackType": _AnyOf,
    "source": str,
    "tags": _AllOf,
    "value": _Number | ValueRange,
    "label": _AnyOf,
    "comment": str,
    "metadata": Annotated[dict[str, Any], msgspec.Meta(max_length=MAX_FILTER_DEMANDS)],
    "metadataKey": _AllOf,
    "unset": _AllOf,
}
"""Every filter by its JSON name, with the type that it takes."""

_NORMAL_FORMS = {"traceId": normal_trace_id, "spanId": normal_span_id}
_YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")
_EPOCH_MS = re.compile(r"(?!\d{8}\Z)-?\d+(\.\d+)?")  # eight digits are a date, as in 20260301


def parse_filter(filters: Mapping[str, Any] | None) -> Filter:
    """The conditions in filters as JSON gives them. A null one is skipped; an unknown one is an error."""
    conditions: list[Condition] = []
    for name, given in (filters or {}).items():
        if name not in FILTER_TYPES:
            raise InvalidInput(f"unknown filter; the filters are {', '.join(sorted(FILTER_TYPES))}", name)
        if given is not None:
            # A query string has only text, also for these two's numbers and flags.
            strict = name not in ("timestamp", "value")
            conditions += _conditions(name, convert(given, FILTER_TYPES[name], path=name, strict=strict))
    return tuple(conditions)


def _conditions(name: str, given: Any) -> Iterator[Condition]:
    several = given if isinstance(given, list) else [given]
    match name:
        case "timestamp":
            start, end = _read_time(given.start, "start"), _read_time(given.end, "end")
            yield During(start, end, bool(given.start_exclusive), bool(given.end_exclusive))
        case "value" if isinstance(given, ValueRange):
            low, high = given.min, given.max
            yield NumberBetween(-math.inf if low is None else low, math.inf if high is None else high)
        case "value":
            yield NumberBetween(given, given)
        case "tags":
            yield from map(HasTag, several)
        case "comment":
            yield CommentContains(given.casefold())
        case "metadata":
            yield from (HasMetadata(key, as_text(value)) for key, value in given.items() if value is not None)
        case "metadataKey":
            yield from (HasMetadata(key, None) for key in several)
        case "unset":
            for field in (text_field(json_name, name) for json_name in several):
                yield Equals(field, ("" if field == "feedback_source" else None,))
        case _:
            field = text_field("feedbackSource" if name == "source" else name, name)
            yield Equals(field, tuple(map(_NORMAL_FORMS.get(name, str), several)))


def text_field(json_name: str, path: str) -> str:
    """The Python name of a field that holds one text."""
    field = FIELDS_BY_JSON_NAME.get(json_name)
    if field and field.name in TEXT_FIELDS:
        return field.name
    if json_name == LABEL:
        return LABEL
    raise InvalidInput(f"{json_name!r} is not a text field of feedback", path)


def _read_time(given: float | str | None, bound: str) -> int | None:
    if not isinstance(given, str):
        return None if given is None else int(given)
    try:
        if _YEAR_OR_MONTH.fullmatch(given):
            given = f"{given}-01-01"[:10]
        elif _EPOCH_MS.fullmatch(given):
            return int(convert(given, _EpochMs, strict=False))
        instant = datetime.fromisoformat(given)
    except ValueError:
        raise InvalidInput("expected ISO 8601 text or Unix milliseconds", f"timestamp.{bound}") from None
    return to_ms(instant if instant.tzinfo else instant.replace(tzinfo=UTC))
