"""How long a store's free space will last."""

import threading
import time
from collections import deque

_DAY_S, _HOUR_S, _SAMPLE_S = 86_400, 3600, 60
_TELLING_SHARE = 0.01


class Forecast:
    """From the growth of the last day, or since the start. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sizes: deque[tuple[float, int]] = deque(maxlen=_DAY_S // _SAMPLE_S)

    def days_left(self, size_bytes: int, room_bytes: int) -> float | None:
        """Call it now and then, since each call is also a sample."""
        now = time.monotonic()
        with self._lock:
            if not self._sizes or now - self._sizes[-1][0] >= _SAMPLE_S:
                self._sizes.append((now, size_bytes))
            then, size_then = self._sizes[0]
        if room_bytes <= 0:
            return 0.0
        growth = size_bytes - size_then
        # The first minutes may be one import, so they count only if they took a real share of the room.
        if growth <= 0 or (now - then < _HOUR_S and growth < room_bytes * _TELLING_SHARE):
            return None
        return round(room_bytes / growth * (now - then) / _DAY_S, 2)
