"""Background care of the SQLite file: checkpoints, scrubbing after deletions, and returning free pages."""

import time

from otel_feedback.store.embedded import space
from otel_feedback.store.embedded.log import Log
from otel_feedback.store.embedded.writer import Writer

_SCRUB_S = 5.0
_WAIT_MS, _LONGEST_WAIT_MS = 100, 1600


class Upkeep:
    def __init__(self, writer: Writer, log: Log) -> None:
        self._writer, self._log = writer, log
        self._scrubbed = 0.0
        self._checkpointed = -1
        self._wait_ms = _WAIT_MS
        self._shrinking = False

    def tick(self) -> None:
        if time.monotonic() - self._scrubbed >= _SCRUB_S:
            self.scrub()
        elif self._checkpointed != self._writer.commits and self._log.is_long():
            with self._writer.exclusive():
                self._checkpointed = self._writer.commits
                self._log.checkpoint()
        if self._shrinking:
            with self._writer.exclusive() as state:
                self._shrinking = False  # stays so if the step fails, as it may on a full disk
                space.release_pages(state.db)
                state.needs_scrub = True  # the file is cut only when the log has moved into it
                self._shrinking = space.has_spare_pages(state.db)

    def scrub(self) -> None:
        """Leave no copy of what was deleted in any file."""
        self._scrubbed = time.monotonic()
        with self._writer.exclusive() as state:
            if state.needs_scrub or self._log.is_long():
                emptied = self._log.empty(self._wait_ms)
                state.needs_scrub &= not emptied
                # Writes wait too, so patience with readers grows only while a deletion is kept waiting.
                self._wait_ms = min(2 * self._wait_ms, _LONGEST_WAIT_MS) if state.needs_scrub else _WAIT_MS
                self._shrinking = space.has_spare_pages(state.db)
