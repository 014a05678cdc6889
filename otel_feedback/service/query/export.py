"""Exports: all matching records, each once, in pieces of bounded size."""

import csv
import io
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from otel_feedback.csv_cells import COLUMNS, to_cells
from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import Filter
from otel_feedback.model.transfer import ExportFormat, to_line
from otel_feedback.service.core import Core
from otel_feedback.service.query import listing
from otel_feedback.service.query.dataset import examples
from otel_feedback.store.base import Change

_AT_ONCE = 1000
_EXAMPLES_AT_ONCE = 50  # each holds a conversation


def export(core: Core, tenant: str, conditions: Filter, form: ExportFormat, deletions: bool = False) -> Iterator[bytes]:
    """A piece may be empty. No transaction stays open between pieces, so a slow reader holds nothing up."""
    if deletions and form != "jsonl":
        raise InvalidInput("only the jsonl format can hold deletions", "deletions")
    lines = msgspec.json.Encoder().encode_lines
    # The byte order mark is how Excel knows UTF-8.
    header = "\ufeff".encode() + _csv([COLUMNS]) if form == "csv" else b""
    for batch in _each_once(core, tenant, conditions):
        entries = [entry for entry in batch if entry.sent or deletions]
        if form == "dataset" and entries:
            for start in range(0, len(entries), _EXAMPLES_AT_ONCE):
                yield lines(examples(core, tenant, entries[start : start + _EXAMPLES_AT_ONCE]))
        elif form == "csv":
            yield header + _csv(to_cells(entry.record()) for entry in entries)
            header = b""
        else:
            yield lines(map(to_line, entries))


def _each_once(core: Core, tenant: str, conditions: Filter) -> Iterator[list[Entry]]:
    """Walks the change feed to its live end.

    A record that changes moves to that end, so none is missed, but one already given would come again.
    The ids given are therefore noted, as digests in a temporary file so that memory stays constant.
    """
    with core.store.read(tenant) as reader:
        head = reader.head()
    with closing(sqlite3.connect("", check_same_thread=False)) as given:
        given.execute("CREATE TABLE given (id BLOB)")
        for changes in _feed(core, tenant, conditions):
            found = {xxh3_128_digest(change.entry.id.encode()): change.entry for change in changes}
            if changes and changes[-1].seq > head:
                given.execute("CREATE INDEX IF NOT EXISTS by_id ON given (id)")
                repeats = given.execute(f"SELECT id FROM given WHERE id IN ({','.join('?' * len(found))})", [*found])
                for (key,) in repeats:
                    del found[key]
            given.executemany("INSERT INTO given VALUES (?)", zip(found))
            yield list(found.values())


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
