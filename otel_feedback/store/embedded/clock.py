"""The time by which arrivals are ordered. It never goes back, or whatever follows them would pass over new ones.

When the system's clock is put back, stamps go on from where they were, and a shift records how far they now lead it.
"""

import threading
import time

import apsw
import msgspec

from otel_feedback.model.times import NS_PER_MS
from otel_feedback.store.base import Shifts, arrival_time

_JUMP_MS = 60_000  # after a smaller step back, stamps stand still until the clock has caught up


class ArrivalClock:
    """Thread-safe."""

    def __init__(self, db: apsw.Connection) -> None:
        saved = db.execute("SELECT value FROM meta WHERE name = 'clock'").get
        self._last_ms: int
        self._shifts: Shifts
        self._last_ms, self._shifts = msgspec.json.decode(saved) if saved else (0, [])
        self._last_at = time.monotonic()
        self._lock = threading.Lock()

    def stamp(self, db: apsw.Connection) -> int:
        """For chunks that arrive now, in the transaction that stores them."""
        with self._lock:
            self._last_ms, self._last_at = max(self._last_ms, self._observe()), time.monotonic()
            state = msgspec.json.encode((self._last_ms, self._shifts))
        db.execute("INSERT OR REPLACE INTO meta VALUES ('clock', ?)", (state,))
        return self._last_ms

    def stamp_at(self, system_ms: int) -> int:
        """Chunks that had arrived before that time have lower stamps."""
        return arrival_time(self.shifts(), system_ms)

    def shifts(self) -> Shifts:
        with self._lock:
            self._observe()
            return self._shifts.copy()

    def _observe(self) -> int:
        """The stamp for now."""
        now_ms, shifts = time.time_ns() // NS_PER_MS, self._shifts
        # The clock was behind, and has been put right.
        while shifts and now_ms + (shifts[-2][1] if shifts[1:] else 0) >= self._last_ms:
            shifts.pop()
        if now_ms + (shifts[-1][1] if shifts else 0) < self._last_ms - _JUMP_MS:
            idle_ms = int((time.monotonic() - self._last_at) * 1000)
            shifts.append((now_ms, self._last_ms + idle_ms - now_ms))
        return now_ms + (shifts[-1][1] if shifts else 0)
