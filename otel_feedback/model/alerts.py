"""Alerts and their rules, as the API gives them."""

from typing import Literal

from otel_feedback.model.requests import FilterFields
from otel_feedback.model.responses import Response

Resolution = Literal["recovered", "quiet", "expired"]


class Alert(Response, kw_only=True):
    """Its figures are those of the moment when it fired."""

    id: str
    name: str  # of its rule
    feedback_type: str
    description: str
    group: dict[str, str]  # the agent, model or version, as a filter; empty for all of the rule's votes
    started_at: str  # the first vote that it counts
    fired_at: str
    resolved_at: str | None = None
    resolution: Resolution | None = None
    count: int
    negative_rate: float
    mean: float
    previous_negative_rate: float | None = None  # for a rule without a floor
    below: float | None = None  # for a rule with one
    filters: FilterFields  # all that it takes to select the votes counted


class RuleStatus(Response):
    name: str
    feedback_type: str
    feedback_source: str | None
    state: Literal["ok", "firing"]
    unsent: int  # messages
    last_error: str | None


class Alerts(Response):
    rules: list[RuleStatus]
    alerts: list[Alert]  # newest first
