"""Keeps the index open, current and sound, and takes queries to it one at a time."""

import errno
import logging
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb

from otel_feedback.concurrency import BULK_TURN
from otel_feedback.errors import Unavailable
from otel_feedback.model.limits import MAX_QUERY_S
from otel_feedback.store.base import Table
from otel_feedback.store.embedded.index.database import LEAST_MEMORY_MB, MOST_MEMORY_MB, Index, StaleIndex
from otel_feedback.store.embedded.index.recent import RecentChanges
from otel_feedback.store.embedded.index.table import IndexTable
from otel_feedback.store.embedded.reader import SqliteReader

T = TypeVar("T")
INDEX_FILE = "index.duckdb"

_log = logging.getLogger(__name__)
_EAGER_ROWS = 1000
_DAMAGE = (StaleIndex, duckdb.Error)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # no damage, and a rebuild would fare no better


class Indexer:
    """DuckDB spreads one query over all cores, so taking turns costs little and keeps both files in step."""

    def __init__(
        self,
        folder: Path,
        secret: bytes,
        read: Callable[[str], AbstractContextManager[SqliteReader]],
        recent: RecentChanges,
    ):
        self._recent = recent
        self._path, self._secret, self._read = folder / INDEX_FILE, secret, read
        self._lock = threading.RLock()
        self._index: Index | None = None
        self._indexing_mb = LEAST_MEMORY_MB

    def query(self, tenant: str, work: Callable[[Table], T]) -> T:
        def run(index: Index, reader: SqliteReader) -> T:
            index.allow_memory(max(index.query_memory_mb, self._indexing_mb))
            while index.lag(reader):
                index.step(reader, self._recent)
                if index.buffer_is_full:
                    index.save(tenant)
            index.save(tenant)
            table = IndexTable(index, reader)
            try:
                return work(table)
            finally:
                table.release()

        return self._with_index(tenant, run)

    def advance(self, tenant: str, flush: bool) -> bool:
        """Take one step if the index is a batch behind, or with `flush` at all. Returns whether it did."""

        def step(index: Index, reader: SqliteReader) -> bool:
            if behind := index.lag(reader) >= (1 if flush else _EAGER_ROWS):
                index.step(reader, self._recent)
            return behind

        def save(index: Index, _: SqliteReader) -> None:
            if flush or index.buffer_is_full:
                index.allow_memory(self._indexing_mb)
                index.save(tenant)

        may_wait = flush or self._index is None  # opening it takes a while
        stepped = self._with_index(tenant, step) if may_wait else self._between_batches(tenant, step)
        if flush or stepped:
            self._with_index(tenant, save)
        return stepped

    def _between_batches(self, tenant: str, run: Callable[[Index, SqliteReader], bool]) -> bool:
        """Not at all while a query runs, since ingest would then wait for that too."""
        with BULK_TURN:
            if not self._lock.acquire(blocking=False):
                return False
            try:
                return self._with_index(tenant, run)
            finally:
                self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._close()

    def _with_index(self, tenant: str, run: Callable[[Index, SqliteReader], T]) -> T:
        if not self._lock.acquire(timeout=MAX_QUERY_S):
            raise Unavailable("the query index is busy")
        try:
            try:
                return self._attempt(tenant, run)
            except _DAMAGE as error:
                if any(os.strerror(number) in str(error) for number in _NO_ROOM):
                    raise Unavailable("the query index has no room on the disk") from error
                if "memory" in str(error).lower() and self._indexing_mb != MOST_MEMORY_MB:
                    self._indexing_mb = MOST_MEMORY_MB
                else:
                    why = "is out of date" if isinstance(error, StaleIndex) else f"failed ({type(error).__name__})"
                    _log.warning("rebuilding the query index, which %s", why)
                    for file in self._path, self._path.with_name(f"{INDEX_FILE}.wal"):
                        file.unlink(missing_ok=True)
                return self._attempt(tenant, run)
        except (*_DAMAGE, OSError) as error:
            raise Unavailable(f"the query index failed ({type(error).__name__})") from error
        finally:
            self._lock.release()

    def _attempt(self, tenant: str, run: Callable[[Index, SqliteReader], T]) -> T:
        try:
            self._index = self._index or Index(self._path, self._secret)
            with self._read(tenant) as reader:
                return run(self._index, reader)
        except BaseException as error:
            if isinstance(error, _DAMAGE) or (self._index and self._index.mid_step):
                self._close()
            raise

    def _close(self) -> None:
        if self._index:
            with suppress(duckdb.Error):
                self._index.db.close()
            self._index = None
