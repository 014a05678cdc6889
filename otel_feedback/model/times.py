"""Instants. Records keep milliseconds, as Mastra's do; versions keep nanoseconds."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2262, 1, 1, tzinfo=UTC)  # Unix nanoseconds overflow 63 bits that year
MILLISECOND = timedelta(milliseconds=1)
NS_PER_MS = 1_000_000


def from_ms(unix_ms: int) -> datetime:
    return EPOCH + MILLISECOND * unix_ms


def to_ms(instant: datetime) -> int:
    return (instant - EPOCH) // MILLISECOND


def iso(instant: datetime) -> str:
    """A UTC instant as the API writes it: exactly three decimals and a Z."""
    return instant.isoformat(timespec="milliseconds")[:-6] + "Z"
