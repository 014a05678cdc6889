"""A data folder, opened by one process."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import apsw

from otel_feedback.concurrency import run_periodically
from otel_feedback.errors import ConfigError
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.storage import Storage
from otel_feedback.store.base import OWN_TENANT, Table
from otel_feedback.store.embedded import backup, schema
from otel_feedback.store.embedded.reader import SqliteReader, tenants_in
from otel_feedback.store.embedded.space import data_bytes
from otel_feedback.store.embedded.transaction import SqliteTransaction, WriteState, compress_chunks
from otel_feedback.store.embedded.upgrade import upgrade
from otel_feedback.store.embedded.upkeep import Upkeep, empty_log
from otel_feedback.store.embedded.writer import Writer, as_unavailable
from otel_feedback.store.forecast import Forecast

if TYPE_CHECKING:
    from otel_feedback.store.embedded.index.indexer import Indexer

T = TypeVar("T")

_TICK_S = 0.1
_FLUSH_S = 1.0  # a few changes wait this long for company before the index takes them unasked
_TURN_S = 5.0  # how long one tenant's indexing may keep the others' waiting


class EmbeddedStore:
    settle_s = 0.0
    traces_a_deletion = 256  # votes wait meanwhile

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / schema.DATABASE_FILE
        with ExitStack() as opened:
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (folder / "lock").touch(mode=0o600)
                fcntl.flock(opened.enter_context((folder / "lock").open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
                backup.refuse_unfinished_restore(folder)
                db = opened.enter_context(closing(schema.open_for_writing(self._path)))
                upgrade(db, self._path)
                self._writer = Writer(WriteState(db, folder))
            except BlockingIOError:
                raise ConfigError(f"another otel-feedback server is using {folder}") from None
            except (OSError, apsw.Error) as error:
                raise ConfigError(f"cannot use the data folder {folder}: {error}") from None
            self._opened = opened.pop_all()
        self.secret, self.clock = self._writer.state.secret, self._writer.state.clock
        self._idle: list[apsw.Connection] = []
        self._unindexed = tenants_in(db, ["entries"])
        self._indexer: Indexer | None = None
        self._indexer_lock = threading.Lock()
        self._closing = threading.Event()
        self._flushed = 0.0
        self._upkeep, self._forecast = Upkeep(self._writer), Forecast()
        self._threads = [
            run_periodically("store upkeep", self._upkeep.tick, _TICK_S, self._closing),
            run_periodically("indexing", self._keep_indexed, _TICK_S, self._closing),
        ]

    def recheck_with(self, recheck: object) -> None:
        """With one writer there is nothing to check again."""

    def expire_after(self, feedback_s: int | None, traces_s: int | None, *, pruned_at_s: int | None) -> None:
        """The pruner does it all."""

    def prepare(self, chunks: Sequence[TraceChunk]) -> None:
        compress_chunks(chunks)

    @contextmanager
    def read(self, tenant: str) -> Iterator[SqliteReader]:
        """One snapshot; writes go on beside it."""
        with as_unavailable():
            try:
                db = self._idle.pop()
            except IndexError:
                db = schema.connect(self._path, cache_mib=2)
            try:
                with db:
                    yield SqliteReader(db, self.secret, tenant, self.clock)
            finally:
                self._idle.append(db)

    def query(self, tenant: str, work: Callable[[Table], T]) -> T:
        return self.indexer().query(tenant, work)

    def write(self, tenant: str, work: Callable[[SqliteTransaction], T]) -> T:
        result = self._writer.write(tenant, work)
        self._unindexed.add(tenant)
        return result

    def make_room(self) -> int:
        with as_unavailable():
            return self._upkeep.make_room()

    def tenants(self, space: str | None = None) -> list[str]:
        with self.read(OWN_TENANT) as own:
            if space is None:
                return sorted(tenants_in(own.db))
            readers = (SqliteReader(own.db, self.secret, tenant) for tenant in sorted(tenants_in(own.db, ["notes"])))
            return [reader.tenant for reader in readers if reader.scan_notes(space, "", 1)]

    def space(self) -> Storage:
        disk = self._writer.state.disk
        with self.read(OWN_TENANT) as own:
            room = disk.room_for_spans(own.db)
            return Storage(disk.free_bytes(), self._forecast.days_left(data_bytes(own.db), room), room < 0)

    def size_bytes(self) -> int:
        size = 0
        for file in self.folder.iterdir():
            with suppress(FileNotFoundError):  # the index's log comes and goes
                size += file.stat().st_size
        return size

    def check(self) -> None:
        with self.read("") as reader:
            reader.head()
            self._writer.state.disk.check_room_for_feedback(reader.db)
        if self._writer.failing:  # a server that is not ready gets no writes that could show its recovery
            probe = "INSERT OR REPLACE INTO meta VALUES ('probe', randomblob(65536))"
            self._writer.write("", lambda tx: tx.db.execute(probe))

    def indexer(self) -> "Indexer":
        with self._indexer_lock:
            if self._indexer is None:
                # Imported here so that the server takes writes while DuckDB and NumPy load.
                from otel_feedback.store.embedded.index.indexer import Indexer

                self._indexer = Indexer(self.folder, self.secret, self.read, self._writer.state.recent)
            return self._indexer

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        if self._indexer:
            self._indexer.close()
        while self._idle:
            self._idle.pop().close()
        with self._writer.exclusive() as state, self._opened, suppress(apsw.Error):
            empty_log(state.db, 1000)  # on a full disk the log stays, and the next start reads it

    def _keep_indexed(self) -> None:
        now = time.monotonic()
        if flush := now - self._flushed >= _FLUSH_S:
            self._flushed = now
        for tenant in list(self._unindexed):
            self._index(tenant, flush)

    def _index(self, tenant: str, flush: bool) -> None:
        self._unindexed.discard(tenant)
        deadline, advanced = time.monotonic() + _TURN_S, True
        try:
            while advanced and time.monotonic() < deadline and not self._closing.is_set():
                advanced = self.indexer().advance(tenant, flush)
                flush &= not advanced
        finally:
            if advanced or not flush:
                self._unindexed.add(tenant)
