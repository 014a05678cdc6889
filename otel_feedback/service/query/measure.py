"""One aggregation: the records that it covers, the SQL figures that it needs, and the answer from them."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LABEL, Equals, Filter, Not, indexed_field
from otel_feedback.model.parsing import within
from otel_feedback.model.requests import Aggregation, AnalyticsRequest
from otel_feedback.model.responses import Aggregate
from otel_feedback.service.core import Core
from otel_feedback.service.filters import read_filter
from otel_feedback.service.query.intervals import mean_intervals
from otel_feedback.service.scales import scale_of
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

NUMERIC = "number IS NOT NULL"

_LAST = chr(sys.maxunicode)
_FIGURES = {
    "count": [],
    "sum": ["sum(number)"],
    "avg": ["sum(number)", "sum(number * number)"],
    "min": ["min(number)"],
    "max": ["max(number)"],
    "count_distinct": ["count(DISTINCT number)"],
}


def conditions_of(core: Core, tenant: str, request: AnalyticsRequest) -> Filter:
    try:
        conditions = (Equals("feedback_type", (request.feedback_type,)), *read_filter(core, tenant, request.filters))
    except InvalidInput as error:
        raise within("filters", error) from None
    # As in Mastra, an empty list of types adds nothing to the one type that the request names.
    conditions = tuple(condition for condition in conditions if condition != Equals("feedback_type", ()))
    source = request.feedback_source
    return conditions if source is None else (*conditions, Equals("feedback_source", (source,)))


def read_dimension(name: str) -> Dimension:
    if name == "tag":
        return Dimension("tags")
    if name.startswith("metadata."):
        return Dimension("metadata", name.removeprefix("metadata."))
    return Dimension(name if name in ("value", "timestamp") else indexed_field(name, "groupBy").name)


class Measures(NamedTuple):
    """Columns, with a place in each for every group."""

    labels: list[list[str | None]]  # one for each dimension
    buckets_ms: list[int]
    values: list[float]
    counts: list[int]
    intervals: list[Any]


class Measure:
    """Only numbers take part, except in a count by label, where all that has one does."""

    def __init__(
        self,
        core: Core,
        table: Table,
        request: AnalyticsRequest,
        conditions: Filter,
        aggregation: Aggregation,
        group_by: Sequence[str],
    ) -> None:
        self.conditions = conditions
        self.dimensions = [read_dimension(name) for name in group_by]
        self._aggregation = aggregation
        by_label = Dimension(LABEL) in self.dimensions or (request.filters or {}).get(LABEL) is not None
        if by_label and aggregation != "count" and not table.number_range(request.feedback_type):
            raise InvalidInput("text feedback can only be counted", "aggregation")
        by_label &= aggregation == "count"
        self.figures = ["count(*)" if by_label else "count(number)", *_FIGURES.get(aggregation, [table.dialect.last])]
        # Aggregates pass over the nulls of text feedback, which is quicker than filtering them out.
        self.taking_part = sql.condition_sql(table, Not(Equals(LABEL, (None,)))) if by_label else "true"
        self._scale = scale_of(core, table, request.feedback_type) if aggregation == "avg" else None

    def total(self, table: Table, conditions: Filter) -> Aggregate:
        figures = sql.aggregate(table, conditions, self.figures, self.taking_part)
        if not figures[0]:
            value = 0 if self._aggregation in ("count", "count_distinct") else None
            return Aggregate(value=value, count=0, confidence_interval=None if self._aggregation == "avg" else UNSET)
        [interval] = self._intervals([[figure] for figure in figures])
        return Aggregate(value=self._value(figures), count=figures[0], confidence_interval=interval)

    def by_group(self, table: Table, bucket_ms: int | None, limit: int) -> Measures:
        """By time if there are buckets, or else the highest first. Ties go by label, so that all stores agree."""
        import numpy as np  # here, so that the server starts without it

        found = sql.group_columns(
            table,
            self.conditions,
            self.figures,
            self.taking_part,
            dimensions=self.dimensions,
            bucket_ms=bucket_ms,
            skip_empty=True,
            limit=limit,
        )
        buckets_ms, figures = np.array(found.buckets_ms), [*map(np.array, found.figures)]
        values, order = self._value(figures), np.array(_by_label(found), int)
        order = order[np.argsort((buckets_ms if bucket_ms else -values)[order], kind="stable")]
        # Objects that are made in their final order lie in it in memory, which halves the time to send them.
        places, figures = order.tolist(), [column[order] for column in figures]
        labels = [[column[at] for at in places] for column in found.labels]
        return Measures(
            labels, buckets_ms[order].tolist(), values[order].tolist(), figures[0].tolist(), self._intervals(figures)
        )

    def _value(self, figures: Sequence[Any]) -> Any:
        """It takes numbers or arrays."""
        return figures[1] / figures[0] if self._aggregation == "avg" else figures[-1]

    def _intervals(self, figures: Sequence[Any]) -> list[Any]:
        if self._scale:
            return mean_intervals(figures[0], figures[1], figures[2], self._scale)
        return [None if self._aggregation == "avg" else UNSET] * len(figures[0])


def _by_label(found: sql.GroupColumns) -> Sequence[int]:
    columns = ([_LAST if text is None else text for text in column] for column in found.labels)
    keys, places = list(map("\0".join, zip(*columns, strict=True))), range(len(found.buckets_ms))
    return sorted(places, key=keys.__getitem__) if keys else places
