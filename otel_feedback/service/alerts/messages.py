"""Telling Slack or a webhook of an alert. Its drivers and comments are read as it is sent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from otel_feedback.errors import InvalidInput, NotFound, Unavailable
from otel_feedback.model.alerts import Alert
from otel_feedback.model.filters import During
from otel_feedback.model.ids import random_id
from otel_feedback.model.insights import Driver, DriversRequest
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.otlp.sender import Outcome
from otel_feedback.service.alerts.config import Rule
from otel_feedback.service.alerts.state import unix_ms
from otel_feedback.service.core import Core
from otel_feedback.service.filters import read_filter
from otel_feedback.service.insights.drivers import find_drivers
from otel_feedback.service.notify import slack
from otel_feedback.service.notify.config import Hook, SignedHook
from otel_feedback.service.notify.webhook import WebhookSender, event_body
from otel_feedback.service.review.addresses import inbox_address, page_link
from otel_feedback.service.themes.alerts import AlertTheme, has_unread, themes_of_alert
from otel_feedback.store import sql

_MOST_DRIVERS = 3
_COMPARED_MS = 7 * 86_400_000
_COMMENT_CHARS = 500
_THEMES_WAIT_MS = 20_000
_ENDINGS = {
    "recovered": "Feedback is back to normal.",
    "quiet": "These answers get no more votes.",
    "expired": "It has not recovered, but it has lasted four weeks or its rule has changed.",
}


class Notice(NamedTuple):
    alert: Alert
    drivers: list[Driver]
    comments: list[str]
    url: str | None
    themes: Sequence[AlertTheme] = ()
    is_test: bool = False

    @property
    def event(self) -> str:
        return "resolved" if self.alert.resolved_at else "fired"


def awaits_themes(core: Core, rule: Rule, alert: Alert) -> bool:
    """It is told only once, so it waits a little for its comments to be read."""
    has_time = abs(core.now_ns() // NS_PER_MS - unix_ms(alert.fired_at)) < _THEMES_WAIT_MS
    return has_time and has_unread(core, rule.tenant, alert.filters)


def prepare(core: Core, rule: Rule, alert: Alert, *, is_resolution: bool) -> Notice:
    url = page_link(core, inbox_address(alert.filters))
    if is_resolution:
        return Notice(alert, [], [], url)
    alert = msgspec.structs.replace(alert, resolved_at=None, resolution=None)  # after an outage it may be over
    themes = themes_of_alert(core, rule.tenant, alert.filters, with_names=rule.comments > 0)
    return Notice(alert, _drivers(core, rule, alert), _comments(core, rule, alert), url, themes)


def send(hook: Hook, notice: Notice) -> Outcome:
    """One attempt; never raises."""
    alert = notice.alert
    if isinstance(hook, SignedHook):
        data: dict[str, Any] = msgspec.to_builtins(alert) | {"drivers": notice.drivers, "url": notice.url}
        data |= ({"comments": notice.comments} if notice.comments else {}) | ({"test": True} if notice.is_test else {})
        data |= {"themes": notice.themes} if notice.themes else {}
        body = event_body(f"alert.{notice.event}", alert.resolved_at or alert.fired_at, data)
        with WebhookSender(hook.destination(), hook.key()) as webhook:
            return webhook.post_event(f"alert_{alert.id}_{notice.event}", body)
    title = f"{'Test' if notice.is_test else 'Resolved' if alert.resolution else 'Feedback alert'}: {alert.name}"
    text = f"{_ENDINGS[alert.resolution]} It was: {alert.description}" if alert.resolution else alert.description
    blocks = [slack.header(title), slack.section(text)]
    if notice.drivers:
        blocks += [slack.section(f"• {driver.description}") for driver in notice.drivers]
        blocks.append(slack.small_print("These go with negative feedback; that does not prove a cause."))
    for theme in notice.themes:
        blocks += [slack.section(theme.description), *slack.links({"Read them": theme.url})]
    blocks += [slack.section(f"“{comment}”") for comment in notice.comments]
    with slack.SlackSender(hook.destination()) as sender:
        return sender.post_message(f"{title}. {text}", blocks + slack.links({"Open these votes": notice.url}))


def send_test(core: Core, tenant: str, name: str) -> None:
    """At once, from this server, and leaving no trace in the rule's history."""
    rule = core.alerts.get(name)
    if rule is None or rule.tenant != tenant:
        raise NotFound("no alert rule has that name")
    if not rule.hooks:
        raise InvalidInput("this rule has no slack or webhook to send to", "name")
    now = iso_ms(core.now_ns() // NS_PER_MS)
    alert = Alert(
        id=random_id(),
        name=name,
        feedback_type=rule.type,
        description="This is a test. Nothing is wrong.",
        group={},
        started_at=now,
        fired_at=now,
        count=0,
        negative_rate=0.0,
        mean=0.0,
        filters=rule.filters(),
    )
    notice = Notice(alert, [], [], page_link(core, inbox_address(alert.filters)), is_test=True)
    outcomes = {kind: send(hook, notice) for kind, hook in rule.hooks.items()}
    if failed := [f"{kind}: {own.message}" for kind, own in outcomes.items() if own.status != "accepted"]:
        raise Unavailable(f"the test did not arrive ({'; '.join(failed)})")


def _drivers(core: Core, rule: Rule, alert: Alert) -> list[Driver]:
    """What explains the change from the week before, or failing that, what the negative votes have in common."""
    request = DriversRequest(feedback_type=rule.type, filters=alert.filters)
    conditions, start_ms = read_filter(core, rule.tenant, alert.filters), unix_ms(alert.started_at)
    for earlier in During(start_ms - _COMPARED_MS, start_ms - 1), None:
        found = find_drivers(core, rule.tenant, request, conditions, earlier).drivers
        if worse := [
            own for own in found if (own.negative_rate or 0) > (own.other_negative_rate or 0) and own.kind != "better"
        ]:
            return worse[:_MOST_DRIVERS]
    return []


def _comments(core: Core, rule: Rule, alert: Alert) -> list[str]:
    if not rule.comments:
        return []
    conditions = read_filter(core, rule.tenant, {"comment": ""} | alert.filters | {"negative": True})
    latest = core.store.query(
        rule.tenant, lambda table: sql.by_time(table, conditions, newest_first=True, offset=0, limit=rule.comments)
    )
    return [(change.entry.filled().comment or "")[:_COMMENT_CHARS] for change in latest]
