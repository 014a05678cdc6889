"""Exports: all matching records, each once, in pieces of bounded size."""

import csv
import io
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, get_args

import msgspec
from xxhash import xxh3_128_digest

from otel_feedback.csv_cells import COLUMNS, to_cells
from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import Filter, matches
from otel_feedback.model.limits import MIB
from otel_feedback.model.record import Feedback
from otel_feedback.model.transfer import ExportFormat, TrainingFormat, to_line
from otel_feedback.service.core import Core
from otel_feedback.service.query import listing
from otel_feedback.service.query.dataset import RatedAnswer, examples, rated_answers
from otel_feedback.service.query.training import TrainingRows
from otel_feedback.store.base import Change

_AT_ONCE = 1000
_PIECE_BYTES = MIB


def export(
    core: Core, tenant: str, conditions: Filter, form: ExportFormat, deletions: bool = False, counts: bool = False
) -> Iterator[bytes]:
    """A piece may be empty. No transaction stays open between pieces, so a slow reader holds nothing up."""
    if deletions and form != "jsonl":
        raise InvalidInput("only the jsonl format can hold deletions", "deletions")
    if counts and form not in get_args(TrainingFormat):
        raise InvalidInput("only sft, dpo and kto leave anything out", "counts")
    batches = ([e for e in batch if e.sent or deletions] for batch in _each_once(core, tenant, conditions))
    if form == "jsonl":
        lines = msgspec.json.Encoder().encode_lines
        yield from (lines(map(to_line, batch)) for batch in batches)
    elif form == "csv":
        header = "\ufeff".encode() + _csv([COLUMNS])  # the byte order mark is how Excel knows UTF-8
        for batch in batches:
            yield header + _csv(to_cells(entry.record()) for entry in batch)
            header = b""
    elif form == "parquet":
        from otel_feedback.service.query.parquet import parquet  # Arrow is large, and few servers need it

        yield from parquet([entry.record() for entry in batch] for batch in batches)
    elif form == "dataset":
        for answers in _by_answer(core, tenant, conditions):
            yield from _pieces(line for answer, records in answers for line in examples(answer, records))
    else:
        rows = TrainingRows(core, tenant, conditions, form)
        with closing(_Given()) as given:
            for answers in _by_answer(core, tenant, conditions):
                fresh = (answer for answer, _ in answers if given.add_new([answer.key]))
                yield from _pieces(filter(None, map(rows.row, fresh)))
        if counts:
            yield from _pieces([rows.counts])


class _Given:
    """The ids that an export has given, as digests in a temporary file so that memory stays constant."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE given (id BLOB)")

    def new(self, ids: Iterable[str]) -> set[str]:
        self._db.execute("CREATE INDEX IF NOT EXISTS by_id ON given (id)")  # only now: most exports never ask
        known = "SELECT 1 FROM given WHERE id = ?"
        return {key for key in ids if not self._db.execute(known, [xxh3_128_digest(key.encode())]).fetchone()}

    def add(self, ids: Iterable[str]) -> None:
        self._db.executemany("INSERT INTO given VALUES (?)", ((xxh3_128_digest(key.encode()),) for key in ids))

    def add_new(self, ids: Iterable[str]) -> Collection[str]:
        self.add(new := self.new(ids))
        return new

    def close(self) -> None:
        self._db.close()


def _each_once(core: Core, tenant: str, conditions: Filter) -> Iterator[list[Entry]]:
    """Walks the change feed to its live end.

    A record that changes moves to that end, so none is missed, but one already given would come again.
    """
    with core.store.read(tenant) as reader:
        head = reader.head()
    with closing(_Given()) as given:
        for changes in _feed(core, tenant, conditions):
            found = {change.entry.id: change.entry for change in changes}
            new = given.new(found) if changes and changes[-1].seq > head else found
            given.add(new)
            yield [entry for key, entry in found.items() if key in new]


def _by_answer(core: Core, tenant: str, conditions: Filter) -> Iterator[Iterator[tuple[RatedAnswer, list[Feedback]]]]:
    """Batches of answers with their matching records.

    All of a trace's records are given when its first is met, so the trace is read once however many it has.
    """

    def chosen(answers: Iterable[RatedAnswer]) -> Iterator[tuple[RatedAnswer, list[Feedback]]]:
        for answer in answers:
            records = [record for entry in answer.entries if matches(conditions, record := entry.record())]
            if new := given.add_new(record.feedback_id for record in records):
                yield answer, [record for record in records if record.feedback_id in new]

    with closing(_Given()) as given:
        for changes in _feed(core, tenant, conditions):
            new = given.new(change.entry.id for change in changes if change.entry.sent)
            yield chosen(rated_answers(core, tenant, [change.entry for change in changes if change.entry.id in new]))


def _pieces(lines: Iterable[object]) -> Iterator[bytes]:
    """JSON lines, cut by size: each may hold a conversation of many megabytes."""
    piece, encode_into = bytearray(), msgspec.json.Encoder().encode_into
    for line in lines:
        encode_into(line, piece, -1)
        piece += b"\n"
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _feed(core: Core, tenant: str, conditions: Filter) -> Iterator[list[Change]]:
    cursor, has_more = 0, True
    while has_more:
        changes, has_more, cursor = listing.changes(core, tenant, conditions, cursor, _AT_ONCE)
        yield changes
    # A shared store's head stays behind its latest writes, which belong in an export too.
    has_more = core.store.settle_s > 0
    while has_more:
        latest = partial(listing.visible_changes, conditions=conditions, after=cursor, limit=_AT_ONCE)
        changes = core.store.query(tenant, latest)
        has_more, cursor = len(changes) == _AT_ONCE, changes[-1].seq if changes else cursor
        yield changes


def _csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()
