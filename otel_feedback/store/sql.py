"""Queries over a store's table, written once for every dialect."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, assert_never

from otel_feedback.errors import InvalidInput
from otel_feedback.model import bands, filters
from otel_feedback.model.filters import Condition, Filter
from otel_feedback.model.limits import MAX_LABEL_CHARS, MAX_POINTS
from otel_feedback.model.record import NUMBER_FIELDS, as_text
from otel_feedback.model.times import iso_ms
from otel_feedback.store.base import Change, Dimension, Table
from otel_feedback.store.scan import DAY_MS, Scan, during_sql

DEEP_ROWS = 5000
_STRETCHES = 256
_NUMERIC_LABELS: dict[str, Callable[[Any], str | None]] = {
    "value": as_text,
    "timestamp": iso_ms,
    **dict.fromkeys(NUMBER_FIELDS, bands.LABELS.__getitem__),
}


class Grouped(NamedTuple):
    labels: tuple[str | None, ...]
    bucket_ms: int  # the start of its time bucket; 0 without one
    figures: tuple[Any, ...]


class GroupColumns(NamedTuple):
    """The same for all groups at once, which is several times quicker where they are many."""

    labels: Sequence[Sequence[str | None]]  # a column for each dimension
    buckets_ms: Sequence[int]
    figures: Sequence[Sequence[Any]]


def where(table: Table, conditions: Filter, *extra: str) -> str:
    return " AND ".join([table.scope, *(condition_sql(table, c) for c in conditions), *extra])


def count_of(*tests: str) -> str:
    """The figure that counts the rows which pass all of them."""
    return f"count(CASE WHEN {' AND '.join(tests)} THEN 1 END)"


def scan(
    table: Table,
    conditions: Filter,
    keys: Sequence[str],
    figures: Sequence[str],
    *extra: str,
    most: int,
    join: str = "",
) -> Scan:
    """For `Table.groups`."""
    ends = [own.inclusive() for own in conditions if isinstance(own, filters.During)]
    first_ms, last_ms = max([-math.inf, *(own[0] for own in ends)]), min([math.inf, *(own[1] for own in ends)])
    others = tuple(own for own in conditions if not isinstance(own, filters.During))
    return Scan(f"{table.source} {join}", where(table, others, *extra), first_ms, last_ms, keys, figures, most)


def aggregate(table: Table, conditions: Filter, figures: Sequence[str], *extra: str) -> tuple[Any, ...]:
    [row] = table.groups(scan(table, conditions, (), figures, *extra, most=1))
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


def grouped(table: Table, conditions: Filter, figures: Sequence[str], *extra: str, **options: Any) -> list[Grouped]:
    """`group_columns`, as rows."""
    found = group_columns(table, conditions, figures, *extra, **options)
    labels, numbers = (zip(*own, strict=True) if own else repeat(()) for own in (found.labels, found.figures))
    return list(map(Grouped, labels, found.buckets_ms, numbers))


def group_columns(
    table: Table,
    conditions: Filter,
    figures: Sequence[str],
    *extra: str,
    dimensions: Sequence[Dimension] = (),
    bucket_ms: int | None = None,
    skip_empty: bool = False,
    limit: int,
) -> GroupColumns:
    """A group for each combination of dimensions and time bucket, in no order. More than `limit` is an error."""
    keys, joins = [], []
    for dimension in dimensions:
        # A repeated dimension shares its join, or tags would pair up with each other.
        key, join = group_key(table, dimension, f"d{dimensions.index(dimension)}")
        keys.append(key)
        if join not in joins:
            joins.append(join)
    bucket = [table.dialect.divide.format("ts", bucket_ms)] if bucket_ms else []
    query = scan(table, conditions, keys + bucket, figures, *extra, most=limit, join=" ".join(joins))
    is_within_days = DAY_MS % bucket_ms == 0 if bucket_ms else False
    rows = table.groups(query._replace(skip_empty=skip_empty, is_within_days=is_within_days))
    if len(rows) > limit:
        raise InvalidInput(f"the answer has more than {limit} groups or points; narrow the query", "filters")
    columns = [list(map(itemgetter(at), rows)) for at in range(len(query.keys) + len(figures))]
    labels = [labels_of(table, dimension, column) for dimension, column in zip(dimensions, columns, strict=False)]
    check_label_size(sum(sum(map(len, filter(None, column))) for column in labels))
    starts_ms = [number * bucket_ms for number in columns[len(keys)]] if bucket_ms else [0] * len(rows)
    return GroupColumns(labels, starts_ms, columns[len(query.keys) :])


def check_label_size(chars: int) -> None:
    if chars > MAX_LABEL_CHARS:
        raise InvalidInput(f"the groups' labels exceed {MAX_LABEL_CHARS} characters; narrow the query", "filters")


def group_key(table: Table, dimension: Dimension, alias: str) -> tuple[str, str]:
    """As `Table.group_key`, for numbers too."""
    if dimension.field in NUMBER_FIELDS:
        column = table.number(dimension.field)
        cases = (f"WHEN {column} < {edge:.17e} THEN {at}" for at, edge in enumerate(bands.EDGES[1:]))
        return f"CASE WHEN {column} IS NULL THEN NULL {' '.join(cases)} ELSE {len(bands.EDGES) - 1} END", ""
    if dimension.field in _NUMERIC_LABELS:
        return "number" if dimension.field == "value" else "ts", ""
    return table.group_key(dimension, alias)


def labels_of(table: Table, dimension: Dimension, keys: Sequence[Any]) -> list[str | None]:
    if label := _NUMERIC_LABELS.get(dimension.field):
        return [None if key is None else label(key) for key in keys]
    return table.labels(dimension, keys)


def _select(table: Table, condition: str, order: str, offset: int, limit: int) -> Sequence[Change]:
    sql = f"SELECT ref FROM {table.source} WHERE {condition} ORDER BY {order} LIMIT {limit} OFFSET {offset}"
    return table.fetch([ref for (ref,) in table.rows(sql)])


def condition_sql(table: Table, condition: Condition) -> str:
    match condition:
        case filters.Equals(field, texts):
            return table.equals(field, texts) if texts else "false"
        case filters.During():
            return during_sql(*condition.inclusive())
        case filters.NumberBetween(low, high, field):
            column = "number" if field == "value" else table.number(field)
            return _between(column, low, high)
        case filters.Contains(field, text):
            return table.contains(field, text)
        case filters.HasMetadata(key, text):
            return table.has_metadata(key, text)
        case filters.Search(folded, in_values):
            return table.search(folded, in_values)
        case filters.Negative(middles):
            return _below(table, "feedback_type", middles)
        case filters.Not(inner):
            return f"NOT coalesce({condition_sql(table, inner)}, false)"
        case filters.Unresolved(name):
            raise TypeError(f"the filter {name} has not been resolved")
    assert_never(condition)


def _below(table: Table, field: str, middles: Mapping[str, float | Mapping[str, float]]) -> str:
    sharing: dict[str, list[str]] = {}
    for text, middle in middles.items():
        test = _below(table, "feedback_source", middle) if isinstance(middle, Mapping) else f"number < {middle:.17e}"
        sharing.setdefault(test, []).append(text)
    return (
        f"({' OR '.join(f'({table.equals(field, texts)} AND {test})' for test, texts in sharing.items()) or 'false'})"
    )


def _between(column: str, low: float, high: float) -> str:
    """With an exponent, a number is read as a double."""
    bounds = [f"{column} {sign} {end:.17e}" for sign, end in ((">=", low), ("<=", high)) if math.isfinite(end)]
    return " AND ".join(bounds) or f"{column} IS NOT NULL"
