"""Writes, held in memory until their work has returned."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from otel_feedback.model.entry import Entry
from otel_feedback.model.spans import TraceChunk
from otel_feedback.store.base import MARKERS, Change
from otel_feedback.store.clickhouse.database import Database
from otel_feedback.store.clickhouse.history import History
from otel_feedback.store.clickhouse.reader import ClickHouseReader, entries_on, note_start, with_alias


class BufferedTransaction(ClickHouseReader):
    def __init__(self, db: Database, secret: bytes, tenant: str) -> None:
        super().__init__(db, secret, tenant)
        self.known: dict[str, History] = {}  # all that was read or put
        self._asked: set[str] = set()
        self.only_reviewed: set[str] = set()
        self.new_chunks: list[TraceChunk] = []
        self.doomed_traces: set[str] = set()
        self.new_notes: dict[str, dict[str, bytes | None]] = {}  # None drops one
        # What was asked, so that after a marker is stored it can be asked again.
        self.seen_chunks: set[int] = set()
        self.watched_traces: set[str] = set()
        self.watched_messages: set[str] = set()

    @property
    def markers(self) -> dict[str, bytes | None]:
        return self.new_notes.get(MARKERS, {})

    def unfinished(self) -> list[History]:
        """Its own writes, and those of others that it found unfinished."""
        return [history for history in self.known.values() if not history.is_finished]

    def has_writes(self) -> bool:
        return bool(self.new_chunks or self.doomed_traces or self.new_notes or self.unfinished())

    def absorb(self, other: "BufferedTransaction") -> None:
        for key, history in other.known.items():
            if key in self.known:
                self.known[key] = self.known[key].union(history)
                self.only_reviewed.discard(key)
            else:
                self.known[key] = history
                self.only_reviewed |= other.only_reviewed & {key}
        for space, notes in other.new_notes.items():
            own = self.new_notes.setdefault(space, {})
            own |= {k: v for k, v in notes.items() if space != MARKERS or int(v or 0) > int(own.get(k) or 0)}
        self.new_chunks += other.new_chunks
        self.watched_traces |= other.watched_traces
        self.watched_messages |= other.watched_messages

    def load(self, owners: Iterable[int]) -> None:
        unread = set(owners) - {history.owner for history in self.known.values()}
        self.known |= self.histories(unread)

    def get(self, ids: Collection[str]) -> dict[str, Entry]:
        self._asked.update(ids)
        self.known = self.histories(self.keys.id.many(key for key in ids if key not in self.known)) | self.known
        return {key: self.known[key].current.entry for key in ids if key in self.known}

    def feedback_on(self, *, trace_ids: Collection[str] = (), message_ids: Collection[str] = ()) -> list[Entry]:
        self.watched_traces.update(trace_ids)
        self.watched_messages.update(message_ids)
        self.load(self.owners_on(trace_ids, message_ids))
        return entries_on(self.known.values(), trace_ids, message_ids)

    def votes_with_alias(self, ids: Collection[str]) -> list[Entry]:
        self.load(self.owners_with_alias(ids))
        return with_alias(self.known.values(), ids)

    def existing_traces(self, trace_ids: Collection[str]) -> set[str]:
        added = {chunk.trace_id for chunk in self.new_chunks}.intersection(trace_ids)
        return super().existing_traces(trace_ids) - self.doomed_traces | added

    def trace_sizes(self, trace_ids: Collection[str]) -> dict[str, int]:
        sizes, wanted = super().trace_sizes([key for key in trace_ids if key not in self.doomed_traces]), set(trace_ids)
        for chunk in self.new_chunks:
            if chunk.trace_id in wanted:
                sizes[chunk.trace_id] = sizes.get(chunk.trace_id, 0) + len(chunk.data)
        return sizes

    def chunks(self, trace_ids: Collection[str], is_large: bool) -> Iterator[tuple[str, bytes]]:
        wanted = set(trace_ids)
        for number, trace_id, data in self.stored_chunks(wanted - self.doomed_traces, is_large):
            self.seen_chunks.add(number)
            yield trace_id, data
        yield from ((chunk.trace_id, chunk.data) for chunk in self.new_chunks if chunk.trace_id in wanted)

    def traces_with(self, key: Literal["message", "thread"], ids: Collection[str]) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {}
        for own, traces in super().traces_with(key, ids).items():
            if kept := {trace_id: start for trace_id, start in traces.items() if trace_id not in self.doomed_traces}:
                found[own] = kept
        wanted = set(ids)
        for chunk in self.new_chunks:
            for own in wanted.intersection(chunk.message_ids if key == "message" else chunk.thread_ids):
                note_start(found, own, chunk.trace_id, chunk.start_unix_nano)
        return found

    def notes(self, space: str, keys: Collection[str]) -> dict[str, bytes]:
        own = self.new_notes.get(space, {})
        stored = super().notes(space, [key for key in keys if key not in own])
        return stored | {key: value for key in keys if (value := own.get(key)) is not None}

    def scan_notes(self, space: str, after: str, limit: int) -> dict[str, bytes]:
        own = self.new_notes.get(space, {})
        notes = super().scan_notes(space, after, limit + len(own)) | own
        return dict(sorted((key, value) for key, value in notes.items() if value is not None and key > after)[:limit])

    def put(self, entries: Sequence[Entry]) -> None:
        self.get([entry.id for entry in entries if entry.id not in self._asked])  # a state follows those before it
        for entry in entries:
            old = self.known.get(entry.id)
            if old and old.is_finished and replace(old.current.entry, review=entry.review) == entry:
                self.only_reviewed.add(entry.id)
            else:
                self.only_reviewed.discard(entry.id)
            self.known[entry.id] = old.after(entry) if old else History.of(self.keys.id(entry.id), entry)

    def purge(self, deletions: Sequence[Change]) -> None:
        """The tables' TTLs take expiries. What someone deleted stays, since no TTL could wait for exporters."""

    def add_spans(self, chunks: Sequence[TraceChunk]) -> None:
        self.new_chunks += chunks

    def delete_spans(self, trace_ids: Collection[str]) -> None:
        doomed = set(trace_ids)
        self.doomed_traces |= doomed
        self.new_chunks = [chunk for chunk in self.new_chunks if chunk.trace_id not in doomed]

    def put_notes(self, space: str, notes: Mapping[str, bytes]) -> None:
        if notes:
            self.new_notes.setdefault(space, {}).update(notes)

    def drop_notes(self, space: str, keys: Collection[str]) -> None:
        if keys:
            self.new_notes.setdefault(space, {}).update(dict.fromkeys(keys))
