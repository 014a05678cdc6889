"""Moving SQLite's write-ahead log into the file, so that neither keeps a copy of anything deleted.

`secure_delete` zeroes a deleted row where it lies. Two kinds of copy escape it: older images of the page in the
log, and what a row leaves in a page's unused middle when SQLite moves it to balance the tree. Every changed page
passes through the log, so each checkpoint wipes those middles, and SQLite is allowed no checkpoint of its own.
"""

import mmap
import os
import struct
from pathlib import Path

import apsw

LOG_BYTES = 32 * 1024 * 1024
"""The log is moved into the file when it outgrows this."""

_TABLE_LEAF = 13  # a page's first byte
MOST_PAGES = (_TABLE_LEAF << 24) - 1
"""Overflow and free-list pages start with a page number, which must never read as a table leaf."""

_LOG_HEADER, _FRAME_HEADER = 32, 24
_PAGE_NUMBER, _LEAF_HEADER = struct.Struct(">I"), struct.Struct(">3xHHx")


class Log:
    """Use it only while holding the writing connection, outside a transaction."""

    def __init__(self, db: apsw.Connection, path: Path, descriptor: int) -> None:
        """`descriptor` is the file's, and must outlive all connections: closing it drops their locks."""
        self._db, self._descriptor = db, descriptor
        self._path = path.with_name(f"{path.name}-wal")
        self._page_size: int = db.pragma("page_size")

    def is_long(self) -> bool:
        """Safe to ask at any time."""
        return self._path.exists() and self._path.stat().st_size > LOG_BYTES

    def checkpoint(self) -> None:
        """Move what no reader still needs, without waiting."""
        self._move(apsw.SQLITE_CHECKPOINT_PASSIVE)

    def empty(self, wait_ms: int) -> bool:
        """Move all and cut the log to nothing. False if a reader outlasts the wait."""
        self._db.set_busy_timeout(wait_ms)
        try:
            self._move(apsw.SQLITE_CHECKPOINT_FULL)
            self._db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError:
            return False
        return True

    def _move(self, mode: int) -> None:
        frames, moved = self._db.wal_checkpoint(mode=mode)
        # Until all has moved, SQLite keeps the log, and so the list of pages for next time.
        if frames == moved > 0 and (leftovers := self._leftovers(frames)):
            size = os.fstat(self._descriptor).st_size
            for start, length in leftovers:
                if start < size:
                    os.pwrite(self._descriptor, bytes(length), start)
            os.fsync(self._descriptor)
            self._db.release_memory()  # or cached pages would bring them back

    def _leftovers(self, frames: int) -> list[tuple[int, int]]:
        """Where in the file a table leaf's unused middle is not all zeros, and its length."""
        size, step = self._page_size, self._page_size + _FRAME_HEADER
        zeros, found = memoryview(bytes(size)), []
        with self._path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            starts = range(_LOG_HEADER, _LOG_HEADER + frames * step, step)
            latest = {_PAGE_NUMBER.unpack_from(log, start)[0]: start + _FRAME_HEADER for start in starts}
            for number, page in latest.items():
                if log[page] == _TABLE_LEAF:
                    cells, end = _LEAF_HEADER.unpack_from(log, page)
                    start = _LEAF_HEADER.size + 2 * cells
                    if start < end and not log[page + start : page + end].startswith(zeros[: end - start]):
                        found.append(((number - 1) * size + start, end - start))
        return found
