"""Instants. Records keep milliseconds, as Mastra's do; versions keep nanoseconds."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2262, 1, 1, tzinfo=UTC)  # Unix nanoseconds overflow 63 bits that year
NS_PER_MS = 1_000_000
_MS = timedelta(milliseconds=1)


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
