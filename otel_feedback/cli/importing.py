"""Sending a file's records to the server in batches."""

import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from otel_feedback.cli.import_files import Row, read_rows
from otel_feedback.cli.output import explain, note, progress
from otel_feedback.client.clients import FeedbackClient
from otel_feedback.errors import FeedbackError, InvalidInput, TooLarge
from otel_feedback.model.entry import digest
from otel_feedback.model.limits import MIB

_BATCH_RECORDS, _BATCH_BYTES = 2000, 4 * MIB
_IDENTIFYING = ("timestamp", "traceId", "messageId")

_Batch = list[tuple[str, msgspec.Raw | InvalidInput]]


@dataclass
class Counts:
    changed: int = 0
    unchanged: int = 0
    rejected: int = 0


def import_file(client: FeedbackClient, path: Path, encoding: str, timezone: str | None, ignored: list[str]) -> Counts:
    counts = Counts()
    try:
        source = sys.stdin.fileno() if str(path) == "-" else path
        file = open(source, encoding=encoding, errors="surrogateescape", newline="")  # noqa: SIM115, PTH123
    except LookupError:
        raise InvalidInput(f"there is no encoding {encoding!r}", "--encoding") from None
    # One batch is with the server while the next is read.
    with file, progress("Importing") as show, ThreadPoolExecutor(1) as sender:
        sending: Future[None] = sender.submit(lambda: None)
        try:
            for batch in _batches(read_rows(file, path.suffix.lower(), timezone, ignored)):
                sending.result()
                show(counts.changed + counts.unchanged + counts.rejected, None)
                sending = sender.submit(_send, client, batch, counts)
            sending.result()
        except UnicodeError:
            raise InvalidInput(f"the file is not {encoding} text", "--encoding") from None
        except FeedbackError:
            if counts.changed:
                note(f"Stopped after importing {counts.changed:,}. Running this again is safe.")
            raise
    return counts


def _batches(rows: Iterable[Row]) -> Iterator[_Batch]:
    batch: _Batch = []
    size, repeats = 0, Counter[bytes]()
    for place, fields in rows:
        try:
            if isinstance(fields, InvalidInput):
                raise fields
            encoded = msgspec.json.encode(_with_id(fields, repeats))
            batch.append((place, msgspec.Raw(encoded)))
            size += len(encoded)
        except InvalidInput as error:
            batch.append((place, error))
        except RecursionError:
            batch.append((place, InvalidInput("nested too deeply")))
        if len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _with_id(fields: dict[str, Any], repeats: Counter[bytes]) -> dict[str, Any]:
    """A missing id comes from the content, so that a second run adds nothing; equal rows in one file all count."""
    given = {name: value for name, value in fields.items() if value is not None}
    if "feedbackId" not in given:
        if not any(name in given for name in _IDENTIFYING):
            raise InvalidInput("a record needs a feedbackId, timestamp, traceId or messageId to tell it from others")
        content = digest(given)[:16]
        repeats[content] += 1
        given["feedbackId"] = str(uuid.UUID(bytes=digest((content, repeats[content]))[:16], version=5))
    return given


def _send(client: FeedbackClient, batch: _Batch, counts: Counts) -> None:
    errors = {at: item for at, (_, item) in enumerate(batch) if isinstance(item, FeedbackError)}
    good = {at: item for at, (_, item) in enumerate(batch) if isinstance(item, msgspec.Raw)}
    try:
        if good:
            result, positions = client.import_records([*good.values()]), [*good]
            counts.changed += result.changed
            counts.unchanged += result.unchanged
            errors |= {positions[r.index]: InvalidInput(r.message, r.field) for r in result.rejected}
    except (InvalidInput, TooLarge) as error:  # one record spoilt the request, or a proxy takes less
        if len(batch) > 1:
            _send(client, batch[: len(batch) // 2], counts)
            _send(client, batch[len(batch) // 2 :], counts)
            return
        errors[0] = InvalidInput(str(error))
    counts.rejected += len(errors)
    for at in sorted(errors):
        note(f"{batch[at][0]}: {explain(errors[at])}")
