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

_MOST_VALUES = 8192


def one_row(db: apsw.Connection, sql: str, *values: Any) -> Any:
    """Of a query that always has one. Asking for more would be another call."""
    return next(db.execute(sql, values))


def as_list(items: Iterable[Any]) -> str:
    return msgspec.json.encode(list(items)).decode()


def end_to_end(*columns: Sequence[Any]) -> list[Any]:
    """The values of the rows that these columns make."""
    values = [None] * len(columns) * len(columns[0])
    for at, column in enumerate(columns):
        values[at :: len(columns)] = column
    return values


def insert_many(db: apsw.Connection, table: str, shared: Sequence[Any], values: Sequence[Any]) -> None:
    """Insert or replace rows in "table (column, ...)". All begin with `shared`; the rest is given end to end."""
    width = table.count(",") + 1 - len(shared)
    most = _MOST_VALUES // width * width
    for start in range(0, len(values), most):
        part = values[start : start + most]
        # Sizes that are powers of two keep the prepared statements few; rows of nulls make up the size.
        rows = min(most // width, 1 << (len(part) // width - 1).bit_length())
        db.execute(_insert_sql(table, len(shared), width, rows), [*shared, *part, *[None] * (rows * width - len(part))])


@cache
def _insert_sql(table: str, shared: int, width: int, rows: int) -> str:
    columns = ["?"] * shared + [f"column{n + 1}" for n in range(width)]
    values = ",".join([f"({','.join('?' * width)})"] * rows)
    return f"INSERT OR REPLACE INTO {table} SELECT {','.join(columns)} FROM (VALUES {values}) WHERE column1 NOT NULL"
