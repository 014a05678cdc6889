"""A data folder, opened by one process."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import apsw

from otel_feedback.errors import ConfigError, Unavailable
from otel_feedback.store.base import Table
from otel_feedback.store.embedded import schema
from otel_feedback.store.embedded.reader import SqliteReader
from otel_feedback.store.embedded.transaction import SqliteTransaction
from otel_feedback.store.embedded.writer import Writer, as_unavailable

if TYPE_CHECKING:
    from otel_feedback.store.embedded.indexer import Indexer

T = TypeVar("T")

_log = logging.getLogger(__name__)
_TICK_S = 0.1
_SETTLE_S = 1.0  # a few changes wait this long for company before the index takes them unasked
_EAGER_ROWS = 16_384
_SCRUB_S = 5.0

_TENANTS = """
WITH RECURSIVE tenants(name) AS (
    SELECT min(tenant) FROM {0}
    UNION ALL SELECT (SELECT min(tenant) FROM {0} WHERE tenant > name) FROM tenants WHERE name IS NOT NULL
) SELECT name FROM tenants WHERE name IS NOT NULL
"""


class EmbeddedStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / schema.DATABASE_FILE
        with ExitStack() as opened:
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (folder / "lock").touch(mode=0o600)
                fcntl.flock(opened.enter_context((folder / "lock").open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
                db = schema.open_for_writing(self._path)
            except BlockingIOError:
                raise ConfigError(f"another otel-feedback server is using {folder}") from None
            except (OSError, apsw.Error) as error:
                raise ConfigError(f"cannot use the data folder {folder}: {error}") from None
            opened.callback(db.close)
            self._writer = Writer(db)
            self._opened = opened.pop_all()
        self.secret = self._writer.state.secret
        self._idle: list[apsw.Connection] = []
        self._unindexed: set[str] = {name for (name,) in db.execute(_TENANTS.format("entries"))}
        self._indexer: Indexer | None = None
        self._indexer_lock = threading.Lock()
        self._closing = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, name="store-upkeep", daemon=True)
        self._upkeep.start()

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
                    yield SqliteReader(db, self.secret, tenant)
            finally:
                self._idle.append(db)

    def query(self, tenant: str, work: Callable[[Table], T]) -> T:
        return self.indexer().query(tenant, work)

    def write(self, tenant: str, work: Callable[[SqliteTransaction], T]) -> T:
        result = self._writer.write(tenant, work)
        self._unindexed.add(tenant)
        return result

    def tenants(self) -> list[str]:
        with self.read("") as reader:
            found = (reader.db.execute(_TENANTS.format(table)) for table in ("entries", "chunks", "notes"))
            return sorted({name for rows in found for (name,) in rows})

    def size_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.iterdir())

    def check(self) -> None:
        with self.read("") as reader:
            reader.head()

    def indexer(self) -> "Indexer":
        with self._indexer_lock:
            if self._indexer is None:
                # Imported here so that the server takes writes while DuckDB and NumPy load.
                from otel_feedback.store.embedded.indexer import Indexer

                self._indexer = Indexer(self.folder, self.secret, self.read)
            return self._indexer

    def scrub(self) -> None:
        """Deleting zeroes a row's page, but the log keeps older copies of the page until it is emptied."""
        with self._writer.exclusive() as state:
            if state.log_holds_removed_data:
                state.db.set_busy_timeout(100)  # writes wait meanwhile; a long read only puts the scrub off
                try:
                    state.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                    state.log_holds_removed_data = False
                except apsw.BusyError:
                    pass

    def close(self) -> None:
        self._closing.set()
        self._upkeep.join()
        if self._indexer:
            self._indexer.close()
        while self._idle:
            self._idle.pop().close()
        with self._writer.exclusive():
            self._opened.close()

    def _keep_up(self) -> None:
        settled = scrubbed = 0.0
        while not self._closing.wait(_TICK_S):
            now = time.monotonic()
            try:
                if now - scrubbed >= _SCRUB_S:
                    scrubbed = now
                    self.scrub()
                if settle := now - settled >= _SETTLE_S:
                    settled = now
                for tenant in list(self._unindexed):
                    self._index(tenant, settle)
            except Unavailable as error:
                _log.warning("store upkeep failed and will be tried again: %s", error)
                self._closing.wait(_SCRUB_S)

    def _index(self, tenant: str, settle: bool) -> None:
        self._unindexed.discard(tenant)
        deadline, advanced = time.monotonic() + _SCRUB_S, True
        try:
            while advanced and time.monotonic() < deadline and not self._closing.is_set():
                advanced = self.indexer().advance(tenant, 1 if settle else _EAGER_ROWS)
                settle &= not advanced
        finally:
            if advanced or not settle:
                self._unindexed.add(tenant)
