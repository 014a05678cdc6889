"""`otel-feedback add`, `list`, `tail` and `delete`."""

import sys
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, print_row, print_table, printable
from otel_feedback.cli.selection import filtered, read_time, with_pairs
from otel_feedback.errors import Forbidden, InvalidInput, NotFound

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient
    from otel_feedback.model.record import Feedback

NEGATIVE_ARGUMENTS = {"ignore_unknown_options": True}
"""Lets `add thumbs -1` through."""

_HEADERS = ("TIME (UTC)", "ID", "TYPE", "VALUE", "AUTHOR", "ENTITY", "STATUS", "COMMENT")
_CELL_CHARS = 24


@connected
def add(
    client: "FeedbackClient",
    feedback_type: Annotated[str, Argument(metavar="TYPE", help="Such as thumbs, rating or correction.")],
    value: Annotated[str, Argument(metavar="VALUE", help="A number, true or false (1 or -1), or text.")],
    trace: Annotated[str | None, Option(metavar="ID", help="The trace that it is about.")] = None,
    span: Annotated[str | None, Option(metavar="ID", help="The span within that trace.")] = None,
    message: Annotated[str | None, Option(metavar="ID", help="The message that it is about.")] = None,
    comment: Annotated[str | None, Option(help="Why.")] = None,
    author: Annotated[str | None, Option(metavar="ID", help="Who gives it.")] = None,
    source: Annotated[str | None, Option(help="Such as user or qa.")] = None,
    tag: Annotated[list[str] | None, Option(help="Repeat for several.")] = None,
    feedback_id: Annotated[str | None, Option("--id", metavar="ID", help="A known id is left as it is.")] = None,
    at: Annotated[str | None, Option(metavar="WHEN", help="Its time, if not now.")] = None,
    other: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other field, or metadata.KEY.")
    ] = None,
    text: Annotated[bool, Option("--text", help="Keep the value as text, whatever it looks like.")] = False,
    as_json: Json = False,
) -> None:
    """Store one piece of feedback, and print its id."""
    from otel_feedback.csv_cells import read_value

    if feedback_type.startswith("--") or (value.startswith("--") and not text):
        raise InvalidInput(f"no such option: {feedback_type if feedback_type.startswith('--') else value}")
    named = {
        "traceId": trace,
        "spanId": span,
        "messageId": message,
        "comment": comment,
        "feedbackUserId": author,
        "feedbackSource": source,
        "tags": tag,
        "feedbackId": feedback_id,
        "timestamp": read_time(at, "--at"),
    }
    written = client.create(feedback_type, value if text else read_value(value), **with_pairs(named, other, "--set"))
    if as_json:
        print_json(written)
    else:
        print(printable(written.feedback_id))


@connected
@filtered
def list_feedback(
    client: "FeedbackClient",
    filters: dict[str, Any],
    limit: Annotated[int, Option("--limit", "-n", min=0, max=10**9, help="How many; 0 is all.")] = 20,
    oldest_first: Annotated[bool, Option("--oldest-first", help="Start from the oldest.")] = False,
    as_json: Json = False,
) -> None:
    """List feedback, newest first."""
    from otel_feedback.model.record import to_json_object

    records = client.iterate(oldest_first=oldest_first, **filters)
    shown = islice(records, limit or None)
    if as_json:
        for record in shown:
            print_json(to_json_object(record))
        return
    link = _linker(client)
    if rows := [(_row(record), link(record)) for record in shown]:
        print_table(_HEADERS, *zip(*rows, strict=True))
        if next(records, None):
            note(f"More match; --limit 0 lists all {client.page(0, 1, **filters).pagination.total:,}.")
    else:
        note("No feedback matches.")


@connected
@filtered
def tail(
    client: "FeedbackClient",
    filters: dict[str, Any],
    after: Annotated[str | None, Option(metavar="CURSOR", help="Go on from a cursor; 0 is the beginning.")] = None,
    as_json: Json = False,
) -> None:
    """Print feedback as it arrives, changes or is deleted, until interrupted."""
    from otel_feedback.model.record import to_json_object

    cursor = after or client.delta(**filters).delta_cursor
    link = _linker(client)
    note(f"Watching from cursor {cursor}.")
    for change in client.watch(cursor, **filters):
        record = change.feedback
        if as_json:
            fields = to_json_object(record) if record else {"feedbackId": change.feedback_id, "deleted": True}
            print_json(fields | {"cursor": change.cursor})
        elif record:
            print_row(printable("  ".join(filter(None, _row(record)))), link(record))
        else:
            print(printable(f"deleted  {change.feedback_id}"))
        sys.stdout.flush()


@connected
def delete(
    client: "FeedbackClient",
    ids: Annotated[list[str], Argument(metavar="ID...", help="Feedback ids, or - to read one a line from stdin.")],
    traces: Annotated[bool, Option("--traces", help="The ids are traces: delete their spans and feedback.")] = False,
    organization: Annotated[str | None, Option(metavar="ID", help="Only what has this organization.")] = None,
    resource: Annotated[str | None, Option(metavar="ID", help="Only what has this resource.")] = None,
) -> None:
    """Delete feedback, or whole traces, for good. An unknown id is no error."""
    if ids == ["-"]:
        ids = [line.strip() for line in sys.stdin if line.strip()]
    scope = with_pairs({"organization_id": organization, "resource_id": resource}, (), "")
    (client.delete_traces if traces else client.delete)(ids, **scope)
    note(f"Deleted whatever matched {len(ids):,} {'trace' if traces else 'feedback'} id{'s' * (len(ids) != 1)}.")


def _linker(client: "FeedbackClient") -> Callable[["Feedback"], str | None]:
    """Gives a record's link into the team's tracing tool, if the server has a `trace_url`."""
    from otel_feedback.model.links import fill_trace_url

    try:
        template = client.capabilities().get("traceUrl")
    except (NotFound, Forbidden):  # Mastra's servers need not have the route
        template = None
    return lambda record: fill_trace_url(template, record.trace_id, record.span_id)


def _row(record: "Feedback") -> tuple[str | None, ...]:
    value = str(record.value)
    return (
        f"{record.timestamp:%Y-%m-%d %H:%M:%S}",
        record.feedback_id,
        _short(record.feedback_type),
        _short(value),
        _short(record.feedback_user_id),
        _short(record.entity_name),
        record.review_status,
        record.comment or (value if len(value) > _CELL_CHARS else None),
    )


def _short(text: str | None) -> str | None:
    return text if text is None or len(text) <= _CELL_CHARS else text[: _CELL_CHARS - 1] + "…"
