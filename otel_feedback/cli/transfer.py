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
    from otel_feedback.model.transfer import TrainingCounts

_BY_SUFFIX: dict[str, Literal["csv", "parquet"]] = {".csv": "csv", ".parquet": "parquet"}
_LEFT_OUT = {"disagreed": "that people disagree on", "missing": "whose text is missing", "cut": "whose text is cut"}
_UNSUITED = {"sft": "that nobody liked or corrected", "dpo": "with no correction", "kto": "with no vote for or against"}


@connected
@filtered
def export(
    client: "FeedbackClient",
    filters: dict[str, Any],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Written only if the export is whole.")
    ] = None,
    form: Annotated[
        Literal["jsonl", "csv", "parquet", "dataset", "sft", "dpo", "kto"] | None,
        Option(
            "--format",
            metavar="FORMAT",
            help="jsonl, csv, parquet, dataset, or for training sft, dpo or kto. By default the file's suffix decides.",
        ),
    ] = None,
    dataset: Annotated[bool, Option("--dataset", help="Add each answer's input, output and correction.")] = False,
    deletions: Annotated[bool, Option("--deletions", help="Add a line for each deleted id, of any type.")] = False,
) -> None:
    """Write all matching feedback as JSONL, which imports without loss, as a table, or as rows to train on."""
    form = form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "jsonl")
    if dataset and form not in ("jsonl", "dataset"):
        raise InvalidInput(f"--dataset is a JSONL format of its own, so it cannot be {form}")
    if form == "parquet" and not output and sys.stdout.isatty():
        raise InvalidInput("Parquet is not text, so name a file", "--output")
    lines, counts = 0, list["TrainingCounts"]()
    on_counts = counts.append if form in _UNSUITED else None
    shown = form != "parquet" and (bool(output) or not sys.stdout.isatty())
    with _writer(output) as write, progress("Exporting", shown=shown) as show:
        for piece in client.export("dataset" if dataset else form, deletions=deletions, on_counts=on_counts, **filters):
            write(piece)
            show(lines := lines + piece.count(b"\n"), None)
    if counts:
        note(f"Wrote {lines:,} rows{f' to {output}' if output else ''}.")
        for reason, count in counts[0].left_out.items():
            if count:
                why = _LEFT_OUT.get(reason) or _UNSUITED[form]
                note(f"Left out {count:,} {'answer' if count == 1 else 'answers'} {why}.")
    elif output:
        note(f"Wrote {output}." if form in ("csv", "parquet") else f"Wrote {lines:,} records to {output}.")


@connected
def import_feedback(
    client: "FeedbackClient",
    file: Annotated[Path, Argument(metavar="FILE", help="JSONL, JSON or CSV; - is stdin.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show how the rows are read, and send nothing.")] = False,
    column: Annotated[
        list[str] | None, Option(metavar="TITLE=FIELD", help="What a column holds, such as 'Bot reply=answer'.")
    ] = None,
    skip_column: Annotated[list[str] | None, Option(metavar="TITLE", help="Leave this column out.")] = None,
    feedback_type: Annotated[
        str | None, Option("--type", metavar="TYPE", help="The type of rows that name none, such as thumbs.")
    ] = None,
    value: Annotated[
        list[str] | None, Option(metavar="WORD=VALUE", help="What a word or emoji means, such as great=5.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(metavar="ORDER", help="Of dates like 03/04/26: dmy, mdy or ymd.")
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Of times that have no offset, such as UTC or Europe/Paris.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8-sig",
    as_json: Json = False,
) -> None:
    """Read an export, a spreadsheet's CSV, or a file from Langfuse, Open WebUI or the Collector.

    Bad lines are named and skipped; a second run changes nothing.
    """
    from otel_feedback.cli.importing import command

    reading = command.reading_of(column or [], skip_column or [], feedback_type, value or [], date_order, timezone)
    counts = command.run(client, file, encoding, reading, dry_run, as_json)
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
