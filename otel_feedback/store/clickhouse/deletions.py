"""Deletion requests. Each is recorded before anything is removed, so that one which fails is not forgotten."""

from collections.abc import Collection

import msgspec

from otel_feedback.model.entry import Entry, merge
from otel_feedback.store.base import MARKERS
from otel_feedback.store.clickhouse import schema
from otel_feedback.store.clickhouse.database import NEVER, Database, listed
from otel_feedback.store.clickhouse.reader import MINE, ClickHouseReader
from otel_feedback.store.clickhouse.transaction import BufferedTransaction

_UNAPPLIED = "FROM deletions FINAL WHERE request IN (SELECT request FROM deletions WHERE NOT applied) AND NOT applied"


class Request(msgspec.Struct):
    """Only ids, hashes and times."""

    tombstones: list[Entry]
    markers: dict[str, bytes]
    trace_ids: set[str]
    message_ids: set[str]


def record(tx: BufferedTransaction) -> int | None:
    """The request's stamp, if the transaction deletes anything on someone's behalf."""
    asked = [h for h in tx.unfinished() if h.current.entry.is_asked_deletion and not h.current.saved]
    if not asked and not (tx.markers and tx.doomed_traces):
        return None
    markers = {key: value for key, value in tx.markers.items() if value}
    request = Request([history.current.entry for history in asked], markers, tx.doomed_traces, tx.watched_messages)
    [stamp] = tx.db.stamps(1)
    row = tx.tenant, stamp, 0, [history.owner for history in asked], msgspec.msgpack.encode(request)
    tx.db.insert("deletions", schema.DELETIONS, [row])
    return stamp


def mark_applied(reader: ClickHouseReader, stamp: int) -> None:
    reader.db.insert("deletions", schema.DELETIONS, [(reader.tenant, stamp, 1, [], b"")])


def unapplied(db: Database, through: int = NEVER) -> list[tuple[str, int, bytes]]:
    return db.rows(f"SELECT tenant, request, body {_UNAPPLIED} AND request <= {through} ORDER BY request LIMIT 100")


def unapplied_on(reader: ClickHouseReader, owners: Collection[int]) -> list[tuple[str, int, bytes]]:
    wanted = f"arrayExists(owner -> owner IN {listed(owners)}, owners)"
    return reader.select(f"SELECT tenant, request, body {_UNAPPLIED} AND {MINE} AND {wanted}")


def replay(tx: BufferedTransaction, body: bytes) -> None:
    """With the versions that it had at first, so that a vote cast since then stands."""
    request = msgspec.msgpack.decode(body, type=Request)
    stored = tx.get([entry.id for entry in request.tombstones])
    merged = [merge(stored.get(entry.id), entry) for entry in request.tombstones]
    tx.put([entry for entry in merged if entry is not stored.get(entry.id)])
    tx.put_notes(MARKERS, request.markers)
    tx.delete_spans(request.trace_ids)
    tx.watched_traces |= request.trace_ids
    tx.watched_messages |= request.message_ids
