"""Finding rows by id without writing a page of index for every row.

Ids are random, so in one large B-tree each insert dirties a page of its own. Keys instead enter a small
table and move down in sorted runs, many to a page; a search asks all three levels.
"""

import struct
from collections.abc import Sequence

import apsw

from otel_feedback.store.embedded.statements import as_list, insert_many

_CAPACITIES = (24_000, 500_000)  # of the upper levels
_LEVELS = range(len(_CAPACITIES) + 1)
_KEY_SPACE = 1 << 63
_SLICES = (8, 128)  # a move takes the part of a level that has waited longest, and so is fullest


def lookup_tables(name: str) -> str:
    columns = "(key INTEGER, slot INTEGER, PRIMARY KEY (key, slot)) WITHOUT ROWID"
    return "\n".join(f"CREATE TABLE {name}_{level} {columns};" for level in _LEVELS)


def pack_keys(keys: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(keys)}q", *keys)


def unpack_keys(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // 8}q", packed)


def matching(name: str) -> str:
    """A subquery of (key, slot) for the keys in the list that is parameter 1, once for each time they are listed."""
    levels = (f"SELECT k.key, slot FROM json_each(?1) CROSS JOIN {name}_{n} AS k ON k.key = value" for n in _LEVELS)
    return f"({' UNION ALL '.join(levels)})"


class LookupWriter:
    def __init__(self, db: apsw.Connection, name: str) -> None:
        self._db = db
        self._tables = [f"{name}_{level}" for level in _LEVELS]
        # Estimates: they only decide when keys move, so a rollback or a deletion may leave them high.
        self._sizes = [*map(self._count, self._tables[:-1]), 0]
        self._turns = [0] * len(_CAPACITIES)

    def add(self, keys_and_slots: Sequence[int]) -> None:
        """Add pairs, given end to end."""
        insert_many(self._db, f"{self._tables[0]} (key, slot)", (), keys_and_slots)
        self._sizes[0] += len(keys_and_slots) // 2
        for level, capacity in enumerate(_CAPACITIES):
            while self._sizes[level] > capacity:
                self._move_down(level)

    def remove(self, pairs: Sequence[tuple[int, int]]) -> None:
        if pairs:
            listed, each = as_list(pairs), "(SELECT value ->> 0, value ->> 1 FROM json_each(?))"
            for table in self._tables:
                self._db.execute(f"DELETE FROM {table} WHERE (key, slot) IN {each}", (listed,))

    def _move_down(self, level: int) -> None:
        upper, lower = self._tables[level : level + 2]
        self._turns[level] += 1
        width = _KEY_SPACE // _SLICES[level]
        start = self._turns[level] * width % _KEY_SPACE
        part = f"WHERE key BETWEEN {start} AND {start + width - 1}"
        self._db.execute(f"INSERT OR IGNORE INTO {lower} SELECT * FROM {upper} {part}")
        self._db.execute(f"DELETE FROM {upper} {part}")
        moved = self._db.changes()
        self._sizes[level + 1] += moved
        self._sizes[level] = self._sizes[level] - moved if start else self._count(upper)

    def _count(self, table: str) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {table}").get)
