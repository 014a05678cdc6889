"""The dashboard's figures for one type of feedback. However many records or groups there are, the answer is small."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LABEL, During, Equals, Filter, HasMetadata
from otel_feedback.model.limits import MAX_POINTS
from otel_feedback.model.responses import ConfidenceInterval, Response
from otel_feedback.service.core import Core
from otel_feedback.service.query.intervals import mean_interval
from otel_feedback.service.query.measure import NUMERIC, read_dimension
from otel_feedback.service.scales import Scale, scale_of
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

_EXACT_VALUES = 11
_BINS = 10
_TOP_LABELS = 10
_TOP_GROUPS = 50


class Figures(Response):
    count: int
    negative: int = 0  # below the middle of the scale
    mean: float | None = None
    interval: ConfidenceInterval | None = None


class Bar(Response):
    """The records with one label, or with numbers from `low` to `high`."""

    count: int
    low: float | None = None
    high: float | None = None
    label: str | None = None


class Overview(Response):
    scale: Scale | None  # None for text feedback, which is only counted
    current: Figures
    previous: Figures
    points: list[Figures]
    previous_points: list[Figures]
    distribution: list[Bar]


class Group(Response):
    label: str | None
    current: Figures
    previous: Figures


class Groups(Response):
    groups: list[Group]
    has_more: bool


class Selection(NamedTuple):
    """`edges` bound the time buckets in Unix milliseconds; the first half of them is the previous period.

    The caller draws them, since only it knows where its days begin.
    """

    feedback_type: str
    conditions: Filter
    edges: Sequence[int]

    @property
    def middle(self) -> int:
        return self.edges[len(self.edges) // 2]

    def since(self, start_ms: int) -> Filter:
        period = During(start_ms, self.edges[-1], end_exclusive=True)
        return (Equals("feedback_type", (self.feedback_type,)), period, *self.conditions)


def overview(core: Core, tenant: str, selection: Selection) -> Overview:
    edges = selection.edges

    def work(table: Table) -> Overview:
        scale = scale_of(core, table, selection.feedback_type)
        sums: list[list[Sequence[Any]]] = [[] for _ in pairwise(edges)]
        both_periods, step_ms = selection.since(edges[0]), math.gcd(*edges)
        for row in sql.grouped(table, both_periods, _sums(scale, "true"), bucket_ms=step_ms, limit=MAX_POINTS):
            sums[bisect_right(edges, row.bucket_ms) - 1].append(row.figures)
        earlier, later = sums[: len(sums) // 2], sums[len(sums) // 2 :]
        shown = selection.since(selection.middle)
        return Overview(
            scale,
            _figures(scale, [row for bucket in later for row in bucket]),
            _figures(scale, [row for bucket in earlier for row in bucket]),
            [_figures(scale, bucket) for bucket in later],
            [_figures(scale, bucket) for bucket in earlier],
            _number_bars(table, shown, scale) if scale else _label_bars(table, shown),
        )

    return core.store.query(tenant, work)


def groups(core: Core, tenant: str, selection: Selection, by: str) -> Groups:
    """The largest groups of the current period. Records without the tag or metadata key are in none."""
    dimension = read_dimension(by)
    if dimension.field in ("value", "timestamp"):
        raise InvalidInput("expected a text field, tags or metadata.<key>", "by")
    conditions = selection.since(selection.edges[0])
    if dimension.key is not None:
        conditions += (HasMetadata(dimension.key, None),)

    def work(table: Table) -> Groups:
        scale = scale_of(core, table, selection.feedback_type)
        now, before = (_sums(scale, f"ts {sign} {selection.middle}") for sign in (">=", "<"))
        found = [
            Group(label, _figures(scale, [row[: len(now)]]), _figures(scale, [row[len(now) :]]))
            for label, row in _largest(table, conditions, dimension, now + before, _TOP_GROUPS + 2)
            if row[0] and (label is not None or dimension.field != "tags")
        ]
        return Groups(found[:_TOP_GROUPS], len(found) > _TOP_GROUPS)

    return core.store.query(tenant, work)


def _sums(scale: Scale | None, when: str) -> list[str]:
    """What `_figures` needs. In a type that has numbers, only they take part."""
    if scale is None:
        return [f"count(CASE WHEN {when} THEN 1 END)"]
    number = f"CASE WHEN {when} THEN number END"
    below = f"count(CASE WHEN {when} AND number < {sum(scale) / 2:.17e} THEN 1 END)"
    return [f"count({number})", below, f"sum({number})", f"sum({number} * number)"]


def _figures(scale: Scale | None, rows: Sequence[Sequence[Any]]) -> Figures:
    counted = [row for row in rows if row[0]]
    if scale is None or not counted:
        return Figures(sum(row[0] for row in counted))
    count, negative, total, squares = map(sum, zip(*counted, strict=True))
    return Figures(count, negative, total / count, mean_interval(count, total, squares, scale))


def _number_bars(table: Table, conditions: Filter, scale: Scale) -> list[Bar]:
    def bars(key: str) -> list[Bar]:
        rows = table.rows(
            f"SELECT count(*), min(number), max(number) FROM {table.source} "
            f"WHERE {sql.where(table, conditions, NUMERIC)} GROUP BY {key} LIMIT {_EXACT_VALUES + 1}"
        )
        return [Bar(*row) for row in sorted(rows, key=lambda row: row[1])]

    exact, (low, high) = bars("number"), scale
    if len(exact) <= _EXACT_VALUES:
        return exact
    position = f"floor((number - ({low:.17e})) * {_BINS} / {high - low or 1:.17e})"
    return bars(f"least(greatest({position}, 0), {_BINS - 1})")


def _label_bars(table: Table, conditions: Filter) -> list[Bar]:
    rows = _largest(table, conditions, Dimension(LABEL), ["count(*)"], _TOP_LABELS)
    return [Bar(row[0], label=label) for label, row in rows]


def _largest(
    table: Table, conditions: Filter, dimension: Dimension, figures: Sequence[str], limit: int
) -> list[tuple[str | None, Sequence[Any]]]:
    """The groups whose first figure is highest. Only these are given their labels, which is the costly part."""
    key, join = table.group_key(dimension, "d0")
    rows = table.rows(
        f"SELECT {key}, {table.witness([dimension])}, {', '.join(figures)} FROM {table.source} {join} "
        f"WHERE {sql.where(table, conditions)} GROUP BY {key} ORDER BY {figures[0]} DESC, {key} LIMIT {limit}"
    )
    labels = table.labels(dimension, [row[0] for row in rows], [row[1] for row in rows])
    return [(label, row[2:]) for label, row in zip(labels, rows, strict=True)]
