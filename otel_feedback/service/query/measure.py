"""One aggregation: the records that it covers, the SQL figures that it needs, and the answer from them."""

from collections.abc import Sequence
from typing import Any, TypeVar

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LABEL, Equals, Filter, Not, indexed_field
from otel_feedback.model.parsing import within
from otel_feedback.model.requests import Aggregation, AnalyticsRequest
from otel_feedback.model.responses import Aggregate, Measured
from otel_feedback.service.core import Core
from otel_feedback.service.filters import read_filter
from otel_feedback.service.query.intervals import mean_interval
from otel_feedback.service.scales import scale_of
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

M = TypeVar("M", bound=Measured)
NUMERIC = "number IS NOT NULL"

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
        return self.fill(Aggregate(value=None), sql.aggregate(table, conditions, self.figures, self.taking_part))

    def fill(self, answer: M, figures: Sequence[Any]) -> M:
        count = answer.count = figures[0]
        if self._aggregation == "avg":
            answer.value = figures[1] / count if count else None
            scale = self._scale if count else None
            answer.confidence_interval = scale and mean_interval(count, figures[1], figures[2], scale)
        elif count or self._aggregation in ("count", "count_distinct"):
            answer.value = figures[-1]
        return answer
