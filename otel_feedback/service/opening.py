"""Putting the core together."""

from functools import partial
from typing import Any

from otel_feedback.model.filters import Condition, Raters
from otel_feedback.service.core import Core
from otel_feedback.service.write.recheck import recheck
from otel_feedback.store.base import Store


def open_core(store: Store, **settings: Any) -> Core:
    """A core that has told its store how to check writes that raced. The settings are `Core`'s fields."""
    core = Core(store, **settings)
    core.resolvers["disagreement"] = _disagreeing
    core.resolvers["theme"] = _in_theme
    store.recheck_with(partial(recheck, core))
    return core


def _disagreeing(core: Core, tenant: str, raters: Raters) -> Condition:
    from otel_feedback.service.insights.agreement import disagreeing  # here, to keep NumPy out of start-up

    return disagreeing(core, tenant, raters)


def _in_theme(core: Core, tenant: str, theme: str) -> Condition:
    from otel_feedback.service.themes.query import in_theme

    return in_theme(core, tenant, theme)
