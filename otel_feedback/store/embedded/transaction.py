"""Writes to the SQLite file."""

import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress, count, repeat
from pathlib import Path
from typing import Any

import apsw
import msgspec
import zstandard

from otel_feedback.model.entry import Entry
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.store import restores
from otel_feedback.store.base import OWN_TENANT, Change
from otel_feedback.store.embedded.clock import ArrivalClock
from otel_feedback.store.embedded.index.recent import RecentChanges
from otel_feedback.store.embedded.lookup import LookupWriter, pack_keys, unpack_keys
from otel_feedback.store.embedded.reader import CHUNKS_BY_KEY, OWN_NOTES, PURGED, Row, SqliteReader
from otel_feedback.store.embedded.space import Disk
from otel_feedback.store.embedded.statements import EACH, as_list, end_to_end, insert_many, one_row
from otel_feedback.store.embedded.upgrade import backups_in
from otel_feedback.store.summaries import drop_summaries

_encode = msgspec.json.Encoder().encode
_LATEST_NS = 2**63 - 1


def compress_chunks(chunks: Sequence[TraceChunk]) -> None:
    """Set `packed` where it is not set yet."""
    if loose := [chunk for chunk in chunks if not chunk.packed]:
        compressor = zstandard.ZstdCompressor(level=1)
        frames = compressor.multi_compress_to_buffer([chunk.data for chunk in loose])  # one wait for the GIL
        for at, chunk in enumerate(loose):
            chunk.packed = frames[at].tobytes()


