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


def insert_many(db: apsw.Connection, table: str, width: int, values: Sequence[Any]) -> None:
    """Insert or replace rows of `width` columns, given end to end."""
    start = 0
    while start < len(values):
        # Sizes that are powers of two keep the prepared statements few.
        rows = min(_MOST_ROWS, 1 << ((len(values) - start) // width).bit_length() - 1)
        db.execute(_insert_sql(table, width, rows), values[start : start + rows * width])
        start += rows * width


@cache
def _insert_sql(table: str, width: int, rows: int) -> str:
    row = f"({','.join('?' * width)})"
    return f"INSERT OR REPLACE INTO {table} VALUES {','.join([row] * rows)}"
