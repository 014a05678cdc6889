"""`otel-feedback export`, `import` and `rehydrate`."""

import codecs
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, printable, progress
from otel_feedback.cli.selection import filtered
from otel_feedback.errors import InvalidInput

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient


@connected
@filtered
def export(
    client: "FeedbackClient",
    filters: dict[str, Any],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Written only if the export is whole.")
    ] = None,
    form: Annotated[
        Literal["jsonl", "csv"] | None,
        Option("--format", metavar="FORMAT", help="jsonl or csv; by default csv only for a .csv file."),
    ] = None,
    dataset: Annotated[bool, Option("--dataset", help="Add each answer's input, output and correction.")] = False,
    deletions: Annotated[bool, Option("--deletions", help="Add a line for each deleted id, of any type.")] = False,
) -> None:
    """Write all matching feedback as JSONL, which imports without loss, or as CSV."""
    form = form or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    if dataset and form == "csv":
        raise InvalidInput("a dataset holds conversations, so it is written as JSONL only")
    lines = 0
    with _writer(output) as write, progress("Exporting", shown=bool(output) or not sys.stdout.isatty()) as show:
        for piece in client.export("dataset" if dataset else form, deletions=deletions, **filters):
            write(piece)
            show(lines := lines + piece.count(b"\n"), None)
    if output:
        note(f"Wrote {output}." if form == "csv" else f"Wrote {lines:,} records to {output}.")


@connected
def import_feedback(
    client: "FeedbackClient",
    file: Annotated[Path, Argument(metavar="FILE", help="JSONL, JSON or CSV; - is stdin.")],
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8-sig",
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Of times in a CSV that have no offset, such as UTC or Europe/Paris.")
    ] = None,
    skip_column: Annotated[list[str] | None, Option(metavar="TITLE", help="Leave this column of a CSV out.")] = None,
    as_json: Json = False,
) -> None:
    """Read an export, or plain records. Bad lines are named and skipped; a second run changes nothing."""
    from otel_feedback.cli.importing import import_file

    counts = import_file(client, file, encoding, timezone, skip_column or [])
    if not (counts.changed or counts.unchanged or counts.rejected):
        note("The file holds no records.")
    if as_json:
        print_json(counts)
    else:
        print(f"{counts.changed:,} imported, {counts.unchanged:,} unchanged, {counts.rejected:,} rejected")
    if counts.rejected:
        raise Exit(1)


@connected
def rehydrate(client: "FeedbackClient", as_json: Json = False) -> None:
    """Derive the context of all feedback again from its traces, as after a change to `attributes`."""
    checked = changed = 0
    with progress("Rehydrating") as show:
        for batch in client.rehydrate():
            checked, changed = checked + batch.checked, changed + batch.changed
            show(checked, checked + batch.remaining)
    if as_json:
        print_json({"changed": changed})
    else:
        print(f"{changed:,} changed")


@contextmanager
def _writer(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    if path is None or str(path) == "-":
        yield _to_terminal() if sys.stdout.isatty() else sys.stdout.buffer.write
    elif path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as stream:
            yield stream.write
    else:
        import os
        from tempfile import NamedTemporaryFile

        path = path.resolve()
        if not path.parent.is_dir():
            raise InvalidInput(f"there is no folder {path.parent}", "--output")
        with NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", suffix=".part", delete=False) as part:
            try:
                yield part.write
                part.flush()
                os.fsync(part.fileno())
                part.close()
                Path(part.name).replace(path)
            finally:
                Path(part.name).unlink(missing_ok=True)


def _to_terminal() -> Callable[[bytes], object]:
    decode = codecs.getincrementaldecoder("utf-8-sig")().decode
    return lambda piece: sys.stdout.write("\n".join(map(printable, decode(piece).replace("\r", "").split("\n"))))
