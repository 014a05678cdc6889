"""From the command's options to its summary."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from otel_feedback.cli.importing.cells import word_key
from otel_feedback.cli.importing.columns import field_named
from otel_feedback.cli.importing.files import read_rows
from otel_feedback.cli.importing.rows import DateOrder, Reading, Record, Row
from otel_feedback.cli.importing.sending import Counts, check_all, send_all
from otel_feedback.cli.output import note, print_json, printable
from otel_feedback.client.clients import FeedbackClient
from otel_feedback.csv_cells import read_value
from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import as_text
from otel_feedback.model.transfer import STATE

_RECORDS_SHOWN, _CHARS_SHOWN = 5, 100


def reading_of(
    columns: Sequence[str],
    skipped: Sequence[str],
    feedback_type: str | None,
    values: Sequence[str],
    date_order: DateOrder | None,
    timezone: str | None,
) -> Reading:
    fields = {title: field_named(name) for title, name in _pairs(columns, "--column", "'Bot answer=answer'")}
    meanings = {word_key(word): read_value(meant) for word, meant in _pairs(values, "--value", "great=5")}
    return Reading(fields, skipped, feedback_type, meanings, date_order, _zone(timezone))


def run(client: FeedbackClient, path: Path, encoding: str, reading: Reading, dry_run: bool, as_json: bool) -> Counts:
    with _opened(path, encoding) as lines:
        rows = read_rows(lines, path.suffix.lower(), reading)
        counts = _preview(rows, reading, as_json) if dry_run else send_all(client, rows, reading)
    for text in (*reading.notes, *(f"{what}: {count:,}." for what, count in reading.tallies.items())):
        note(text)
    if counts == Counts():
        note("The file holds no records.")
    spans = f", and {counts.spans:,} span{'s' * (counts.spans > 1)}" if counts.spans else ""
    if dry_run:
        note(f"Nothing was sent. {counts.changed:,} read, {counts.rejected:,} rejected{spans}.")
    elif as_json:
        print_json({name: count for name, count in vars(counts).items() if count or name != "spans"})
    else:
        print(f"{counts.changed:,} imported, {counts.unchanged:,} unchanged, {counts.rejected:,} rejected{spans}")
    return counts


def _preview(rows: Iterator[Row], reading: Reading, as_json: bool) -> Counts:
    room = iter(range(_RECORDS_SHOWN))

    def show(place: str, record: Record) -> None:
        said = {"answer" if role == "assistant" else "question": text for role, text in record.conversation[-2:]}
        fields = {name: value for name, value in (record.fields | said).items() if name != STATE and value != ""}
        if as_json:
            print_json(fields)
        elif next(room, None) is not None:
            print(printable(place))
            for name, value in fields.items():
                text = repr(value) if name == "value" else as_text(value) or ""
                print(printable(f"  {name:<14} {text[:_CHARS_SHOWN]}{'…' * (len(text) > _CHARS_SHOWN)}"))

    return check_all(rows, reading, show)


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    try:
        source = sys.stdin.fileno() if str(path) == "-" else path
        file = open(source, encoding=encoding, errors="surrogateescape", newline="")  # noqa: SIM115, PTH123
    except LookupError:
        raise InvalidInput(f"there is no encoding {encoding!r}", "--encoding") from None
    with file:
        try:
            yield file
        except UnicodeError:
            raise InvalidInput(f"the file is not {encoding} text", "--encoding") from None


def _pairs(texts: Sequence[str], option: str, example: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        left, _, right = map(str.strip, text.rpartition("="))
        if not (left and right):
            raise InvalidInput(f"write {text!r} with an equals sign, as in {example}", option)
        yield left, right


def _zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"there is no zone {name!r}; use a name such as UTC or Europe/Paris", "--timezone") from None
