"""Lookups in the SQLite file."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, Literal

import apsw
import msgspec
import zstandard

from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.store.base import OWN_TENANT, Change, arrival_place
from otel_feedback.store.batches import READ_BYTES, WHOLE, in_batches, joined
from otel_feedback.store.embedded.clock import ArrivalClock
from otel_feedback.store.embedded.lookup import matching
from otel_feedback.store.embedded.statements import EACH, as_list, one_row
from otel_feedback.store.keys import hashers_for

OWN_NOTES, PURGED = "store", "purged"

_FEED_BYTES = 8 * MIB
_KEYS_AT_ONCE, _FEW_KEYS = 4096, 8

_ROW = "concat('[', seq, ',', changed_ms, ',', body, ',', slot, ']')"
_ROWS = f"SELECT CAST(concat('[', group_concat({_ROW}), ']') AS BLOB)"
_ENTRIES_BY_KEY = f"{_ROWS} FROM {matching('entry_keys')} CROSS JOIN entries USING (slot) WHERE tenant = ?2"
CHUNKS_BY_KEY = f"{matching('chunk_keys')} AS found CROSS JOIN chunks USING (slot) WHERE tenant = ?2"
# CROSS JOIN keeps the order of the list.
_CHUNK_DATA = "SELECT CAST(group_concat(data, '') AS BLOB) FROM json_each(?) CROSS JOIN chunks ON slot = value"

_TENANTS = """
WITH RECURSIVE tenants(name) AS (
    SELECT min(tenant) FROM {0}
    UNION ALL SELECT (SELECT min(tenant) FROM {0} WHERE tenant > name) FROM tenants WHERE name IS NOT NULL
) SELECT name FROM tenants WHERE name IS NOT NULL
"""


class Row(Change, gc=False):
    slot: int  # stays with an id through all its changes


_decode_rows = msgspec.json.Decoder(list[Row]).decode


class SqliteReader:
    def __init__(self, db: apsw.Connection, secret: bytes, tenant: str, clock: ArrivalClock | None = None) -> None:
        self._clock = clock
        self.db, self.tenant, self.keys = db, tenant, hashers_for(secret, tenant)

    def head(self) -> int:
        return one_row(self.db, "SELECT max(seq) FROM entries WHERE tenant = ?", self.tenant)[0] or 0

    def changes(self, after: int, limit: int) -> list[Row]:
        return self._feed("", after, limit)

    def deletions(self, after: int, limit: int) -> Sequence[Row]:
        return self._feed("AND deleted", after, limit)

    def backlog(self, after: int) -> int:
        sql = "SELECT count(*) FROM entries WHERE tenant = ? AND seq > ?"
        return int(one_row(self.db, sql, self.tenant, after)[0])

    def get(self, ids: Collection[str]) -> dict[str, Entry]:
        wanted = set(ids)
        return {row.entry.id: row.entry for row in self.by_keys(self.keys.id.many(wanted)) if row.entry.id in wanted}

    def feedback_on(self, *, trace_ids: Collection[str] = (), message_ids: Collection[str] = ()) -> list[Entry]:
        traces, messages = set(trace_ids), set(message_ids)
        rows = self.by_keys(self.keys.trace.many(traces) + self.keys.message.many(messages))
        entries = {row.slot: row.entry for row in rows}
        return [e for _, e in sorted(entries.items()) if e.trace_id in traces or e.message_id in messages]

    def votes_with_alias(self, ids: Collection[str]) -> list[Entry]:
        wanted = set(ids)
        entries = {row.slot: row.entry for row in self.by_keys(self.keys.alias.many(wanted))}
        return [entry for entry in entries.values() if not wanted.isdisjoint(entry.aliases or ())]

    def by_keys(self, keys: list[int]) -> list[Row]:
        return list(self._rows_of(_ENTRIES_BY_KEY, keys))

    def by_slots(self, slots: Sequence[int]) -> Iterator[Row]:
        return self._rows_of(f"{_ROWS} FROM entries NOT INDEXED WHERE slot IN {EACH} AND tenant = ?", slots)

    def search(self, folded: str, in_values: bool) -> str:
        """The slots of the records that hold the text, as a JSON list."""
        found = "instr(folded, ?1) OR (?2 AND instr(folded_value, ?1))"
        sql = f"SELECT json_group_array(slot) FROM comments WHERE ({found}) AND tenant = ?3"
        return str(one_row(self.db, sql, folded.encode(), in_values, self.tenant)[0])

    def existing_traces(self, trace_ids: Collection[str]) -> set[str]:
        return set(self.trace_sizes(trace_ids))

    def trace_sizes(self, trace_ids: Collection[str]) -> dict[str, int]:
        sizes: Counter[str] = Counter()
        for trace_id, _, size in self._outline(trace_ids):
            sizes[trace_id] += size
        return dict(sizes)

    def traces(self, trace_ids: Collection[str], part_bytes: int = WHOLE) -> Iterator[tuple[str, bytes]]:
        decompress = zstandard.ZstdDecompressor().decompress
        return joined(((trace_id, decompress(packed)) for trace_id, packed in self._chunks(trace_ids)), part_bytes)

    def _outline(self, trace_ids: Collection[str]) -> list[tuple[str, int, int]]:
        """Each chunk's trace, slot and size, in the order of the ids. To sort or group, SQLite would load the data."""
        ranks = {trace_id: rank for rank, trace_id in enumerate(trace_ids)}
        sql = f"SELECT json_group_array(json_array(trace, slot, length(data))) FROM {CHUNKS_BY_KEY}"
        found = msgspec.json.decode(one_row(self.db, sql, as_list(self.keys.trace.many(ranks)), self.tenant)[0])
        return sorted({tuple(row) for row in found if row[0] in ranks}, key=lambda row: (ranks[row[0]], row[1]))

    def _chunks(self, trace_ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Compressed, and in the order of the ids."""
        for batch in in_batches(self._outline(trace_ids), itemgetter(2), READ_BYTES):
            data, start = one_row(self.db, _CHUNK_DATA, as_list(row[1] for row in batch))[0], 0
            for trace_id, _, size in batch:
                yield trace_id, data[start : start + size]
                start += size

    def traces_with(self, key: Literal["message", "thread"], ids: Collection[str]) -> dict[str, dict[str, int]]:
        id_of_key = dict(zip(getattr(self.keys, key).many(ids), ids, strict=True))
        sql = f"SELECT json_group_array(json_array(found.key, trace, start_ns)) FROM {CHUNKS_BY_KEY}"
        found: dict[str, dict[str, int]] = {}
        for hashed, trace_id, start in msgspec.json.decode(one_row(self.db, sql, as_list(id_of_key), self.tenant)[0]):
            traces = found.setdefault(id_of_key[hashed], {})
            traces[trace_id] = min(start, traces.get(trace_id, start))
        return found

    def arrivals(self, after: str, before_ms: int, limit: int) -> tuple[list[str], str]:
        sql = (
            "SELECT json_group_array(json_array(arrived_ms, slot, trace)) FROM (SELECT arrived_ms, slot, trace "
            "FROM chunks WHERE tenant = ? AND (arrived_ms, slot) > (?, ?) AND arrived_ms < ? "
            "ORDER BY arrived_ms, slot LIMIT ?)"
        )
        place, before_ms = arrival_place(after), self._clock.stamp_at(before_ms) if self._clock else before_ms
        rows = sorted(msgspec.json.decode(one_row(self.db, sql, self.tenant, *place, before_ms, limit)[0]))
        return list(dict.fromkeys(row[2] for row in rows)), f"{rows[-1][0]} {rows[-1][1]}" if rows else after

    def last_arrival(self) -> str:
        last = "FROM chunks WHERE tenant = ? ORDER BY arrived_ms DESC, slot DESC LIMIT 1"
        return one_row(self.db, f"SELECT (SELECT arrived_ms || ' ' || slot {last})", self.tenant)[0] or ""

    def purged(self) -> int:
        """The highest `seq` among the deletions that have been forgotten."""
        return int(self.notes(OWN_NOTES, [PURGED]).get(PURGED, 0))

    def notes(self, space: str, keys: Collection[str]) -> dict[str, bytes]:
        return self._notes(f"key IN {EACH}", space, as_list(keys))

    def scan_notes(self, space: str, after: str, limit: int) -> dict[str, bytes]:
        return dict(sorted(self._notes("key > ? ORDER BY key LIMIT ?", space, after, limit).items()))

    def _notes(self, selection: str, space: str, *values: Any) -> dict[str, bytes]:
        chosen = f"SELECT key, value FROM notes WHERE tenant = ? AND space = ? AND {selection}"
        sql = f"SELECT json_group_array(json_array(key, hex(value))) FROM ({chosen})"
        pairs = msgspec.json.decode(one_row(self.db, sql, self.tenant, space, *values)[0])
        return {key: bytes.fromhex(value) for key, value in pairs}

    def _feed(self, only: str, after: int, limit: int) -> list[Row]:
        chosen = f"FROM (SELECT * FROM entries WHERE tenant = ? AND seq > ? {only} ORDER BY seq LIMIT ?)"
        sizes = chosen.replace("*", "octet_length(body) AS size")
        while limit > 8 and one_row(self.db, f"SELECT total(size) {sizes}", self.tenant, after, limit)[0] > _FEED_BYTES:
            limit //= 2
        return sorted(self._rows(f"{_ROWS} {chosen}", self.tenant, after, limit), key=lambda row: row.seq)

    def _rows_of(self, sql: str, keys: Sequence[int]) -> Iterator[Row]:
        """Read a few megabytes at a time, however large the records."""
        for part in _parts(keys, _KEYS_AT_ONCE):
            usual = self.db.limit(apsw.SQLITE_LIMIT_LENGTH, _FEED_BYTES)
            try:
                rows: Iterable[Row] = self._rows(sql, as_list(part), self.tenant)
            except apsw.TooBigError:
                rows = (row for few in _parts(part, _FEW_KEYS) for row in self._rows(sql, as_list(few), self.tenant))
            finally:
                self.db.limit(apsw.SQLITE_LIMIT_LENGTH, usual)
            yield from rows

    def _rows(self, sql: str, *values: Any) -> list[Row]:
        return _decode_rows(one_row(self.db, sql, *values)[0])


def tenants_in(db: apsw.Connection, tables: Iterable[str] = ("entries", "chunks", "notes")) -> set[str]:
    return {name for table in tables for (name,) in db.execute(_TENANTS.format(table))} - {OWN_TENANT}


def _parts(keys: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    ordered = sorted(keys)  # neighbours share pages
    return (ordered[start : start + size] for start in range(0, len(ordered), size))
