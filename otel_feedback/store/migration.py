"""Copying an embedded store into ClickHouse.

Changes keep their `seq`, which lies below every stamp, and chunks their place among arrivals. So each delta cursor
and each exporter's position means the same afterwards. Every insert can be repeated.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import msgspec
import zstandard
from xxhash import xxh3_64_hexdigest

from otel_feedback.errors import ConfigError
from otel_feedback.model.limits import MIB
from otel_feedback.store.base import OWN_TENANT
from otel_feedback.store.batches import in_batches
from otel_feedback.store.clickhouse import rows, schema
from otel_feedback.store.clickhouse.address import Address
from otel_feedback.store.clickhouse.database import Database
from otel_feedback.store.clickhouse.history import History, decode_entry
from otel_feedback.store.clickhouse.migration_progress import MigrationProgress, load_progress, save_progress
from otel_feedback.store.clickhouse.reader import ClickHouseReader
from otel_feedback.store.embedded import EmbeddedStore
from otel_feedback.store.embedded.lookup import unpack_keys
from otel_feedback.store.embedded.reader import SqliteReader

BATCH_BYTES = 16 * MIB
_ROW_BYTES = 1024  # what a row is counted as, beside its last column


def migrate(source: EmbeddedStore, address: Address, report: Callable[[int, int], None]) -> dict[str, int]:
    """Go on from where an earlier run stopped. Reports rows done and their total; gives each table's count."""
    with closing(Database(address)) as db, source.read("") as snapshot:
        if schema.prepare(db, source.secret) != source.secret:
            raise ConfigError(f"{address} is in use already; migrate into a new database")
        own, fingerprint = ClickHouseReader(db, source.secret, OWN_TENANT), _fingerprint(snapshot)
        progress = load_progress(own) or MigrationProgress(fingerprint, shifts=source.clock.shifts())
        if progress.fingerprint != fingerprint:
            raise ConfigError(f"{source.folder} has changed since it was copied to {address}; use a new database")
        save_progress(own, progress)
        counts = {table: _count(snapshot, table) for table in _TABLES}
        done = sum(_count(snapshot, table, f"rowid <= {place}") for table, place in progress.places.items())
        for table, (columns, copy) in _TABLES.items():
            for batch in _batches(snapshot, table, columns, progress.places.get(table, 0)):
                by_tenant: dict[str, list[Any]] = {}
                for row in batch:
                    by_tenant.setdefault(row[1], []).append(row)
                for tenant, found in by_tenant.items():
                    copy(ClickHouseReader(db, source.secret, tenant), found)
                progress.places[table], done = batch[-1][0], done + len(batch)
                save_progress(own, progress)
                report(done, sum(counts.values()))
        progress.finished = True
        save_progress(own, progress)
        return counts


def _copy_entries(target: ClickHouseReader, found: list[Any]) -> None:
    publications = []
    for _, _, seq, changed_ms, body in found:
        entry = decode_entry(body)
        publications.append(rows.Publication(History.of(target.keys.id(entry.id), entry), seq, changed_ms))
    rows.save_states(target, (publication.history for publication in publications))
    rows.publish(target, publications)
    rows.save_completions(target, ((history, history.completion_at(seq)) for history, seq, _ in publications))


def _copy_chunks(target: ClickHouseReader, found: list[Any]) -> None:
    decompress = zstandard.ZstdDecompressor().decompress
    chunks = (
        rows.ChunkRow(slot, arrived_ms, trace_id, start_ns, unpack_keys(keys)[1:], [], decompress(data))
        for slot, _, arrived_ms, trace_id, start_ns, keys, data in found
    )
    for batch in in_batches(chunks, lambda chunk: len(chunk.data), 4 * BATCH_BYTES):
        rows.save_chunks(target, batch)


def _copy_notes(target: ClickHouseReader, found: list[Any]) -> None:
    spaces: dict[str, dict[str, bytes]] = {}
    for _, _, space, key, value in found:
        spaces.setdefault(space, {})[key] = value
    rows.save_notes(target, spaces)


_TABLES = {
    "entries": ("seq, changed_ms, body", _copy_entries),
    "chunks": ("arrived_ms, trace, start_ns, keys, data", _copy_chunks),
    "notes": ("space, key, value", _copy_notes),
}


def _batches(snapshot: SqliteReader, table: str, columns: str, after: int) -> Iterator[list[Any]]:
    found: Any = snapshot.db.execute(f"SELECT rowid, tenant, {columns} FROM {table} WHERE rowid > {after} ORDER BY 1")
    return in_batches(found, lambda row: len(row[-1]) + _ROW_BYTES, BATCH_BYTES)


def _count(snapshot: SqliteReader, table: str, condition: str = "true") -> int:
    return int(snapshot.db.execute(f"SELECT count(*) FROM {table} WHERE {condition}").get)


def _fingerprint(snapshot: SqliteReader) -> str:
    """It changes if a server has written to the folder between two runs, so that rows already copied are stale."""
    queries = (
        "SELECT tenant, count(*), max(seq) FROM entries GROUP BY tenant",
        "SELECT tenant, count(*), max(arrived_ms) FROM chunks GROUP BY tenant",
        "SELECT count(*), max(rowid) FROM notes",
    )
    return xxh3_64_hexdigest(msgspec.json.encode([snapshot.db.execute(sql).fetchall() for sql in queries]))
