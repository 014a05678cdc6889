"""Background care of the SQLite file: scrubbing after deletions, and returning free pages."""

import time

import apsw

from otel_feedback.store.embedded import space
from otel_feedback.store.embedded.writer import Writer

_SCRUB_S = 5.0
_WAIT_MS, _LONGEST_WAIT_MS = 100, 1600


class Upkeep:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._scrubbed = 0.0
        self._wait_ms = _WAIT_MS
        self._shrinking = False

    def tick(self) -> None:
        if time.monotonic() - self._scrubbed >= _SCRUB_S:
            self.scrub()
        if self._shrinking:
            with self._writer.exclusive() as state:
                self._shrinking = False  # stays so if the step fails, as it may on a full disk
                space.release_pages(state.db)
                state.needs_scrub = True  # the file is cut only when the log has moved into it
                self._shrinking = space.has_spare_pages(state.db)

    def scrub(self) -> None:
        """Deleting zeroes a row in its page, but the log keeps older copies of the page until it is emptied."""
        self._scrubbed = time.monotonic()
        with self._writer.exclusive() as state:
            if state.needs_scrub:
                state.needs_scrub = not empty_log(state.db, self._wait_ms)
                # Writes wait too, so patience with readers grows only while a deletion is kept waiting.
                self._wait_ms = min(2 * self._wait_ms, _LONGEST_WAIT_MS) if state.needs_scrub else _WAIT_MS
                self._shrinking = space.has_spare_pages(state.db)


def empty_log(db: apsw.Connection, wait_ms: int) -> bool:
    """Move the write-ahead log into the file and cut it to nothing. False if a reader outlasts the wait."""
    db.set_busy_timeout(wait_ms)
    try:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError:
        return False
    return True
