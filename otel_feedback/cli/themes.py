"""`otel-feedback themes`."""

from typing import TYPE_CHECKING, Any

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, printable
from otel_feedback.cli.selection import filtered

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient

_BARS = "_▁▂▃▄▅▆▇█"


@connected
@filtered
def themes(client: "FeedbackClient", filters: dict[str, Any], as_json: Json = False) -> None:
    """Group people's comments by meaning."""
    found = client.themes(**filters)
    if as_json:
        print_json(found)
        return
    for theme in found.themes:
        negative = "" if theme.negative_rate is None else f", {theme.negative_rate:.0%} negative"
        trend = "".join(_BARS[-(-count * (len(_BARS) - 1) // max(theme.trend))] for count in theme.trend)
        print(printable(theme.name) + (f"  [{theme.status}]" if theme.status else ""))
        print(f"  {_comments(theme.count)}{negative}  {trend}  --where theme={theme.id}")
        print("".join(f"  > {printable(example)}\n" for example in theme.examples))
    if found.other:
        print(f"{_comments(found.other)} in no theme  --where theme=other")
    if found.pending:
        note(f"{_comments(found.pending)} not yet read.")
    elif not (found.themes or found.other):
        note("No comments match.")


def _comments(count: int) -> str:
    return f"{count:,} comment{'s' * (count != 1)}"
