"""Disk space. As it runs out, spans are refused first, then feedback, and the last of it is kept for deleting.

Deleting needs room too: every page that it zeroes goes through the write-ahead log.
"""

import shutil
import time
from contextlib import suppress
from pathlib import Path

import apsw

from otel_feedback.errors import Unavailable
from otel_feedback.model.limits import MIB
from otel_feedback.store.embedded.schema import DATABASE_FILE

_RESERVE_BYTES = 1024 * MIB  # for feedback; or a quarter of a small disk
_SPARE_BYTES = 64 * MIB  # for deleting; or a sixteenth of a small disk
_LEAST_BYTES = 1 * MIB
_STEP_BYTES = 8 * MIB  # votes wait for a step
_LENT_S = 10.0
_SLACK_PAGES = 256


class Disk:
    """A disk that is filling gets a spare file, so that other programs cannot take the room for deleting."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._spare = folder, folder / "spare"
        total = shutil.disk_usage(folder).total
        self._reserve, self._spare_bytes = min(_RESERVE_BYTES, total // 4), min(_SPARE_BYTES, total // 16)
        self._lent_until = 0.0
        self.is_low = self.free_bytes() < self._reserve
        """As of the last look, so that writes to a roomy disk need none of their own."""
        self.log_bytes = self._spare_bytes // 2
        """How far the log may grow: the spare must be enough to move it into the file."""

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free

    def room_for_spans(self, db: apsw.Connection) -> int:
        return self._room(db) - self._reserve

    def check_room_for_spans(self, db: apsw.Connection, size: int) -> None:
        room = self._room(db)
        # They are written twice, to the log and then to the file.
        if room < self._reserve or room - 2 * size < self._spare_bytes + _LEAST_BYTES:
            raise Unavailable("the disk is nearly full: spans are refused so that feedback still fits")

    def check_room_for_feedback(self, db: apsw.Connection, size: int = 0) -> None:
        if min(self._room(db) - self._spare_bytes, self.free_bytes()) - 2 * size < _LEAST_BYTES:
            raise Unavailable("the disk is full")

    def step_bytes(self) -> int:
        """How much to delete or move in one transaction."""
        return min(_STEP_BYTES, self.free_bytes() // 4)

    def lend_spare(self) -> None:
        self._lent_until = time.monotonic() + _LENT_S
        self._spare.unlink(missing_ok=True)

    def tend(self) -> None:
        free = self.free_bytes()
        self.is_low = free < self._reserve
        is_wanted = self._spare_bytes + _LEAST_BYTES < free < 4 * self._reserve
        if is_wanted and self._held_bytes() < self._spare_bytes and time.monotonic() > self._lent_until:
            with suppress(OSError):
                self._spare.touch(mode=0o600)
                self._spare.write_bytes(bytes(self._spare_bytes))

    def _held_bytes(self) -> int:
        try:
            return self._spare.stat().st_size
        except FileNotFoundError:
            return 0

    def _room(self, db: apsw.Connection) -> int:
        """With the spare, and less what the file will grow by when the log moves into it."""
        owed = data_bytes(db) - (self._folder / DATABASE_FILE).stat().st_size
        return self.free_bytes() + self._held_bytes() - max(owed, 0)


def data_bytes(db: apsw.Connection) -> int:
    return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").get)


def has_free_pages(db: apsw.Connection, is_low: bool) -> bool:
    """A few are worth keeping while there is room: new rows soon fill them."""
    return bool(db.pragma("freelist_count") > (0 if is_low else _SLACK_PAGES + db.pragma("page_count") // 200))


def release_pages(db: apsw.Connection, size: int) -> None:
    db.execute(f"PRAGMA incremental_vacuum({max(size // db.pragma('page_size'), 1)})").fetchall()
