"""Inserting and removing one tenant's rows. What order makes that safe is left to `commit`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from otel_feedback.model.filters import text_of
from otel_feedback.model.limits import MIB
from otel_feedback.model.record import LIST_FIELDS, NUMBER_FIELDS, as_text
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.times import to_ms
from otel_feedback.store.base import arrival_time
from otel_feedback.store.batches import in_batches
from otel_feedback.store.clickhouse import schema
from otel_feedback.store.clickhouse.database import STAMP_SHIFT, listed
from otel_feedback.store.clickhouse.history import Completion, History
from otel_feedback.store.clickhouse.reader import MINE, ClickHouseReader

_INSERT_BYTES = 8 * MIB  # so that one fits in the settle window
_LARGE_BYTES = MIB // 2
_CHUNK, _POINTER, _ARRIVAL = 1, 2, 3  # the kinds of rows in `spans`
_ROW_BYTES = 1024  # what a chunk is counted as, beside its data
_CHUNKS_A_MUTATION = 32_768  # its text must fit in a Keeper node
_NO_RECORD: dict[str, Any] = dict.fromkeys(schema.FEEDBACK) | {
    "digest": 0,
    "live": False,
    "metadata": {},
    "folded": "",
    "folded_value": "",
    **{name: [] for name in LIST_FIELDS},
}


class Publication(NamedTuple):
    history: History
    seq: int
    changed_ms: int


class ChunkRow(NamedTuple):
    chunk: int
    arrived_ms: int
    trace_id: str
    start_ns: int
    pointers: Sequence[int]
    message_ids: Sequence[str]
    data: bytes


def save_states(reader: ClickHouseReader, histories: Iterable[History]) -> None:
    """The current ones, each with the rows by which its trace, message and aliases find it."""
    rows: list[Any] = []
    for history in histories:
        state, owner = history.current, history.owner
        if not state.saved:
            rows.append(_state_row(reader, history, 0, ()))
            for key_of, text in (
                (reader.keys.trace, state.entry.trace_id),
                (reader.keys.message, state.entry.message_id),
                *((reader.keys.alias, alias) for alias in state.entry.aliases or ()),
            ):
                if text:
                    rows.append((reader.tenant, key_of(text), owner, state.digest, 0, b"", 0, [], False))
    reader.db.insert("entries", schema.ENTRIES, rows)


def publish(reader: ClickHouseReader, publications: Sequence[Publication]) -> None:
    """The query table first, so that whatever the feed shows is there too."""
    records: list[Any] = []
    changes: list[Any] = []
    for history, seq, changed_ms in publications:
        state = history.current
        shared = _NO_RECORD | {"tenant": reader.tenant, "owner": history.owner, "seq": seq}
        records += ([*(shared | own).values()] for own in _record_rows(history))
        deleted = state.entry.sent is None
        change = seq, changed_ms, history.owner, state.digest, deleted, len(state.body), state.entry.is_asked_deletion
        changes.append((reader.tenant, *change))
    reader.db.insert("feedback", schema.FEEDBACK, records)
    reader.db.insert("changes", schema.CHANGES, changes)


def save_completions(reader: ClickHouseReader, completions: Iterable[tuple[History, Completion]]) -> None:
    """A completion repeats its state, since ClickHouse keeps it in that row's place."""
    reader.db.insert("entries", schema.ENTRIES, [_state_row(reader, h, r.seq, r.covers) for h, r in completions])


def add_chunks(reader: ClickHouseReader, chunks: Sequence[TraceChunk]) -> None:
    def row(stamp: int, chunk: TraceChunk) -> ChunkRow:
        pointers = reader.keys.message.many(chunk.message_ids) + reader.keys.thread.many(chunk.thread_ids)
        arrived_ms, start = arrival_time(reader.db.shifts, stamp >> STAMP_SHIFT), chunk.start_unix_nano
        return ChunkRow(stamp, arrived_ms, chunk.trace_id, start, pointers, chunk.message_ids, chunk.data)

    def add(batch: list[TraceChunk]) -> None:
        reader.db.in_window(len(batch), lambda stamps: save_chunks(reader, map(row, stamps, batch)))

    for batch in in_batches(chunks, lambda chunk: len(chunk.data) + _ROW_BYTES, _INSERT_BYTES):
        add(batch)


