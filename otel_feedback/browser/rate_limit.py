"""How often the token routes may be called."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

from otel_feedback.errors import Unavailable

_MAX_CALLERS = 50_000


class TooManyRequests(Unavailable):
    status = 429


class RateLimit:
    """Lets each caller make a minute's requests at once, and then as many a minute. For one thread."""

    def __init__(self, per_minute: int, what: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._what, self._clock = per_minute, what, clock
        # By hash, since a caller's name may be long. The least recent caller is first.
        self._callers: OrderedDict[int, tuple[float, float]] = OrderedDict()

    def count(self, caller: Hashable) -> None:
        """Raises TooManyRequests for a request past the limit."""
        key, now = hash(caller), self._clock()
        left, at = self._callers.pop(key, (self._per_minute, now))
        left = min(self._per_minute, left + (now - at) * self._per_minute / 60)
        self._callers[key] = (left - 1 if left >= 1 else left, now)
        if len(self._callers) > _MAX_CALLERS:
            self._callers.popitem(last=False)
        if left < 1:
            raise TooManyRequests(f"more than {self._per_minute} requests a minute {self._what}; try again shortly")
