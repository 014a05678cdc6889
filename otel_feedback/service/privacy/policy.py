"""How long data is kept."""

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.times import AGE_FORM, read_age


class Retention(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Ages such as `3d`. Without one, that kind of data is kept for ever."""

    unrated_traces: str | int | None = None  # a bare number is let in only to be told that it lacks a unit
    feedback: str | int | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (age := getattr(self, name)) is not None and (_nanoseconds(str(age)) or 0) < 10**9:
                raise InvalidInput(f"{name} must be {AGE_FORM}, and at least 1s")

    @property
    def unrated_traces_ns(self) -> int | None:
        return _nanoseconds(self.unrated_traces)

    @property
    def feedback_ns(self) -> int | None:
        return _nanoseconds(self.feedback)

    def describe(self) -> str:
        feedback, traces = (f"for {age}" if age else "for ever" for age in (self.feedback, self.unrated_traces))
        return f"feedback, with its traces, {feedback}; unrated traces {traces}"


def _nanoseconds(age: str | int | None) -> int | None:
    length = read_age(str(age))
    return round(length.total_seconds()) * 10**9 if length else None