def save_chunks(reader: ClickHouseReader, chunks: Iterable[ChunkRow]) -> None:
    rows: list[Any] = []
    for chunk in chunks:
        pointer: tuple[Any, ...] = (*chunk[:4], [], [], b"")
        rows.append((reader.tenant, _CHUNK, reader.keys.trace(chunk.trace_id), *chunk))
        rows.append((reader.tenant, _ARRIVAL, chunk.arrived_ms, *pointer))
        rows += ((reader.tenant, _POINTER, key, *pointer) for key in chunk.pointers)
    if any(len(row[-1]) > _LARGE_BYTES for row in rows):
        reader.db.insert_large("spans", schema.SPANS, rows)
    else:
        reader.db.insert("spans", schema.SPANS, rows)


def find_chunks(reader: ClickHouseReader, trace_ids: Collection[str], through: int) -> list[ChunkRow]:
    """Without their data."""
    select, keys = f"SELECT {', '.join(ChunkRow._fields[:-1])}, '' FROM spans", reader.keys.trace.many(trace_ids)
    rows = map(ChunkRow._make, reader.by_keys(select, keys, f"kind = 'chunk' AND chunk <= {through}"))
    return [row for row in rows if row.trace_id in trace_ids]


def read_chunks(reader: ClickHouseReader, rows: Sequence[ChunkRow]) -> list[TraceChunk]:
    data: dict[int, bytes] = {}
    for batch in in_batches(rows, lambda _: 1, _CHUNKS_A_MUTATION):
        keys, numbers = reader.keys.trace.many(row.trace_id for row in batch), listed(row.chunk for row in batch)
        data.update(reader.by_keys("SELECT chunk, data FROM spans", keys, f"kind = 'chunk' AND chunk IN {numbers}"))
    found = (row for row in rows if row.chunk in data)
    return [TraceChunk(row.trace_id, data[row.chunk], 0, row.start_ns, tuple(row.message_ids)) for row in found]


def remove_chunks(reader: ClickHouseReader, chunks: Sequence[ChunkRow]) -> None:
    """A lightweight delete, which returns once the rows are hidden on every replica."""
    for batch in in_batches(chunks, lambda _: 1, _CHUNKS_A_MUTATION):
        times = [chunk.arrived_ms for chunk in batch]
        reader.db.run(
            f"DELETE FROM spans WHERE {MINE} AND arrived_ms BETWEEN {min(times)} AND {max(times)} "
            f"AND chunk IN {listed(chunk.chunk for chunk in batch)}",
            reader.parameters(),
        )


def save_notes(reader: ClickHouseReader, spaces: Mapping[str, Mapping[str, bytes | None]]) -> None:
    rows = [
        (reader.tenant, space, key, value or b"", value is None)
        for space, notes in spaces.items()
        for key, value in notes.items()
    ]
    reader.db.insert("notes", schema.NOTES, rows)


def _state_row(reader: ClickHouseReader, history: History, seq: int, covers: Iterable[int]) -> tuple[Any, ...]:
    state, owner = history.current, history.owner
    stored = state.digest, state.generation, state.body, seq, [*covers], state.entry.is_asked_deletion
    return reader.tenant, owner, owner, *stored


def _record_rows(history: History) -> Iterator[dict[str, Any]]:
    """The table is in order of time, so an empty row must replace the record at each time that it no longer has."""
    times = {to_ms(state.entry.sent.timestamp) for state in history.states.values() if state.entry.sent}
    if history.current.entry.sent:
        record = history.current.entry.record()
        metadata = {key: text for key, value in (record.metadata or {}).items() if (text := as_text(value)) is not None}
        times.remove(ts := to_ms(record.timestamp))
        yield {
            "ts": ts,
            "digest": history.current.digest,
            "live": True,
            "number": None if isinstance(record.value, str) else record.value + 0.0,  # which also makes -0.0 zero
            "metadata": metadata,
            "folded": (record.comment or "").casefold(),
            "folded_value": record.value.casefold() if isinstance(record.value, str) else "",
            **{name: [*dict.fromkeys(getattr(record, name) or ())] for name in LIST_FIELDS},
            **{name: getattr(record, name) for name in NUMBER_FIELDS},
            **{name: text_of(record, name) for name in schema.TEXT_COLUMNS},
        }
    yield from ({"ts": ts} for ts in times)
