"""The list of commands, and how their errors reach the user."""

import os
import sys
from typing import Annotated

import typer

from otel_feedback.cli import insights, records, transfer
from otel_feedback.cli.alerts import alerts
from otel_feedback.cli.backup import backup, restore
from otel_feedback.cli.doctor import doctor
from otel_feedback.cli.erase import erase
from otel_feedback.cli.exporters import exporters
from otel_feedback.cli.migrate import migrate
from otel_feedback.cli.output import explain, printable
from otel_feedback.cli.serve import serve
from otel_feedback.cli.stats import stats
from otel_feedback.cli.themes import themes
from otel_feedback.errors import FeedbackError

app = typer.Typer(
    help="Human feedback as an OpenTelemetry signal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve)
app.command(context_settings=records.NEGATIVE_ARGUMENTS)(records.add)
app.command("list")(records.list_feedback)
app.command()(records.tail)
app.command()(stats)
for command in insights.COMMANDS:
    app.command()(command)
app.command()(themes)
app.command()(records.delete)
app.command()(transfer.export)
app.command("import")(transfer.import_feedback)
app.command()(transfer.rehydrate)
app.command()(doctor)
app.command()(alerts)
app.command()(exporters)
app.command()(erase)
app.command()(backup)
app.command()(restore)
app.command()(migrate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"otel-feedback {version('otel-feedback')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and stop.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def run() -> None:
    try:
        try:
            app(prog_name="otel-feedback")
        finally:
            sys.stdout.flush()
    except (FeedbackError, OSError) as error:
        # What could not be written would fail again, noisily, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        lines = map(printable, f"error: {explain(error)}".split("\n"))
        sys.exit(1 if isinstance(error, BrokenPipeError) else "\n".join(lines))
