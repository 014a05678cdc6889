"""When to try again: a server's own hint, and otherwise exponential back-off with jitter."""

import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

MAX_RETRY_AFTER_S = 3600.0  # a wrong clock or a typo at the other end must not stop delivery for days


def parse_retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or an HTTP date. None if unreadable."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(seconds, MAX_RETRY_AFTER_S) if seconds > 0 else 0.0


def backoff_s(
    failures: int, retry_after_s: float | None = None, *, first_s: float = 1.0, longest_s: float = 30.0
) -> float:
    """The wait after the `failures`-th failure in a row. Never shorter than the server asked for."""
    ceiling = min(longest_s, first_s * 2.0 ** min(failures - 1, 64))
    return max(random.uniform(ceiling / 2, ceiling), min(retry_after_s or 0.0, MAX_RETRY_AFTER_S))
