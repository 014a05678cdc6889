"""The list of commands, and how their errors reach the user."""

import sys

import typer

from otel_feedback.cli.backup import backup, restore
from otel_feedback.cli.doctor import doctor
from otel_feedback.cli.erase import erase
from otel_feedback.cli.serve import serve
from otel_feedback.errors import FeedbackError

app = typer.Typer(
    help="Human feedback as an OpenTelemetry signal.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve)
app.command()(doctor)
app.command()(erase)
app.command()(backup)
app.command()(restore)


@app.callback()
def _root() -> None:
    pass


def run() -> None:
    try:
        app(prog_name="otel-feedback")
    except FeedbackError as error:
        sys.exit(f"error: {error}")
