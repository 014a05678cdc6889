"""Background care of the SQLite file: scrubbing after deletions, and returning free pages."""

import time
from contextlib import suppress

import apsw

from otel_feedback.store.embedded import space
from otel_feedback.store.embedded.transaction import WriteState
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
        self._writer.state.disk.tend()
        if time.monotonic() - self._scrubbed >= _SCRUB_S:
            self.scrub()
        if self._shrinking:
            with self._writer.exclusive() as state:
                self._shrinking = False  # stays so if the step fails, as it may on a full disk
                _shrink(state)
                self._shrinking = space.has_free_pages(state.db, state.disk.is_low)

    def scrub(self) -> None:
        """Deleting zeroes a row in its page, but the log keeps older copies of the page until it is emptied."""
        self._scrubbed = time.monotonic()
        with self._writer.exclusive() as state:
            if state.needs_scrub or state.disk.is_low:
                state.needs_scrub = not _empty_log_anyhow(state, self._wait_ms)
                # Writes wait too, so patience with readers grows only while a deletion is kept waiting.
                self._wait_ms = min(2 * self._wait_ms, _LONGEST_WAIT_MS) if state.needs_scrub else _WAIT_MS
                self._shrinking = space.has_free_pages(state.db, state.disk.is_low)

    def make_room(self) -> int:
        """For the next step of a deletion. Gives the bytes that it may take."""
        disk = self._writer.state.disk
        disk.tend()
        if disk.is_low:
            with self._writer.exclusive() as state, suppress(apsw.Error):  # the step itself may still fit
                disk.lend_spare()
                empty_log(state.db, _LONGEST_WAIT_MS)
                if space.has_free_pages(state.db, is_low=True):
                    _shrink(state)
        return disk.step_bytes()


def _shrink(state: WriteState) -> None:
    """A short step, since writes wait for it."""
    if state.disk.is_low:
        state.disk.lend_spare()
    space.release_pages(state.db, state.disk.step_bytes() // 2)
    state.needs_scrub = True  # the file is cut only when the log has moved into it
    if state.disk.is_low:
        empty_log(state.db, _WAIT_MS)


def _empty_log_anyhow(state: WriteState, wait_ms: int) -> bool:
    try:
        return empty_log(state.db, wait_ms)
    except apsw.FullError:
        state.disk.lend_spare()
        return empty_log(state.db, wait_ms)


def empty_log(db: apsw.Connection, wait_ms: int) -> bool:
    """Move the write-ahead log into the file and cut it to nothing. False if a reader outlasts the wait."""
    db.set_busy_timeout(wait_ms)
    try:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError:
        return False
    return True
