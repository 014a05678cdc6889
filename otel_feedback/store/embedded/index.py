"""The DuckDB index: a coded copy of live feedback, which follows the change feed and can always be rebuilt."""

import math
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from otel_feedback.model.limits import MAX_QUERY_S
from otel_feedback.store.embedded.codes import LARGE, UNSET, CodeBook
from otel_feedback.store.embedded.columns import BAGS, CODED_COLUMNS, Columns, to_columns
from otel_feedback.store.embedded.reader import SqliteReader
from otel_feedback.store.embedded.recent import RecentChanges

STEP_ROWS = 8192
_BOOKS = (*CODED_COLUMNS, *BAGS)

# A coded column joins `feedback` with its first value, since DuckDB pays for each one at every checkpoint.
_TABLES = """
CREATE TABLE feedback (
    tenant BIGINT NOT NULL, ref BIGINT NOT NULL, seq BIGINT NOT NULL, ts BIGINT NOT NULL, number DOUBLE,
    feedback_type BIGINT NOT NULL
);
CREATE TABLE members (kind BIGINT NOT NULL, bag BIGINT NOT NULL, key BIGINT NOT NULL, code BIGINT NOT NULL);
CREATE TABLE codes (book BIGINT, hash BIGINT, code BIGINT);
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
        self._memory_limit = ""
        self._ranges: dict[int, dict[int, tuple[float, float]]] = {}
        self.db = duckdb.connect(path, config=_SETTINGS)
        try:
            self._load(secret)
            path.chmod(0o600)
        except BaseException:
            self.db.close()
            raise

    def _load(self, secret: bytes) -> None:
        self.db.execute(f"SET max_execution_time = {MAX_QUERY_S * 1000}")
        fingerprint = CodeBook(secret, ()).hash(f"{_TABLES} {_BOOKS}")
        if not self.db.execute("SHOW TABLES").fetchall():
            self.db.execute(f"BEGIN; {_TABLES} INSERT INTO origin VALUES ({fingerprint}); COMMIT")
        if self.db.execute("FROM origin").fetchall() != [(fingerprint,)]:
            raise StaleIndex
        self.book = CodeBook(secret, ((_BOOKS[row[0]], *row[1:]) for row in self.db.execute("FROM codes").fetchall()))
        self.columns = {column[0] for column in self.db.execute("FROM feedback LIMIT 0").description}
        self._positions = {row[0]: Position(*row[1:]) for row in self.db.execute("FROM positions").fetchall()}

    def allow_memory(self, limit: str) -> None:
        if limit != self._memory_limit:
            self.db.execute(f"SET memory_limit = '{limit}'")
            self._memory_limit = limit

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

    def number_range(self, tenant: int, type_code: int) -> tuple[float, float] | None:
        """Every mean needs it for its interval, so it is kept up to date rather than scanned for."""
        if tenant not in self._ranges:
            rows = self.db.execute(
                "SELECT feedback_type, min(number), max(number) FROM feedback "
                f"WHERE tenant = {tenant} AND number IS NOT NULL GROUP BY feedback_type"
            ).fetchall()
            self._ranges[tenant] = {code: (low, high) for code, low, high in rows}
        return self._ranges[tenant].get(type_code)

    def step(self, reader: SqliteReader, recent: RecentChanges) -> None:
        """Take in the next changes."""
        tenant = self.tenant_code(reader.tenant)
        old = self._positions.get(tenant, Position())
        rows = recent.take(reader.tenant, old.seq, reader.head()) or reader.changes(old.seq, STEP_ROWS)
        seq, last_slot = max(map(attrgetter("seq"), rows)), max(map(attrgetter("slot"), rows))
        new = Position(seq, max(old.last_slot, last_slot), reader.purged())
        self.mid_step = True
        live = [row for row in rows if row.entry.sent]
        feedback, members = to_columns(live, self.book) if live else ({}, {})
        for name in feedback.keys() - self.columns:
            self.db.execute(f"ALTER TABLE feedback ADD COLUMN {name} BIGINT DEFAULT {UNSET}")
            self.columns.add(name)
        self.db.begin()
        self._remove(tenant, [row.slot for row in rows if row.slot <= old.last_slot])
        if live:
            self._add(tenant, feedback, members)
        if tenant in self._positions:
            values = f"seq = {new.seq}, last_slot = {new.last_slot}, purged = {new.purged}"
            self.db.execute(f"UPDATE positions SET {values} WHERE tenant = {tenant}")
        else:
            self.db.execute(f"INSERT INTO positions VALUES ({tenant}, {new.seq}, {new.last_slot}, {new.purged})")
        self.db.commit()
        self._positions[tenant], self.mid_step = new, False

    def _remove(self, tenant: int, slots: list[int]) -> None:
        if slots:
            self._ranges.pop(tenant, None)
            self.db.register("staged", {"slot": np.array(slots, np.int64)})
            self.db.execute(
                f"DELETE FROM feedback WHERE tenant = {tenant} AND ref IN (SELECT slot FROM staged);"
                f"DELETE FROM members WHERE bag IN (SELECT slot + {LARGE} FROM staged)"
            )
            self.db.unregister("staged")

    def _add(self, tenant: int, feedback: Columns, members: Columns) -> None:
        self._insert("feedback", feedback | {"tenant": np.full_like(feedback["ref"], tenant)})
        self._widen_ranges(tenant, feedback)
        if members:
            self._insert("members", members)
        if self.book.unsaved:
            added = [(_BOOKS.index(name), hashed, code) for name, hashed, code in self.book.unsaved]
            self._insert("codes", dict(zip(("book", "hash", "code"), np.array(added).T.copy(), strict=True)))
            self.book.unsaved.clear()

    def _widen_ranges(self, tenant: int, feedback: Columns) -> None:
        if (ranges := self._ranges.get(tenant)) is not None:
            for code, number in set(zip(feedback["feedback_type"].tolist(), feedback["number"].tolist(), strict=True)):
                if not math.isnan(number):
                    low, high = ranges.get(code, (number, number))
                    ranges[code] = min(low, number), max(high, number)

    def _insert(self, table: str, columns: Columns) -> None:
        self.db.register("staged", columns)
        self.db.execute(f"INSERT INTO {table} BY NAME FROM staged")
        self.db.unregister("staged")
