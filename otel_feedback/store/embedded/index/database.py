"""The DuckDB index: a coded copy of live feedback, which follows the change feed and can always be rebuilt."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from otel_feedback.model.limits import MAX_QUERY_S
from otel_feedback.model.record import NUMBER_FIELDS, TEXT_FIELDS
from otel_feedback.store.embedded.index.buffer import Buffer, Columns
from otel_feedback.store.embedded.index.codes import LARGE, UNSET, CodeBook
from otel_feedback.store.embedded.index.collections import COLLECTIONS
from otel_feedback.store.embedded.index.days import DailyFigures
from otel_feedback.store.embedded.index.labels import Labels
from otel_feedback.store.embedded.index.recent import RecentChanges
from otel_feedback.store.embedded.reader import SqliteReader
from otel_feedback.store.scan import DAY_MS

# DuckDB keeps each block that it reads or writes until it meets its limit, though queries need few of them.
LEAST_MEMORY_MB, MOST_MEMORY_MB = 96, 1000

_ROWS_A_MB, _MB_A_THREAD = 16_000, 48
_STEP_ROWS = 4096  # read from the file
BOOKS = (*TEXT_FIELDS, *COLLECTIONS)

# A coded column joins `feedback` with its first value, since DuckDB pays for each one at every checkpoint.
_TABLES = """
CREATE TABLE feedback (
    tenant BIGINT NOT NULL, ref BIGINT NOT NULL, seq BIGINT NOT NULL, ts BIGINT NOT NULL, number DOUBLE,
    feedback_type BIGINT NOT NULL
);
CREATE TABLE members (kind BIGINT NOT NULL, collection BIGINT NOT NULL, key BIGINT NOT NULL, code BIGINT NOT NULL);
CREATE TABLE codes (book BIGINT, digest BIGINT, code BIGINT);
CREATE TABLE positions (tenant BIGINT, seq BIGINT, last_slot BIGINT, purged BIGINT);
CREATE TABLE origin (fingerprint BIGINT);
"""
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "allocator_background_threads": True,  # hands freed memory back to the system
    "storage_compatibility_version": "latest",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "preserve_insertion_order": False,
}


class StaleIndex(Exception):
    """The file was built from other data, or in another layout."""


class Position(NamedTuple):
    seq: int = 0
    last_slot: int = 0
    purged: int = 0  # as of the latest step


class Index:
    """Not thread-safe. After an error in mid-step its codes are ahead of the file: close it and open it again."""

    def __init__(self, path: Path, secret: bytes) -> None:
        self.mid_step = False
        self.memory_mb = 0
        self.daily, self.labels = DailyFigures(), Labels()
        self.db = duckdb.connect(path, config=_SETTINGS)
        try:
            self._load(secret)
            path.chmod(0o600)
        except BaseException:
            self.db.close()
            raise

    def _load(self, secret: bytes) -> None:
        self.db.execute(f"SET max_execution_time = {MAX_QUERY_S * 1000}")
        self._threads: int = self.db.execute("SELECT current_setting('threads')").fetchall()[0][0]
        fingerprint = CodeBook(secret, ()).hash(f"{_TABLES} {BOOKS} {NUMBER_FIELDS}")
        if not self.db.execute("SHOW TABLES").fetchall():
            self.db.execute(f"BEGIN; {_TABLES} INSERT INTO origin VALUES ({fingerprint}); COMMIT")
        if self.db.execute("FROM origin").fetchall() != [(fingerprint,)]:
            raise StaleIndex
        self.book = CodeBook(secret, ((BOOKS[row[0]], *row[1:]) for row in self.db.execute("FROM codes").fetchall()))
        self._buffer = Buffer(self.book)
        self.columns = {column[0] for column in self.db.execute("FROM feedback LIMIT 0").description}
        self._positions = {row[0]: Position(*row[1:]) for row in self.db.execute("FROM positions").fetchall()}

    @property
    def query_memory_mb(self) -> int:
        """Room for the usual columns and each thread's groups. A query that needs more is given the most."""
        rows = max((position.last_slot for position in self._positions.values()), default=0)
        return min(max(rows // _ROWS_A_MB, self._threads * _MB_A_THREAD, LEAST_MEMORY_MB), MOST_MEMORY_MB)

    def allow_memory(self, limit_mb: int) -> None:
        if limit_mb != self.memory_mb:
            self.db.execute(f"SET memory_limit = '{limit_mb}MB'")
            self.memory_mb = limit_mb

    def tenant_code(self, tenant: str) -> int:
        return self.book.hash(tenant)

    def lag(self, reader: SqliteReader) -> int:
        position = self._positions.get(self.tenant_code(reader.tenant), Position())
        lag = reader.head() - position.seq
        if lag < 0:  # the SQLite file was put back to an earlier state
            raise StaleIndex
        if lag and position.seq and reader.purged() > max(position.seq, position.purged):
            raise StaleIndex  # deletions that it has not seen are gone from the feed
        return lag

    def step(self, reader: SqliteReader, recent: RecentChanges) -> None:
        """Take in the next changes. Queries see them after `save`."""
        tenant = self.tenant_code(reader.tenant)
        old, purged = self._positions.get(tenant, Position()), reader.purged()
        rows = recent.take(reader.tenant, old.seq, reader.head())
        if not rows or purged > old.seq:  # the slot of a purged row may be another's by now
            rows = reader.changes(old.seq, _STEP_ROWS)
        self.mid_step = True
        last_slot = self._buffer.add(tenant, rows, old.last_slot)
        self._positions[tenant], self.mid_step = Position(rows[-1].seq, last_slot, purged), False

    @property
    def buffer_is_full(self) -> bool:
        return self._buffer.is_full

    def save(self, tenant: str) -> None:
        """If any of the tenant's changes are buffered, write all that are."""
        buffer, tenants = self._buffer, self._buffer.stale_slots.keys()
        if self.tenant_code(tenant) not in tenants:
            return
        self.mid_step = True
        feedback, members = buffer.columns()
        for name in feedback.keys() - self.columns:
            kind = "DOUBLE" if name in NUMBER_FIELDS else f"BIGINT DEFAULT {UNSET}"
            self.db.execute(f"ALTER TABLE feedback ADD COLUMN {name} {kind}")
            self.columns.add(name)
        self.db.begin()
        for code, slots in buffer.stale_slots.items():
            self._remove(code, slots)
        self._insert("feedback", feedback)
        self._insert("members", members)
        self._save_codes()
        self._save_positions(tenants)
        self.db.commit()
        for code in filter(self.daily.follows, tenants if feedback else ()):
            self._outdate(code, feedback["ts"][feedback["tenant"] == code])
        self._buffer, self.mid_step = Buffer(self.book), False

    def _remove(self, tenant: int, slots: list[int]) -> None:
        if slots:
            self.labels.forget(tenant, stale := np.array(slots, np.int64))
            self.db.register("buffered", {"slot": stale})
            rows = f"FROM feedback WHERE tenant = {tenant} AND ref IN (SELECT slot FROM buffered)"
            if self.daily.follows(tenant):
                self._outdate(tenant, self.db.execute(f"DELETE {rows} RETURNING ts").fetchnumpy()["ts"])
            else:
                self.db.execute(f"DELETE {rows}")
            self.db.execute(f"DELETE FROM members WHERE collection IN (SELECT slot + {LARGE} FROM buffered)")
            self.db.unregister("buffered")

    def _save_codes(self) -> None:
        if added := [(BOOKS.index(name), digest, code) for name, digest, code in self.book.unsaved]:
            columns = np.array(added, np.int64).T.copy()
            self._insert("codes", dict(zip(("book", "digest", "code"), columns, strict=True)))
            self.book.unsaved.clear()

    def _save_positions(self, tenants: Iterable[int]) -> None:
        for tenant in tenants:
            seq, last_slot, purged = self._positions[tenant]
            values = f"seq = {seq}, last_slot = {last_slot}, purged = {purged}"
            [(updated,)] = self.db.execute(f"UPDATE positions SET {values} WHERE tenant = {tenant}").fetchall()
            if not updated:
                self.db.execute(f"INSERT INTO positions VALUES ({tenant}, {seq}, {last_slot}, {purged})")

    def _outdate(self, tenant: int, times_ms: Any) -> None:
        self.daily.forget(tenant, set(np.unique(times_ms // DAY_MS).tolist()))

    def _insert(self, table: str, columns: Columns) -> None:
        if columns:
            self.db.register("buffered", columns)
            self.db.execute(f"INSERT INTO {table} BY NAME FROM buffered")
            self.db.unregister("buffered")
