"""The values found on a tenant's feedback."""

import msgspec

from otel_feedback.model.filters import Filter
from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.service.core import Core
from otel_feedback.service.query.measure import read_dimension
from otel_feedback.service.scales import Scales
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table


class TypeSummary(msgspec.Struct, rename="camel"):
    """The feedback of one type from one source."""

    feedback_type: str
    feedback_source: str
    count: int
    numeric_count: int
    scale: tuple[float, float] | None
    is_evaluator: bool


def values(core: Core, tenant: str, dimension: str, conditions: Filter = ()) -> list[str]:
    """The distinct texts of anything that can be grouped by, sorted."""
    dimensions = [read_dimension(dimension)]
    rows = core.store.query(tenant, lambda t: sql.grouped(t, conditions, [], dimensions=dimensions, limit=MAX_GROUPS))
    return sorted(text for row in rows if (text := row.labels[0]))


def types(core: Core, tenant: str, conditions: Filter = ()) -> list[TypeSummary]:
    """Each pair of type and source, the commonest first."""

    def work(table: Table) -> list[TypeSummary]:
        dimensions = [Dimension("feedback_type"), Dimension("feedback_source")]
        rows = sql.grouped(table, conditions, ["count(*)", "count(number)"], dimensions=dimensions, limit=MAX_GROUPS)
        scales = Scales(core, table)
        return [
            TypeSummary(
                name or "", source or "", count, numeric, scales.of(name or "", source or ""), source in core.evaluators
            )
            for (name, source), _, (count, numeric) in rows
        ]

    return sorted(core.store.query(tenant, work), key=lambda s: (-s.count, s.feedback_type, s.feedback_source))
