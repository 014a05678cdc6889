"""The dashboard's figures for one type of feedback. However many records or groups there are, the answer is small."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LABEL, During, Equals, Filter, HasMetadata
from otel_feedback.model.limits import MAX_POINTS
from otel_feedback.model.record import LIST_FIELDS, NUMBER_FIELDS
from otel_feedback.model.responses import ConfidenceInterval, Response
from otel_feedback.service.core import Core
from otel_feedback.service.query.intervals import mean_interval
from otel_feedback.service.query.measure import NUMERIC, read_dimension
from otel_feedback.service.review.records import Tone, tone
from otel_feedback.service.scales import Scale, Scales, middle, scale_of
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

_EXACT_VALUES = 11
_BINS = 10
_TOP_LABELS = 10
_TOP_GROUPS = 50
_FOR_OR_AGAINST = ((0, 1), (-1, 1))


class Figures(Response):
    count: int
    needs_review: int = 0
    negative: int = 0
    mean: float | None = None
    interval: ConfidenceInterval | None = None


class Bar(Response):
    """The records with one label, or with numbers from `low` to `high`."""

    count: int
    low: float | None = None
    high: float | None = None
    label: str | None = None
    tone: Tone = "neutral"


class Overview(Response):
    scale: Scale | None  # None for text feedback, which is only counted
    by_evaluator: bool
    is_two_way: bool  # people vote for or against, with nothing between
    current: Figures
    previous: Figures
    points: list[Figures]
    previous_points: list[Figures]
    distribution: list[Bar]
    has_themes: bool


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
    source: str | None
    conditions: Filter
    edges: Sequence[int]

    @property
    def halves(self) -> tuple[Sequence[int], Sequence[int]]:
        half = len(self.edges) // 2
        return self.edges[: half + 1], self.edges[half:]

    @property
    def unfiltered(self) -> Filter:
        of_type = Equals("feedback_type", (self.feedback_type,))
        return (of_type,) if self.source is None else (of_type, Equals("feedback_source", (self.source,)))

    def during(self, edges: Sequence[int]) -> Filter:
        return (*self.unfiltered, During(edges[0], edges[-1], end_exclusive=True), *self.conditions)


class _Metric:
    """The SQL sums for a selection, and the figures from them. In a type that has numbers, only they take part."""

    def __init__(self, core: Core, table: Table, selection: Selection) -> None:
        scales, name, source = Scales(core, table), selection.feedback_type, selection.source
        self.scale = scale_of(core, table, name) if source is None else scales.of(name, source)
        self.is_negative = sql.condition_sql(table, scales.negative())
        self._is_open = table.equals("review_status", ["needs-review"])

    def sums(self, when: str = "true") -> list[str]:
        if self.scale is None:
            return [sql.count_of(when), sql.count_of(when, self._is_open)]
        number = f"CASE WHEN {when} THEN number END"
        counts = [
            sql.count_of(when, NUMERIC),
            sql.count_of(when, NUMERIC, self._is_open),
            sql.count_of(when, self.is_negative),
        ]
        return [*counts, f"sum({number})", f"sum({number} * number)"]

    def figures(self, rows: Sequence[Sequence[Any]]) -> Figures:
        counted = [row for row in rows if row[0]]
        if not counted:
            return Figures(0)
        sums = [sum(column) for column in zip(*counted, strict=True)]
        if self.scale is None:
            return Figures(sums[0], sums[1])
        count, needs_review, negative, total, squares = sums
        return Figures(count, needs_review, negative, total / count, mean_interval(count, total, squares, self.scale))


def overview(core: Core, tenant: str, selection: Selection) -> Overview:
    def work(table: Table) -> Overview:
        metric, by_evaluator = _Metric(core, table, selection), selection.source in core.evaluators
        earlier, later = (_buckets(table, selection, edges, metric) for edges in selection.halves)
        scale, shown = metric.scale, selection.during(selection.halves[1])
        return Overview(
            scale,
            by_evaluator,
            not by_evaluator and _is_two_way(core, table, selection, scale),
            metric.figures([row for bucket in later for row in bucket]),
            metric.figures([row for bucket in earlier for row in bucket]),
            list(map(metric.figures, later)),
            list(map(metric.figures, earlier)),
            _number_bars(table, shown, scale, metric.is_negative) if scale else _label_bars(table, shown),
            core.themes is not None and not by_evaluator,
        )

    return core.store.query(tenant, work)


def groups(core: Core, tenant: str, selection: Selection, by: str) -> Groups:
    """The largest groups of the current period. Records without the tag or metadata key are in none."""
    dimension = read_dimension(by)
    if dimension.field in ("value", "timestamp", *NUMBER_FIELDS):
        raise InvalidInput("expected a text field, a list or metadata.<key>", "by")
    conditions = selection.during(selection.edges)
    if dimension.key is not None:
        conditions += (HasMetadata(dimension.key, None),)

    def work(table: Table) -> Groups:
        metric = _Metric(core, table, selection)
        now, before = (metric.sums(f"ts {sign} {selection.halves[1][0]}") for sign in (">=", "<"))
        found = [
            Group(label, metric.figures([row[: len(now)]]), metric.figures([row[len(now) :]]))
            for label, row in _largest(table, conditions, dimension, now + before, _TOP_GROUPS + 2)
            if row[0] and (label is not None or dimension.field not in LIST_FIELDS)
        ]
        return Groups(found[:_TOP_GROUPS], len(found) > _TOP_GROUPS)

    return core.store.query(tenant, work)


def _buckets(table: Table, selection: Selection, edges: Sequence[int], metric: _Metric) -> list[list[Sequence[Any]]]:
    """Each bucket's sums. Days differ in length, so the store adds up equal steps that no inner edge cuts."""
    start = edges[0]
    step_ms = math.gcd(*(edge - start for edge in edges[:-1])) or edges[-1] - start
    step = table.dialect.divide.format(f"(ts - ({start}))", step_ms)
    rows = table.groups(sql.scan(table, selection.during(edges), [step], metric.sums(), most=MAX_POINTS))
    if len(rows) > MAX_POINTS:
        raise InvalidInput("the period is too long; choose a shorter one", "edges")
    buckets: list[list[Sequence[Any]]] = [[] for _ in pairwise(edges)]
    for steps, *sums in rows:
        buckets[bisect_right(edges, start + steps * step_ms) - 1].append(sums)
    return buckets


