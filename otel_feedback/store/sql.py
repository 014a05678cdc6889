"""Queries over a store's table, written once for every dialect."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, assert_never

from otel_feedback.errors import InvalidInput
from otel_feedback.model import filters
from otel_feedback.model.filters import Condition, Filter
from otel_feedback.model.limits import MAX_LABEL_CHARS
from otel_feedback.model.record import as_text
from otel_feedback.model.times import iso_ms
from otel_feedback.store.base import Change, Dimension, Table

_NUMERIC_DIMENSIONS = {"value": ("number", as_text), "timestamp": ("ts", iso_ms)}


class Grouped(NamedTuple):
    labels: tuple[str | None, ...]
    bucket_ms: int  # the start of its time bucket; 0 without one
    figures: tuple[Any, ...]


def where(table: Table, conditions: Filter, *extra: str) -> str:
    return " AND ".join([table.scope, *(_condition(table, c) for c in conditions), *extra])


def count(table: Table, conditions: Filter) -> int:
    return int(aggregate(table, conditions, ["count(*)"])[0])


def aggregate(table: Table, conditions: Filter, figures: Sequence[str], *extra: str) -> tuple[Any, ...]:
    [row] = table.rows(f"SELECT {', '.join(figures)} FROM {table.source} WHERE {where(table, conditions, *extra)}")
    return row


def by_time(table: Table, conditions: Filter, *, newest_first: bool, offset: int, limit: int) -> Sequence[Change]:
    direction = "DESC" if newest_first else "ASC"
    return _select(table, where(table, conditions), f"ts {direction}, ref {direction}", offset, limit)


def by_change(table: Table, conditions: Filter, *, after: int, limit: int) -> Sequence[Change]:
    return _select(table, where(table, conditions, f"seq > {after}"), "seq", 0, limit)


def grouped(
    table: Table,
    conditions: Filter,
    figures: Sequence[str],
    *extra: str,
    dimensions: Sequence[Dimension] = (),
    bucket_ms: int | None = None,
    having: str = "true",
    limit: int,
) -> list[Grouped]:
    """One row for each combination of dimensions and time bucket, in no order. More than `limit` is an error."""
    keys, joins = [], []
    for dimension in dimensions:
        numeric = _NUMERIC_DIMENSIONS.get(dimension.field)
        # A repeated dimension shares its join, or tags would pair up with each other.
        key, join = (numeric[0], "") if numeric else table.group_key(dimension, f"d{dimensions.index(dimension)}")
        keys.append(key)
        if join not in joins:
            joins.append(join)
    bucket = [table.dialect.divide.format("ts", bucket_ms)] if bucket_ms else []
    witness = table.witness([d for d in dimensions if d.field not in _NUMERIC_DIMENSIONS])
    selected = [*keys, witness, *(bucket or ["0"]), *figures]
    rows = table.rows(
        f"SELECT {', '.join(selected)} FROM {table.source} {' '.join(joins)} "
        f"WHERE {where(table, conditions, *extra)} "
        f"GROUP BY {', '.join(keys + bucket)} HAVING {having} LIMIT {limit + 1}"
    )
    if len(rows) > limit:
        raise InvalidInput(f"the answer has more than {limit} groups or points; narrow the query", "filters")
    width, step = len(keys), bucket_ms or 0
    columns = [_labels(table, dimension, rows, at, width) for at, dimension in enumerate(dimensions)]
    check_label_size(sum(sum(map(len, filter(None, column))) for column in columns))
    labels = zip(*columns, strict=True) if columns else [()] * len(rows)
    return [Grouped(texts, row[width + 1] * step, row[width + 2 :]) for texts, row in zip(labels, rows, strict=True)]


def check_label_size(chars: int) -> None:
    if chars > MAX_LABEL_CHARS:
        raise InvalidInput(f"the groups' labels exceed {MAX_LABEL_CHARS} characters; narrow the query", "filters")


def _labels(table: Table, dimension: Dimension, rows: list[Any], at: int, witness_at: int) -> list[str | None]:
    if numeric := _NUMERIC_DIMENSIONS.get(dimension.field):
        return [None if row[at] is None else numeric[1](row[at]) for row in rows]
    witnesses = {row[at]: row[witness_at] for row in rows}
    texts = dict(zip(witnesses, table.labels(dimension, [*witnesses], [*witnesses.values()]), strict=True))
    return [texts[row[at]] for row in rows]


def _select(table: Table, condition: str, order: str, offset: int, limit: int) -> Sequence[Change]:
    sql = f"SELECT ref FROM {table.source} WHERE {condition} ORDER BY {order} LIMIT {limit} OFFSET {offset}"
    return table.fetch([ref for (ref,) in table.rows(sql)])


def _condition(table: Table, condition: Condition) -> str:
    match condition:
        case filters.Equals(field, texts):
            return table.equals(field, texts) if texts else "false"
        case filters.During():
            return _between("ts", *condition.inclusive(), "{:d}")
        case filters.NumberBetween(low, high):
            return _between("number", low, high, "{:.17e}")  # with an exponent, it is read as a double
        case filters.HasTag(tag):
            return table.has_tag(tag)
        case filters.HasMetadata(key, text):
            return table.has_metadata(key, text)
        case filters.CommentContains(folded):
            return table.comment_contains(folded)
    assert_never(condition)


def _between(column: str, low: float, high: float, literal: str) -> str:
    bounds = [f"{column} {sign} {literal.format(v)}" for sign, v in ((">=", low), ("<=", high)) if math.isfinite(v)]
    return " AND ".join(bounds) or f"{column} IS NOT NULL"
