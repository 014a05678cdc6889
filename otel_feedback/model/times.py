"""Instants. Records keep milliseconds, as Mastra's do; versions keep nanoseconds."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2262, 1, 1, tzinfo=UTC)  # Unix nanoseconds overflow 63 bits that year
NS_PER_MS = 1_000_000
_EXACT_AS_FLOAT_MS = 2**32 * 1000  # until then a float of seconds is true to a quarter of a microsecond
_from_seconds = datetime.fromtimestamp


def from_ms(unix_ms: int) -> datetime:
    if 0 <= unix_ms < _EXACT_AS_FLOAT_MS:  # half the cost, and it is paid twice for each record
        return _from_seconds(unix_ms / 1000, UTC)
    return EPOCH + timedelta(milliseconds=unix_ms)


def to_ms(instant: datetime) -> int:
    since = instant - EPOCH  # dividing it by a timedelta takes twice as long
    return since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000


def iso(instant: datetime) -> str:
    """A UTC instant as the API writes it: exactly three decimals and a Z."""
    return instant.isoformat(timespec="milliseconds")[:-6] + "Z"


def iso_ms(unix_ms: int) -> str:
    return iso(from_ms(unix_ms))
