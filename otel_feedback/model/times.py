"""Instants. Records keep milliseconds, as Mastra's do; versions keep nanoseconds."""

import re
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2262, 1, 1, tzinfo=UTC)  # Unix nanoseconds overflow 63 bits that year
NS_PER_MS = 1_000_000
AGE_FORM = "a number and a unit (s, m, h, d, w or y), such as 30d"

_MS = timedelta(milliseconds=1)
_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdwy])", re.A)
_LONGEST_S = 1000 * _UNIT_S["y"]  # before every record, and still a date


def from_ms(unix_ms: int) -> datetime:
    return EPOCH + _MS * unix_ms


def to_ms(instant: datetime) -> int:
    since = instant - EPOCH  # dividing it by a timedelta takes twice as long
    return since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000


def iso(instant: datetime) -> str:
    """A UTC instant as the API writes it: exactly three decimals and a Z."""
    return instant.isoformat(timespec="milliseconds")[:-6] + "Z"


def iso_ms(unix_ms: int) -> str:
    return iso(from_ms(unix_ms))


def read_age(text: str) -> timedelta | None:
    """The length of an age such as `30m` or `1.5d`. None if the text is not one."""
    age = _AGE.fullmatch(text.strip())
    return timedelta(seconds=min(float(age[1]) * _UNIT_S[age[2]], _LONGEST_S)) if age else None
