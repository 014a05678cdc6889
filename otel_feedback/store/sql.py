"""Queries over a store's table, written once for every dialect."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple, assert_never

from otel_feedback.errors import InvalidInput
from otel_feedback.model import filters
from otel_feedback.model.filters import Condition, Filter
from otel_feedback.model.limits import MAX_LABEL_CHARS, MAX_POINTS
from otel_feedback.model.record import as_text
from otel_feedback.model.times import iso_ms
from otel_feedback.store.base import Change, Dimension, Table

DEEP_ROWS = 5000
_STRETCHES = 256
_NUMERIC_DIMENSIONS = {"value": ("number", as_text), "timestamp": ("ts", iso_ms)}


class Grouped(NamedTuple):
    labels: tuple[str | None, ...]
    bucket_ms: int  # the start of its time bucket; 0 without one
    figures: tuple[Any, ...]


def where(table: Table, conditions: Filter, *extra: str) -> str:
    return " AND ".join([table.scope, *(_condition(table, c) for c in conditions), *extra])


def aggregate(table: Table, conditions: Filter, figures: Sequence[str], *extra: str) -> tuple[Any, ...]:
    [row] = table.rows(f"SELECT {', '.join(figures)} FROM {table.source} WHERE {where(table, conditions, *extra)}")
    return row


def by_time(table: Table, conditions: Filter, *, newest_first: bool, offset: int, limit: int) -> Sequence[Change]:
    direction = "DESC" if newest_first else "ASC"
    return _select(table, where(table, conditions), f"ts {direction}, ref {direction}", offset, limit)


def page(
    table: Table, conditions: Filter, *, newest_first: bool, offset: int, limit: int
) -> tuple[int, Sequence[Change]]:
    """The total, and `by_time`. Sorting is the costly part, so it is kept to a stretch of time that holds the page."""
    total, first_ms, last_ms = aggregate(table, conditions, ["count(*)", "min(ts)", "max(ts)"])
    if offset >= total:
        return total, ()

    def between(*ends_ms: int, skipped: int = 0) -> Sequence[Change]:
        narrowed = (*conditions, filters.During(min(ends_ms), max(ends_ms)))
        return by_time(table, narrowed, newest_first=newest_first, offset=offset - skipped, limit=limit)

    if offset >= DEEP_ROWS:
        width_ms = (last_ms - first_ms) // _STRETCHES + 1
        rows = grouped(table, conditions, ["count(*)"], bucket_ms=width_ms, limit=MAX_POINTS)
        rows.sort(key=attrgetter("bucket_ms"), reverse=newest_first)
        before = [0, *accumulate(row.figures[0] for row in rows)]
        start, end = bisect_right(before, offset) - 1, bisect_left(before, offset + limit)
        starts_ms = [row.bucket_ms for row in rows[start:end]]
        found = between(min(starts_ms), max(starts_ms) + width_ms - 1, skipped=before[start]) if starts_ms else ()
        return total, found
    # Records are seldom spread evenly, so the stretch is generous, and a guess that falls short is made good.
    near_ms, far_ms = (last_ms, first_ms) if newest_first else (first_ms, last_ms)
    if total > DEEP_ROWS:
        guess_ms = near_ms + (far_ms - near_ms) * min(16 * (offset + limit), total) // total
        if len(found := between(near_ms, guess_ms)) == limit:
            return total, found
    return total, between(near_ms, far_ms)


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
