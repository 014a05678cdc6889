"""`otel-feedback exporters`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from typer import Argument, Option

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, print_table
from otel_feedback.errors import InvalidInput

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient


@connected
def exporters(
    client: "FeedbackClient",
    name: Annotated[str | None, Argument(help="An exporter's key in the config, such as otlp_grpc/vendor.")] = None,
    parked: Annotated[bool, Option("--parked", help="List the records that it refused, and why.")] = False,
    replay: Annotated[bool, Option("--replay", help="Send its parked records again.")] = False,
    ids: Annotated[list[str] | None, Option("--id", help="With --replay: only this record. Repeatable.")] = None,
    backfill: Annotated[bool, Option("--backfill", help="Send all stored feedback that it lacks.")] = False,
    resend: Annotated[bool, Option("--resend", help="With --backfill: also what it has acknowledged.")] = False,
    resume: Annotated[bool, Option("--resume", help="After a restore: let all exporters send again.")] = False,
    as_json: Json = False,
) -> None:
    """Show each exporter's backlog, lag, parked records and last error; replay, backfill or resume."""
    if parked + replay + backfill + resume > 1:
        raise InvalidInput("give only one of --parked, --replay, --backfill and --resume")
    if resume and name:
        raise InvalidInput("--resume takes no name: a restore holds all exporters, and they resume together")
    if (ids and not replay) or (resend and not backfill):
        raise InvalidInput("--id goes with --replay, and --resend with --backfill")
    statuses = client.request("GET", "/exporters")["exporters"]
    names = [status["name"] for status in statuses]
    if name not in names and (name or parked or replay or backfill):
        raise InvalidInput(f"name one of the exporters: {', '.join(names)}" if names else "no exporter is configured")
    path = f"/exporters/{quote(name or '')}"
    if resume:
        client.request("POST", "/exporters/resume")
        held = [status["name"] for status in statuses if status["state"] == "held"]
        note(f"Resumed {', '.join(held)}." if held else "No exporter was held.")
    elif replay:
        client.request("POST", f"{path}/replay", body={"feedbackIds": ids or None})
        note(f"Replay requested. `otel-feedback exporters {name}` shows how it goes.")
    elif backfill:
        client.request("POST", f"{path}/backfill", body={"resend": resend})
        note(f"Backfill requested. `otel-feedback exporters {name}` shows how it goes.")
    elif as_json:
        for value in _parked(client, path) if parked else (s for s in statuses if name in (None, s["name"])):
            print_json(value)
    elif parked:
        rows = [(record["feedbackId"], record["changedAt"], record["reason"]) for record in _parked(client, path)]
        print_table(("FEEDBACK", "CHANGED", "REASON"), rows)
    elif statuses:
        headers = "EXPORTER", "STATE", "BACKLOG", "LAG", "WAITING", "PARKED", "DELIVERED", "LAST ERROR"
        print_table(headers, [_row(status) for status in statuses if name in (None, status["name"])])
    else:
        note("No exporter is configured.")


def _parked(client: "FeedbackClient", path: str) -> Iterator[Any]:
    page: dict[str, Any] = {"next": ""}
    while page["next"] is not None:
        page = client.request("GET", f"{path}/parked", params={"after": page["next"]})
        yield from page["parked"]


def _row(status: dict[str, Any]) -> list[object]:
    error, at = status["lastError"], status["lastErrorAt"]
    counts = status["waiting"], status["parked"], status["delivered"]
    return [
        status["name"],
        status["state"],
        status["backlog"],
        f"{status['lagSeconds']:.0f}s",
        *counts,
        f"{error} ({at})" if at else error,
    ]
