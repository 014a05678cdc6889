"""Lookups. Each sees all that was acknowledged before it began; two in a row may see different moments."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.store.base import Change, arrival_place, arrival_time
from otel_feedback.store.batches import READ_BYTES, WHOLE, by_size, in_batches, joined
from otel_feedback.store.clickhouse.database import NEVER, STAMP_SHIFT, Database, Parameters, in_lists
from otel_feedback.store.clickhouse.history import History, read_histories
from otel_feedback.store.keys import hashers_for

MINE = "tenant = {tenant:String}"

_FEED_BYTES = 8 * MIB
_NOTE_KEY_CHARS = MIB  # in one query


class ClickHouseReader:
    def __init__(self, db: Database, secret: bytes, tenant: str) -> None:
        self.db, self.secret, self.tenant = db, secret, tenant
        self.keys = hashers_for(secret, tenant)
        self._head: int | None = None

    def parameters(self) -> Parameters:
        return Parameters(tenant=self.tenant)

    def select(self, sql: str) -> list[Any]:
        return self.db.rows(sql, self.parameters())

    def head(self) -> int:
        if self._head is None:
            sql = f"SELECT seq FROM changes WHERE {MINE} AND seq <= {self.db.horizon()} ORDER BY seq DESC LIMIT 1"
            self._head = next((seq for (seq,) in self.select(sql)), 0)
        return self._head

    def changes(self, after: int, limit: int) -> Sequence[Change]:
        return self._feed(after, self.head(), limit, "true", _FEED_BYTES)

    def deletions(self, after: int, limit: int) -> Sequence[Change]:
        return self._feed(after, NEVER, limit, "deleted", NEVER)

    def backlog(self, after: int) -> int:
        return int(self.select(f"SELECT uniqExact(owner) FROM changes WHERE {MINE} AND seq > {after}")[0][0])

    def get(self, ids: Collection[str]) -> dict[str, Entry]:
        found = self.histories(self.keys.id.many(ids))
        return {key: found[key].current.entry for key in ids if key in found}

    def feedback_on(self, *, trace_ids: Collection[str] = (), message_ids: Collection[str] = ()) -> list[Entry]:
        return entries_on(self.histories(self.owners_on(trace_ids, message_ids)).values(), trace_ids, message_ids)

    def votes_with_alias(self, ids: Collection[str]) -> list[Entry]:
        return with_alias(self.histories(self.owners_with_alias(ids)).values(), ids)

    def owners_with_alias(self, ids: Collection[str]) -> list[int]:
        return [owner for (owner,) in self.by_keys("SELECT owner FROM entries", self.keys.alias.many(ids))]

    def owners_on(self, trace_ids: Collection[str], message_ids: Collection[str]) -> list[int]:
        """Those that have been on them in some state."""
        keys = self.keys.trace.many(trace_ids) + self.keys.message.many(message_ids)
        return [owner for (owner,) in self.by_keys("SELECT owner FROM entries", keys)]

    def histories(self, owners: Iterable[int]) -> dict[str, History]:
        columns = "owner, digest, generation, body, seq, covers"
        return read_histories(self.by_keys(f"SELECT {columns} FROM entries", owners, "key = owner"))

    def by_keys(self, select: str, keys: Iterable[int], condition: str = "true") -> list[Any]:
        queries = (f"{select} WHERE {MINE} AND {condition} AND key IN {part}" for part in in_lists(keys))
        return [row for sql in queries for row in self.select(sql)]

    def existing_traces(self, trace_ids: Collection[str]) -> set[str]:
        found = self.by_keys("SELECT DISTINCT trace_id FROM spans", self.keys.trace.many(trace_ids), "kind = 'chunk'")
        return {trace_id for (trace_id,) in found if trace_id in trace_ids}

    def trace_sizes(self, trace_ids: Collection[str]) -> dict[str, int]:
        sizes: Counter[str] = Counter()
        keys = self.keys.trace.many(trace_ids)
        for _, trace_id, size in set(
            self.by_keys("SELECT chunk, trace_id, length(data) FROM spans", keys, "kind = 'chunk'")
        ):
            sizes[trace_id] += size
        return {key: sizes[key] for key in trace_ids if key in sizes}

    def traces(self, trace_ids: Collection[str], part_bytes: int = WHOLE) -> Iterator[tuple[str, bytes]]:
        is_one_read = len(trace_ids) == 1 and part_bytes == WHOLE
        sizes = dict.fromkeys(trace_ids, 0) if is_one_read else self.trace_sizes(trace_ids)
        for batch in by_size(sizes, min(READ_BYTES, part_bytes)):
            chunks = self.chunks(batch, is_large=sizes[batch[0]] > part_bytes)
            if len(batch) > 1:
                ranks = {trace_id: rank for rank, trace_id in enumerate(batch)}
                chunks = iter(sorted(chunks, key=lambda chunk: ranks[chunk[0]]))
            yield from joined(chunks, part_bytes)

    def chunks(self, trace_ids: Collection[str], is_large: bool) -> Iterator[tuple[str, bytes]]:
        return (row[1:] for row in self.stored_chunks(trace_ids, is_large))

    def stored_chunks(self, trace_ids: Collection[str], is_large: bool) -> Iterator[tuple[int, str, bytes]]:
        """In order of arrival. With `is_large`, they are fetched a few MB at a time."""
        keys, wanted, pages = self.keys.trace.many(trace_ids), set(trace_ids), ["true"]
        if is_large:
            sizes = dict(sorted(self.by_keys("SELECT chunk, length(data) FROM spans", keys, "kind = 'chunk'")))
            pages = [f"chunk BETWEEN {page[0]} AND {page[-1]}" for page in by_size(sizes, READ_BYTES)]
        for page in pages:
            rows = self.by_keys("SELECT chunk, trace_id, data FROM spans", keys, f"kind = 'chunk' AND {page}")
            yield from sorted(row for row in rows if row[1] in wanted)

    def traces_with(self, key: Literal["message", "thread"], ids: Collection[str]) -> dict[str, dict[str, int]]:
        id_of_key = dict(zip(getattr(self.keys, key).many(ids), ids, strict=True))
        rows = self.by_keys("SELECT key, trace_id, start_ns FROM spans", id_of_key, "kind = 'pointer'")
        found: dict[str, dict[str, int]] = {}
        for hashed, trace_id, start in rows:
            note_start(found, id_of_key[hashed], trace_id, start)
        return found

    def arrivals(self, after: str, before_ms: int, limit: int) -> tuple[list[str], str]:
        last_ms, last_chunk = arrival_place(after)
        before_ms = self._settled(before_ms)
        rows = self.select(
            f"SELECT key, chunk, trace_id FROM spans WHERE {MINE} AND kind = 'arrival' AND key >= {last_ms} "
            f"AND key < {before_ms} AND (key > {last_ms} OR chunk > {last_chunk}) ORDER BY key, chunk LIMIT {limit}"
        )
        return list(dict.fromkeys(row[2] for row in rows)), f"{rows[-1][0]} {rows[-1][1]}" if rows else after

    def last_arrival(self) -> str:
        arrivals = f"FROM spans WHERE {MINE} AND kind = 'arrival' AND key < {self._settled(NEVER)}"
        rows = self.select(f"SELECT key, chunk {arrivals} ORDER BY key DESC, chunk DESC LIMIT 1")
        return next((f"{arrived_ms} {chunk}" for arrived_ms, chunk in rows), "")

    def notes(self, space: str, keys: Collection[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for batch in in_batches(keys, len, _NOTE_KEY_CHARS):
            bound = self.parameters()
            found |= self._notes(bound, space, bound.one_of("key", batch))
        return found

    def scan_notes(self, space: str, after: str, limit: int) -> dict[str, bytes]:
        bound = self.parameters()
        return self._notes(bound, space, f"key > {bound.text(after)} ORDER BY key LIMIT {limit}")

    def _settled(self, before_ms: int) -> int:
        return max(arrival_time(self.db.shifts, min(before_ms, self.db.horizon() >> STAMP_SHIFT)), 0)

    def _notes(self, bound: Parameters, space: str, selection: str) -> dict[str, bytes]:
        where = f"{MINE} AND space = {bound.text(space)} AND NOT dropped AND {selection}"
        return dict(self.db.rows(f"SELECT key, value FROM notes FINAL WHERE {where}", bound))

    def _feed(self, after: int, through: int, limit: int, only: str, most_bytes: int) -> list[Change]:
        """Each change comes with the record as it is now, so that deleted text is never given out."""
        found: dict[str, Change] = {}
        while after < through and len(found) < limit and most_bytes > 0:
            rows = self.select(
                f"SELECT seq, changed_ms, owner, digest, size FROM changes WHERE {MINE} AND {only} "
                f"AND seq > {after} AND seq <= {through} ORDER BY seq LIMIT {max(limit, 64)}"
            )
            if not rows:
                break
            ended = len(rows) < max(limit, 64)
            batch = next(in_batches(rows, lambda row: row[4], max(most_bytes, _FEED_BYTES)))
            histories = self.histories(row[2] for row in batch).values()
            history_of = {(history.owner, digest): history for history in histories for digest in history.states}
            for seq, changed_ms, owner, digest, size in batch:
                history = history_of.get((owner, digest))
                if history is None or (history.completion and seq < history.completion.seq <= through):
                    continue  # it comes later in the feed
                entry = history.current.entry
                found.pop(entry.id, None)
                found[entry.id] = Change(seq, changed_ms, entry)
                most_bytes -= size
            after = through if ended and len(batch) == len(rows) else batch[-1][0]
        return list(found.values())[:limit]


def entries_on(histories: Iterable[History], trace_ids: Collection[str], message_ids: Collection[str]) -> list[Entry]:
    traces, messages = set(trace_ids), set(message_ids)
    entries = (history.current.entry for history in histories)
    return [entry for entry in entries if entry.trace_id in traces or entry.message_id in messages]


def with_alias(histories: Iterable[History], ids: Collection[str]) -> list[Entry]:
    wanted, entries = set(ids), (history.current.entry for history in histories)
    return [entry for entry in entries if not wanted.isdisjoint(entry.aliases or ())]


def note_start(found: dict[str, dict[str, int]], key: str, trace_id: str, start_ns: int) -> None:
    traces = found.setdefault(key, {})
    traces[trace_id] = min(start_ns, traces.get(trace_id, start_ns))
