"""How long data is kept."""

import re

import msgspec

from otel_feedback.errors import InvalidInput

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_AGE = re.compile(r"([1-9][0-9]{0,8}) ?([smhdwy])")


class Retention(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Ages such as `3d`. Without one, that kind of data is kept for ever."""

    unrated_traces: str | int | None = None  # a bare number is let in only to be told that it lacks a unit
    feedback: str | int | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (age := getattr(self, name)) is not None and not _AGE.fullmatch(str(age)):
                raise InvalidInput(f"{name} must be a whole number and a unit (s, m, h, d, w or y), such as 30d")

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
    return int(age[:-1]) * _UNIT_S[age[-1]] * 10**9 if isinstance(age, str) else None
