"""Sending a file's records and spans to the server in batches, or showing what would be sent."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from otel_feedback.cli.importing.conversations import request_of, with_span
from otel_feedback.cli.importing.rows import IDENTIFYING, Reading, Record, Row, Spans
from otel_feedback.cli.output import explain, note, progress
from otel_feedback.client.clients import FeedbackClient
from otel_feedback.errors import FeedbackError, InvalidInput, TooLarge
from otel_feedback.model.entry import digest
from otel_feedback.model.limits import MIB
from otel_feedback.model.transfer import STATE, from_line

_BATCH_RECORDS, _BATCH_BYTES = 2000, 4 * MIB
_WORDS_NAMED = 8


@dataclass
class Counts:
    changed: int = 0
    unchanged: int = 0
    rejected: int = 0
    spans: int = 0


class _Line(NamedTuple):
    record: Record
    encoded: msgspec.Raw
    span: dict[str, Any] | None  # holds its conversation


_Item = tuple[str, _Line | Spans | InvalidInput]


def send_all(client: FeedbackClient, rows: Iterable[Row], reading: Reading) -> Counts:
    counts = Counts()
    # One batch is with the server while the next is read.
    with progress("Importing") as show, ThreadPoolExecutor(1) as sender:
        sending: Future[None] = sender.submit(lambda: None)
        try:
            for batch in _batches(_lines(rows, reading)):
                sending.result()
                show(counts.changed + counts.unchanged + counts.rejected + counts.spans, None)
                sending = sender.submit(_send, client, batch, counts)
            sending.result()
        except FeedbackError:
            if counts.changed:
                note(f"Stopped after importing {counts.changed:,}. Running this again is safe.")
            raise
    return counts


def check_all(rows: Iterable[Row], reading: Reading, show: Callable[[str, Record], None]) -> Counts:
    """Makes the checks that need no server, and sends nothing."""
    counts = Counts()
    for place, item in _lines(rows, reading):
        try:
            if isinstance(item, InvalidInput):
                raise item
            if isinstance(item, Spans):
                counts.spans += item.span_count
            else:
                from_line(fields := msgspec.json.decode(item.encoded), time.time_ns())
                counts.changed += 1
                show(place, item.record._replace(fields=fields))
        except InvalidInput as error:
            _reject(place, error, counts)
    return counts


def _lines(rows: Iterable[Row], reading: Reading) -> Iterator[_Item]:
    repeats, contents, texts = Counter[bytes](), dict[int, int](), dict[str, int]()
    words: dict[str, Counter[str]] = {}
    numeric = {"thumbs", "rating"}
    for place, item in rows:
        if not isinstance(item, Record):
            yield place, item
            continue
        try:
            fields, span = with_span(item, texts, reading) if item.conversation else (item.fields, None)
            encoded = msgspec.json.encode(_with_id(fields, repeats))
            if fields.get("feedbackId") is not None and STATE not in fields:
                _check_new(str(fields["feedbackId"]), encoded, contents)
            yield place, _Line(item, msgspec.Raw(encoded), span)
        except InvalidInput as error:
            yield place, error
        except RecursionError:
            yield place, InvalidInput("nested too deeply")
        if STATE not in item.fields:
            name, value = str(item.fields.get("feedbackType")), item.fields.get("value")
            if not isinstance(value, str):
                numeric.add(name)
            elif len(seen := words.setdefault(name, Counter())) < _WORDS_NAMED or value[:40] in seen:
                seen[value[:40]] += 1
    for name in sorted(numeric & words.keys()):
        examples = ", ".join(f"{word!r} ({count:,})" for word, count in words[name].items())
        reading.note(f"Values of {name!r} that stay text, outside any mean: {examples}. --value gives them numbers.")


def _with_id(fields: dict[str, Any], repeats: Counter[bytes]) -> dict[str, Any]:
    """A missing id comes from the content, so that a second run adds nothing; equal rows in one file all count."""
    given = {name: value for name, value in fields.items() if value is not None}
    if "feedbackId" not in given:
        if not any(name in given for name in IDENTIFYING):
            raise InvalidInput("a record needs an id, timestamp, traceId, messageId or answer to tell it from others")
        content = digest(given)[:16]
        repeats[content] += 1
        given["feedbackId"] = str(uuid.UUID(bytes=digest((content, repeats[content]))[:16], version=5))
    return given


def _check_new(feedback_id: str, encoded: bytes, contents: dict[int, int]) -> None:
    """The server keeps the first record of an id, and would count a second as unchanged."""
    if contents.setdefault(hash(feedback_id), hash(encoded)) != hash(encoded):
        raise InvalidInput(
            f"an earlier, different row has the id {feedback_id!r}; if its column holds another kind of id, "
            "give --column TITLE=metadata.TITLE"
        )


def _batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    batch: list[_Item] = []
    size = 0
    for place, item in items:
        batch.append((place, item))
        if isinstance(item, _Line):
            size += len(item.encoded) + sum(len(said.text) for said in item.record.conversation)
        elif isinstance(item, Spans):
            size += len(item.request)
        if len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _send(client: FeedbackClient, batch: list[_Item], counts: Counts) -> None:
    errors = {at: item for at, (_, item) in enumerate(batch) if isinstance(item, InvalidInput)}
    lines = {at: item for at, (_, item) in enumerate(batch) if isinstance(item, _Line)}
    try:
        if lines:
            result, positions = client.import_records([line.encoded for line in lines.values()]), [*lines]
            counts.changed += result.changed
            counts.unchanged += result.unchanged
            errors |= {positions[r.index]: InvalidInput(r.message, r.field) for r in result.rejected}
    except (InvalidInput, TooLarge) as error:  # one record spoilt the request, or a proxy takes less
        if len(batch) > 1:
            _send(client, batch[: len(batch) // 2], counts)
            _send(client, batch[len(batch) // 2 :], counts)
            return
        errors[0] = InvalidInput(str(error))
    for at, (place, item) in enumerate(batch):
        if at in errors:
            _reject(place, errors[at], counts)
        elif isinstance(item, Spans):
            _send_spans(client, place, item, counts)
    if spans := _awaited(client, [line.span for at, line in lines.items() if line.span and at not in errors]):
        request = msgspec.Raw(msgspec.json.encode(request_of(spans)))
        _send_spans(client, f"the answers from {batch[0][0]} on", Spans(request, len(spans)), counts)


def _awaited(client: FeedbackClient, spans: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that stored feedback waits for. So no real trace gains a span, and no erased row's text returns."""
    by_trace = {span["traceId"]: span for span in spans}
    waiting = client.request("POST", "/import/awaited", body={"traceIds": list(by_trace)}, retry=True) if spans else {}
    return [by_trace[trace_id] for trace_id in waiting.get("traceIds", ())]


def _send_spans(client: FeedbackClient, place: str, spans: Spans, counts: Counts) -> None:
    try:
        reply = client.send_otlp(spans.signal, spans.request)
    except (InvalidInput, TooLarge) as error:
        _reject(place, InvalidInput(str(error), "spans"), counts, spans.span_count or 1)
        return
    refusal = reply.get("partialSuccess", {})
    if refused := int(refusal.get("rejectedSpans", 0)):
        _reject(place, InvalidInput(refusal.get("errorMessage", ""), "spans"), counts, refused)
    counts.spans += spans.span_count - refused


def _reject(place: str, error: InvalidInput, counts: Counts, count: int = 1) -> None:
    counts.rejected += count
    note(f"{place}: {explain(error)}")
