"""The themes that an alert tells of."""

from collections.abc import Mapping
from typing import Any

from otel_feedback.model.responses import Response
from otel_feedback.model.themes import Status
from otel_feedback.service.core import Core
from otel_feedback.service.review.addresses import inbox_address, page_link
from otel_feedback.service.themes.query import themes

_MOST_THEMES, _LEAST_COMMENTS = 3, 2


class AlertTheme(Response):
    id: str
    name: str | None  # it is a user's words, so only for a rule that asks for comments
    description: str
    count: int
    status: Status | None
    filters: dict[str, Any]  # all that it takes to select the records counted
    url: str | None


def has_unread(core: Core, tenant: str, filters: Mapping[str, Any]) -> bool:
    """Whether comments among its negative votes are still to get their themes."""
    return _are_working(core) and themes(core, tenant, {**filters, "negative": True}).pending > 0


def themes_of_alert(core: Core, tenant: str, filters: Mapping[str, Any], *, with_names: bool) -> list[AlertTheme]:
    """The largest among its negative votes, or none if themes are not working."""
    if not _are_working(core):
        return []
    negative = {**filters, "negative": True}
    largest = [own for own in themes(core, tenant, negative).themes[:_MOST_THEMES] if own.count >= _LEAST_COMMENTS]
    # Whether a theme is new shows only against the time before the alert.
    statuses = {own.id: own.status for own in themes(core, tenant, negative | {"timestamp": None}).themes}
    found = []
    for theme in largest:
        name, status, own = theme.name if with_names else None, statuses.get(theme.id), negative | theme.filters
        description = f"{theme.count:,} comments share a {f'{status} ' if status else ''}theme"
        description += f": “{name}”" if name else ""
        found.append(
            AlertTheme(theme.id, name, description, theme.count, status, own, page_link(core, inbox_address(own)))
        )
    return found


def _are_working(core: Core) -> bool:
    return core.themes is not None and not core.themes.problem
