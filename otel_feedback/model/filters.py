"""Filters: how users write them, and the conditions that they come to."""

import math
import re
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.limits import MAX_FILTER_DEMANDS, MAX_FILTER_VALUES, MAX_MAGNITUDE
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import FIELDS, FIELDS_BY_JSON_NAME, NUMBER_FIELDS, Feedback, Field, as_text
from otel_feedback.model.times import to_ms

LABEL = "label"
"""As a filter or a dimension, also the value of text feedback."""


def text_of(record: Feedback, field: str) -> str | None:
    if field == LABEL and isinstance(record.value, str):
        return record.value
    text: str | None = getattr(record, field)
    return text


class Equals(msgspec.Struct, frozen=True):
    """The field holds one of these texts; None stands for unset."""

    field: str
    texts: tuple[str | None, ...] | frozenset[str]  # a set where there are many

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
    """The field holds a number in this range, ends included."""

    low: float = -math.inf
    high: float = math.inf
    field: str = "value"

    def matches(self, record: Feedback) -> bool:
        number = getattr(record, self.field)
        return isinstance(number, int | float) and self.low <= number <= self.high


class Contains(msgspec.Struct, frozen=True):
    """The list holds this text, or with None any."""

    field: str
    text: str | None

    def matches(self, record: Feedback) -> bool:
        texts = getattr(record, self.field) or ()
        return bool(texts) if self.text is None else self.text in texts


class HasMetadata(msgspec.Struct, frozen=True):
    """The key holds this text, or with None anything but null."""

    key: str
    text: str | None

    def matches(self, record: Feedback) -> bool:
        found = as_text((record.metadata or {}).get(self.key))
        return found is not None and self.text in (None, found)


class Search(msgspec.Struct, frozen=True):
    """The comment holds this text, or with `in_values` a text value does."""

    folded: str  # case-folded
    in_values: bool = False

    def matches(self, record: Feedback) -> bool:
        texts = record.comment, record.value if self.in_values else None
        return any(text and isinstance(text, str) and self.folded in text.casefold() for text in texts)


class Negative(msgspec.Struct, frozen=True):
    """The value is a number below the middle of its scale."""

    middles: Mapping[str, float | Mapping[str, float]]  # by type, and by source where those differ

    def matches(self, record: Feedback) -> bool:
        middle = self.middles.get(record.feedback_type, -math.inf)
        if isinstance(middle, Mapping):
            middle = middle.get(record.feedback_source, -math.inf)
        return not isinstance(record.value, str) and record.value < middle


class Not(msgspec.Struct, frozen=True):
    condition: "Condition"

    def matches(self, record: Feedback) -> bool:
        return not self.condition.matches(record)


class Unresolved(msgspec.Struct, frozen=True):
    """A filter whose meaning depends on a server's data or configuration. `service.filters` gives it one."""

    name: str
    value: Any

    def matches(self, record: Feedback) -> bool:
        raise TypeError(f"the filter {self.name} has not been resolved")


Condition = Equals | During | NumberBetween | Contains | HasMetadata | Search | Negative | Not | Unresolved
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


class NumberRange(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    min: _Number | None = None
    max: _Number | None = None
    max_exclusive: bool | None = None


class Rater(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """One side of an agreement."""

    feedback_type: str
    feedback_source: str | None = None
    feedback_user_id: str | None = None


class Raters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    a: Rater
    b: Rater


_TYPE_OF_KIND = {"list": _AllOf, "number": _Number | NumberRange}
_RESOLVED_BY_SERVER = {"negative": bool, "evaluator": bool, "disagreement": Raters, "theme": str}

FILTER_TYPES: dict[str, Any] = {
    **{field.json_name: _TYPE_OF_KIND.get(field.kind, field.type) for field in FIELDS.values() if field.kind},
    "timestamp": TimeRange,
    "feedbackType": _AnyOf,
    "source": str,
    "value": _Number | NumberRange,
    "label": _AnyOf,
    "comment": str,
    "search": str,
    "metadata": Annotated[dict[str, Any], msgspec.Meta(max_length=MAX_FILTER_DEMANDS)],
    "metadataKey": _AllOf,
    "unset": _AllOf,
    **_RESOLVED_BY_SERVER,
}
"""Every filter by its JSON name, with the type that it takes."""

LIST_FILTERS = frozenset(name for name, kind in FILTER_TYPES.items() if kind in (_AnyOf, _AllOf))
OBJECT_FILTERS = frozenset(
    {"timestamp", "value", "metadata", "disagreement", *(FIELDS[name].json_name for name in NUMBER_FIELDS)}
)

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
            # A query string has only text, also for numbers and flags.
            strict = name not in OBJECT_FILTERS and FILTER_TYPES[name] is not bool
            conditions += _conditions(name, convert(given, FILTER_TYPES[name], path=name, strict=strict))
    return tuple(conditions)


def _conditions(name: str, given: Any) -> Iterator[Condition]:
    several = given if isinstance(given, list) else [given]
    match name:
        case "timestamp":
            start, end = _read_time(given.start, "start"), _read_time(given.end, "end")
            yield During(start, end, bool(given.start_exclusive), bool(given.end_exclusive))
        case "comment" | "search":
            yield Search(given.casefold(), in_values=name == "search")
        case "metadata":
            yield from (HasMetadata(key, as_text(value)) for key, value in given.items() if value is not None)
        case "metadataKey":
            yield from (HasMetadata(key, None) for key in several)
        case "unset":
            yield from (_unset(indexed_field(json_name, name)) for json_name in several)
        case "value":
            yield _between("value", given)
        case _ if name in _RESOLVED_BY_SERVER:
            yield Unresolved(name, given)
        case _:
            field = indexed_field("feedbackSource" if name == "source" else name, name)
            if field.kind == "number":
                yield _between(field.name, given)
            elif field.kind == "list":
                yield from (Contains(field.name, text) for text in several)
            else:
                yield Equals(field.name, tuple(map(_NORMAL_FORMS.get(name, str), several)))


def indexed_field(json_name: str, path: str) -> Field:
    field = FIELDS_BY_JSON_NAME.get(json_name)
    if field is None or field.kind is None:
        raise InvalidInput(f"{json_name!r} is not a field of feedback that holds text, a list or a number", path)
    return field


def _unset(field: Field) -> Condition:
    if field.kind == "text":
        return Equals(field.name, ("" if field.name == "feedback_source" else None,))
    return Not(Contains(field.name, None) if field.kind == "list" else NumberBetween(field=field.name))


def _between(field: str, given: float | NumberRange) -> NumberBetween:
    if not isinstance(given, NumberRange):
        return NumberBetween(given, given, field)
    low, high = -math.inf if given.min is None else given.min, math.inf if given.max is None else given.max
    if given.max_exclusive and given.max is not None:
        high = math.nextafter(high, -math.inf) if high else -sys.float_info.min  # SQL parsers balk at a subnormal
    return NumberBetween(low, high, field)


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