class WriteState:
    """What the writing connection keeps from one transaction to the next."""

    def __init__(self, db: apsw.Connection, folder: Path) -> None:
        self.db, self.disk, self.clock = db, Disk(folder), ArrivalClock(db)
        db.pragma("wal_autocheckpoint", self.disk.log_bytes // db.pragma("page_size"))
        self.last_chunk = 0  # a deleted chunk's slot is not used again while a cursor may stand on its stamp
        self.secret: bytes = db.execute("SELECT value FROM meta WHERE name = 'secret'").get
        self.least_seq = restores.last_jump(SqliteReader(db, self.secret, OWN_TENANT))
        self.entry_keys = LookupWriter(db, "entry_keys")
        self.chunk_keys = LookupWriter(db, "chunk_keys")
        self.needs_scrub = True  # a crash may have come between a deletion and its scrub
        self.recent = RecentChanges()
        self._backups = backups_in(folder)

    def drop_backups(self) -> None:
        """A backup made before a format change would keep what is being deleted."""
        while self._backups:
            self._backups[-1].unlink(missing_ok=True)
            self._backups.pop()


class SqliteTransaction(SqliteReader):
    def __init__(self, state: WriteState, tenant: str) -> None:
        super().__init__(state.db, state.secret, tenant, state.clock)
        self._state = state
        self._seen: dict[str, Row] = {}
        self._asked: set[str] = set()  # ids that `get` has looked for
        self.changed: list[Row] = []
        self.changed_bytes = 0

    def by_keys(self, keys: list[int]) -> list[Row]:
        rows = super().by_keys(keys)
        self._seen.update((row.entry.id, row) for row in rows)
        return rows

    def get(self, ids: Collection[str]) -> dict[str, Entry]:
        self._asked.update(ids)
        return super().get(ids)

    def put(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        latest = {entry.id: entry for entry in entries}
        if unread := [key for key in latest if key not in self._asked and key not in self._seen]:
            self.get(unread)  # a stored id must keep its slot
        entries = list(latest.values())
        sql = "SELECT (SELECT max(seq) FROM entries WHERE tenant = ?), (SELECT max(slot) FROM entries)"
        seq, last_slot = (found or 0 for found in one_row(self.db, sql, self.tenant))
        seq = max(seq, self._state.least_seq)
        now_ms, seen, new_slots = time.time_ns() // NS_PER_MS, self._seen, count(last_slot + 1)
        olds = list(map(seen.get, latest))
        slots = [old.slot if old else next(new_slots) for old in olds]
        seqs, bodies = range(seq + 1, seq + 1 + len(entries)), list(map(_encode, entries))
        if self._state.disk.is_low and any(entry.sent for entry in entries):
            self._state.disk.check_room_for_feedback(self.db, sum(map(len, bodies)))
        rows = list(map(Row, seqs, repeat(now_ms), entries, slots))
        keys, key_slots = self._keys_of(rows)
        if replaced := [(old, row) for old, row in zip(olds, rows, strict=True) if old]:
            had = self._vacate(replaced)
            pairs = set(zip(keys, key_slots, strict=True))
            self._state.entry_keys.remove([*had - pairs])
            added = [*chain(*pairs - had)]
        else:
            added = end_to_end(keys, key_slots)
        comments: list[Any] = []
        for row in rows:
            if (sent := row.entry.sent) and (sent.comment or isinstance(sent.value, str)):
                text = sent.value if isinstance(sent.value, str) else ""
                comments += row.slot, (sent.comment or "").casefold().encode(), text.casefold().encode()
        values = end_to_end(slots, seqs, [entry.sent is None for entry in entries], bodies)
        insert_many(self.db, "entries (tenant, changed_ms, slot, seq, deleted, body)", (self.tenant, now_ms), values)
        insert_many(self.db, "comments (tenant, slot, folded, folded_value)", (self.tenant,), comments)
        self._state.entry_keys.add(added)
        seen.update(zip(latest, rows, strict=True))
        self.changed += rows
        self.changed_bytes += sum(map(len, bodies))

    def purge(self, deletions: Sequence[Change]) -> None:
        seqs = {change.entry.id: change.seq for change in deletions}
        rows = [row for row in self.by_keys(self.keys.id.many(seqs)) if seqs.get(row.entry.id) == row.seq]
        if rows:
            self._state.entry_keys.remove([(self.keys.id(row.entry.id), row.slot) for row in rows])
            self._delete(f"DELETE FROM entries WHERE slot IN {EACH}", as_list(row.slot for row in rows))
            self.put_notes(OWN_NOTES, {PURGED: b"%d" % max(self.purged(), *(row.seq for row in rows))})
            for row in rows:
                del self._seen[row.entry.id]

    def add_spans(self, chunks: Sequence[TraceChunk]) -> None:
        if not chunks:
            return
        compress_chunks(chunks)
        self._state.disk.check_room_for_spans(self.db, sum(len(chunk.packed) for chunk in chunks))
        slot = max(one_row(self.db, "SELECT max(slot) FROM chunks")[0] or 0, self._state.last_chunk)
        self._state.last_chunk = slot + len(chunks)
        hashers, now_ms = self.keys, self._state.clock.stamp(self.db)
        rows: list[Any] = []
        added: list[int] = []
        for chunk in chunks:
            slot += 1
            keys = [hashers.trace(chunk.trace_id)]
            keys += hashers.message.many(chunk.message_ids) + hashers.thread.many(chunk.thread_ids)
            start = min(chunk.start_unix_nano, _LATEST_NS)
            rows += slot, chunk.trace_id, start, pack_keys(keys), chunk.packed
            for key in keys:
                added += key, slot
        insert_many(
            self.db, "chunks (tenant, arrived_ms, slot, trace, start_ns, keys, data)", (self.tenant, now_ms), rows
        )
        self._state.chunk_keys.add(added)

    def delete_spans(self, trace_ids: Collection[str]) -> None:
        sql = (
            "SELECT json_group_array(json_array(slot, hex(keys))) "
            f"FROM {CHUNKS_BY_KEY} AND trace IN {EACH.replace('?', '?3')}"
        )
        values = (as_list(self.keys.trace.many(trace_ids)), self.tenant, as_list(trace_ids))
        found = dict(msgspec.json.decode(one_row(self.db, sql, *values)[0]))
        pairs = [(key, slot) for slot, keys in found.items() for key in unpack_keys(bytes.fromhex(keys))]
        if found:
            self._state.drop_backups()
        self._state.chunk_keys.remove(pairs)
        self._delete(f"DELETE FROM chunks WHERE slot IN {EACH}", as_list(found))
        drop_summaries(self, trace_ids)

    def put_notes(self, space: str, notes: Mapping[str, bytes]) -> None:
        insert_many(self.db, "notes (tenant, space, key, value)", (self.tenant, space), [*chain(*notes.items())])

    def drop_notes(self, space: str, keys: Collection[str]) -> None:
        sql = f"DELETE FROM notes WHERE tenant = ? AND space = ? AND key IN {EACH}"
        self._delete(sql, self.tenant, space, as_list(keys))

    def _delete(self, sql: str, *values: Any) -> None:
        self.db.execute(sql, values)
        self._state.needs_scrub |= bool(self.db.changes())

    def _vacate(self, replaced: Sequence[tuple[Row, Row]]) -> set[tuple[int, int]]:
        """Clear what the old rows leave behind, but for their keys, which it gives with their slots."""
        if live := [old.slot for old, _ in replaced if old.entry.sent]:
            self.db.execute(f"DELETE FROM comments WHERE slot IN {EACH}", (as_list(live),))
        sent_anew = [new.entry.sent for old, new in replaced if old.entry.sent is not new.entry.sent]
        self._state.needs_scrub |= bool(sent_anew)
        if None in sent_anew:
            self._state.drop_backups()
        return set(zip(*self._keys_of([old for old, _ in replaced]), strict=True))

    def _keys_of(self, rows: Sequence[Row]) -> tuple[list[int], list[int]]:
        """The keys by which the rows are found, and the slot of each."""
        entries, slots = [row.entry for row in rows], [row.slot for row in rows]
        keys: list[int] = []
        key_slots: list[int] = []
        for hasher, texts in (
            (self.keys.id, [entry.id for entry in entries]),
            (self.keys.trace, [entry.trace_id for entry in entries]),
            (self.keys.message, [entry.message_id for entry in entries]),
        ):
            keys += hasher.many(filter(None, texts))
            key_slots += compress(slots, texts)
        for row in rows:
            if aliases := row.entry.aliases:
                keys += self.keys.alias.many(aliases)
                key_slots += repeat(row.slot, len(aliases))
        return keys, key_slots
