"""Bulk work in few SQLite calls.

Each call gives up the GIL and may wait for it again, so a call per row would crawl beside a busy thread.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import apsw
import msgspec

EACH = "(SELECT value FROM json_each(?))"
"""After IN: the items of a parameter made by `as_list`."""

_MOST_ROWS = 1024


def as_list(items: Iterable[Any]) -> str:
    return msgspec.json.encode(list(items)).decode()


def insert_many(db: apsw.Connection, table: str, shared: Sequence[Any], values: Sequence[Any]) -> None:
    """Insert or replace rows in "table (column, ...)". All begin with `shared`; the rest is given end to end."""
    width, start = table.count(",") + 1 - len(shared), 0
    while start < len(values):
        # Sizes that are powers of two keep the prepared statements few.
        rows = min(_MOST_ROWS, 1 << ((len(values) - start) // width).bit_length() - 1)
        db.execute(_insert_sql(table, len(shared), width, rows), [*shared, *values[start : start + rows * width]])
        start += rows * width


@cache
def _insert_sql(table: str, shared: int, width: int, rows: int) -> str:
    columns = ["?"] * shared + [f"column{n + 1}" for n in range(width)]
    row = f"({','.join('?' * width)})"
    return f"INSERT OR REPLACE INTO {table} SELECT {','.join(columns)} FROM (VALUES {','.join([row] * rows)})"