def _is_two_way(core: Core, table: Table, selection: Selection, scale: Scale | None) -> bool:
    """It is judged on all of the type's and source's values, so that no filter changes what a figure means."""
    if scale is None or scale not in _FOR_OR_AGAINST:
        return False
    if (rule := core.types.get(selection.feedback_type)) and rule.values:
        return set(rule.values) <= set(scale)
    between = f"number > {scale[0]} AND number < {scale[1]}"
    return not sql.aggregate(table, selection.unfiltered, ["count(*)"], between)[0]


def _number_bars(table: Table, conditions: Filter, scale: Scale, is_negative: str) -> list[Bar]:
    def bars(key: str) -> list[Bar]:
        figures = ["min(number)", "max(number)", "count(*)", sql.count_of(is_negative)]
        rows = table.groups(sql.scan(table, conditions, [key], figures, NUMERIC, most=_EXACT_VALUES))
        return [
            Bar(count, least, most, tone=tone(negative == count, most == middle(scale)))
            for _, least, most, count, negative in sorted(rows)
        ]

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
    key, join = sql.group_key(table, dimension, "d0")
    query = sql.scan(table, conditions, [key], figures, most=limit, join=join)
    rows = table.groups(query._replace(highest_first=True))[:limit]
    labels = sql.labels_of(table, dimension, [row[0] for row in rows])
    return [(label, row[1:]) for label, row in zip(labels, rows, strict=True)]
