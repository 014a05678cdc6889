"""`otel-feedback alerts`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, print_table
from otel_feedback.errors import InvalidInput

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient


@connected
def alerts(
    client: "FeedbackClient",
    name: Annotated[str | None, Argument(help="A rule's key in the config. Without it, every rule.")] = None,
    test: Annotated[bool, Option("--test", help="Send a test message to Slack and the webhook.")] = False,
    as_json: Json = False,
) -> None:
    """Show each alert rule's state and history, or send a test."""
    found = client.alerts()
    names = [rule.name for rule in found.rules]
    if name not in names and (name or (test and not names)):
        raise InvalidInput(f"name one of the rules: {', '.join(names)}" if names else "no alert rule is configured")
    found.rules = [rule for rule in found.rules if name in (None, rule.name)]
    found.alerts = [alert for alert in found.alerts if name in (None, alert.name)]
    if test:
        for rule in found.rules:
            client.test_alert(rule.name)
            note(f"Sent a test of {rule.name}.")
    elif as_json:
        print_json(found)
    elif not found.rules:
        note("No alert rule is configured.")
    else:
        rules = [(rule.name, rule.feedback_type, rule.state, rule.unsent, rule.last_error) for rule in found.rules]
        print_table(("RULE", "TYPE", "STATE", "UNSENT", "LAST ERROR"), rules)
        if found.alerts:
            print()
            history = [
                (
                    own.name,
                    own.fired_at,
                    f"{own.resolved_at} ({own.resolution})" if own.resolution else "-",
                    own.description,
                )
                for own in found.alerts
            ]
            print_table(("RULE", "FIRED", "RESOLVED", "WHAT"), history)
