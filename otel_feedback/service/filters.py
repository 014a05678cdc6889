"""Filters with the meaning that this server's data and configuration give them."""

from collections.abc import Mapping
from typing import Any

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import Condition, Equals, Filter, Not, NumberBetween, Unresolved, parse_filter
from otel_feedback.service.core import Core
from otel_feedback.service.scales import Scales


def read_filter(core: Core, tenant: str, filters: Mapping[str, Any] | None) -> Filter:
    """It may query the store, so call it outside any query or transaction."""
    return resolve(core, tenant, parse_filter(filters))


def resolve(core: Core, tenant: str, conditions: Filter) -> Filter:
    """Scales move with the data, so whoever keeps a filter resolves it anew for each batch."""
    return tuple(
        resolved
        for condition in conditions
        for resolved in (_resolve(core, tenant, condition) if isinstance(condition, Unresolved) else [condition])
    )


def by_evaluators(core: Core) -> Equals:
    return Equals("feedback_source", tuple(sorted(core.evaluators)))


def _resolve(core: Core, tenant: str, condition: Unresolved) -> list[Condition]:
    if condition.name == "negative":
        negative = core.store.query(tenant, lambda table: Scales(core, table)).negative()
        return [negative] if condition.value else [NumberBetween(), Not(negative)]
    if condition.name == "evaluator":
        return [by_evaluators(core) if condition.value else Not(by_evaluators(core))]
    if resolver := core.resolvers.get(condition.name):
        return [resolver(core, tenant, condition.value)]
    raise InvalidInput("this server has that feature turned off", condition.name)
