"""The tables and their version. docs/clickhouse.md describes them."""

import secrets
import time
from typing import NamedTuple

from otel_feedback.errors import ConfigError
from otel_feedback.model.filters import LABEL
from otel_feedback.model.record import LIST_FIELDS, NUMBER_FIELDS, TEXT_FIELDS
from otel_feedback.retry import backoff_s
from otel_feedback.store.base import MARKERS
from otel_feedback.store.clickhouse.address import Address
from otel_feedback.store.clickhouse.database import Database, Refused

VERSION = 2
"""Raise it when servers of the last release could not read what this version writes."""

_ALTER_ATTEMPTS = 10

_FEW_VALUES = "LowCardinality(String)"
_REPEATING = ("_type", "_name", "_status", "_source", "entity_id", "version_id", "environment", "model", LABEL)
_SEQUENCE = "CODEC(Delta, LZ4)"
_TEXT = "CODEC(ZSTD(1))"

TEXT_COLUMNS = {
    name: "LowCardinality(Nullable(String))" if name.endswith(_REPEATING) else "Nullable(String)"
    for name in TEXT_FIELDS
}

# Keys are keyed hashes of ids. `owner` is the key of a feedback id, and `digest` names one of its states.
ENTRIES = {
    "tenant": _FEW_VALUES,
    "key": "UInt64",  # the owner's own; or its trace's or message's, in a row that only points to the owner
    "owner": "UInt64",
    "digest": "UInt64",
    "generation": "UInt32",
    "body": "String",
    "seq": "UInt64",  # set in a completion
    "covers": "Array(UInt64)",  # likewise
    "lasting": "Bool",  # a deletion that someone asked for, which no TTL removes
}
CHANGES = {
    "tenant": _FEW_VALUES,
    "seq": "UInt64",
    "changed_ms": "Int64",
    "owner": "UInt64",
    "digest": "UInt64",
    "deleted": "Bool",
    "size": "UInt32",
    "lasting": "Bool",
}
FEEDBACK = {
    "tenant": _FEW_VALUES,
    "ts": "Int64",
    "owner": "UInt64",
    "seq": "UInt64",
    "digest": "UInt64",
    "live": "Bool",
    "number": "Nullable(Float64)",
    # Nullable, so that a missing member or key reads as NULL.
    **dict.fromkeys(LIST_FIELDS, "Array(LowCardinality(Nullable(String)))"),
    **dict.fromkeys(NUMBER_FIELDS, "Nullable(Float64)"),
    "metadata": "Map(LowCardinality(String), LowCardinality(Nullable(String)))",
    "folded": "String",
    "folded_value": "String",
    **TEXT_COLUMNS,
}
SPANS = {
    "tenant": _FEW_VALUES,
    "kind": "Enum8('chunk' = 1, 'pointer' = 2, 'arrival' = 3)",
    "key": "UInt64",  # by kind: of the trace, of a message or thread, or `arrived_ms`
    "chunk": "UInt64",
    "arrived_ms": "Int64",
    "trace_id": "String",
    "start_ns": "UInt64",
    "pointers": "Array(UInt64)",
    "message_ids": "Array(String)",
    "data": "String",
}
NOTES = {"tenant": _FEW_VALUES, "space": _FEW_VALUES, "key": "String", "value": "String", "dropped": "Bool"}
DELETIONS = {
    "tenant": _FEW_VALUES,
    "request": "UInt64",
    "applied": "UInt8",
    "owners": "Array(UInt64)",
    "body": "String",
}

_CODECS = {
    **dict.fromkeys(("ts", "seq", "changed_ms"), _SEQUENCE),
    **dict.fromkeys(("body", "data", "folded", "folded_value", "metadata", "message_ids"), _TEXT),
    **{name: _TEXT for name, kind in TEXT_COLUMNS.items() if kind == "Nullable(String)"},
}
# What a column reads as in rows from before it was added.
_DEFAULTS = {"folded_value": "DEFAULT lowerUTF8(coalesce(label, ''))"}
_WRITTEN = "written DateTime DEFAULT now()"


class _Table(NamedTuple):
    columns: dict[str, str]
    order: str
    version: str  # of rows with the same order key, the highest stays
    more: tuple[str, ...] = ()
    granule_rows: int = 8192
    partition: str = "tuple()"


_TABLES = {
    "entries": _Table(
        ENTRIES, "tenant, key, digest", "seq", (_WRITTEN, "INDEX by_written written TYPE minmax GRANULARITY 8"), 256
    ),
    "changes": _Table(CHANGES, "tenant, seq", "changed_ms", granule_rows=2048),
    "feedback": _Table(
        FEEDBACK,
        "tenant, ts, owner",
        "seq",
        (
            _WRITTEN,
            "ref Tuple(UInt64, UInt64, UInt64) ALIAS (owner, digest, seq)",
            "INDEX by_seq seq TYPE minmax GRANULARITY 1",
            "INDEX by_written written TYPE minmax GRANULARITY 1",
        ),
    ),
    "spans": _Table(
        SPANS,
        "tenant, kind, key, chunk",
        "arrived_ms",
        ("INDEX by_key key TYPE bloom_filter(0.01) GRANULARITY 1",),
        256,
        "intDiv(arrived_ms, 604800000)",  # by the week, so that retention rewrites only old parts
    ),
    "notes": _Table(
        NOTES,
        "tenant, space, key",
        "version",
        (f"version UInt64 DEFAULT if(space = '{MARKERS}', toUInt64OrZero(value), generateSnowflakeID())", _WRITTEN),
        1024,
    ),
    "deletions": _Table(DELETIONS, "tenant, request", "applied"),
}
OWN_PARTS = f"FROM system.parts WHERE database = currentDatabase() AND active AND table IN {tuple(_TABLES)}"


def prepare(db: Database, new_secret: bytes | None = None) -> bytes:
    """Create or upgrade the schema, and return the secret. Several servers may do this at once."""
    address, name = db.address, {"name": db.address.database}
    if not db.value("SELECT count() FROM system.databases WHERE name = {name:String}", name):
        db.run(f"CREATE DATABASE IF NOT EXISTS `{address.database}` {on_cluster(address)}")
    db.use()
    if address.options.cluster:
        db.insert_settings["insert_quorum"] = _quorum(db)
    found = dict(db.rows("SELECT name, engine FROM system.tables WHERE database = {name:String}", name))
    if "origin" not in found:
        if taken := found.keys() & _TABLES.keys():
            raise ConfigError(f"{address} has a table {min(taken)} that is not otel-feedback's; use another database")
        # Creating is the one atomic step that ClickHouse has: of servers that race here, one secret stands.
        db.run(f"CREATE VIEW IF NOT EXISTS {_origin(address, (new_secret or secrets.token_bytes(32)).hex())}")
    [(version, secret)] = db.rows("SELECT version, secret FROM origin")
    if version > VERSION:
        raise ConfigError(
            f"{address} has schema {version}, and this version reads up to {VERSION}; upgrade otel-feedback"
        )
    if address.options.cluster and found.get("entries", "").startswith("Replacing"):
        raise ConfigError(f"{address} was created without a cluster, so its tables are not replicated")
    if not address.options.cluster and found.get("entries", "").startswith("Replicated"):
        raise ConfigError(f"{address} is replicated; name its cluster with ?cluster=NAME")
    for table, statement in create_statements(address).items():
        if table not in found:
            db.run(statement)
    _add_columns(db)
    engine = db.value("SELECT engine FROM system.tables WHERE database = currentDatabase() AND name = 'entries'")
    db.configure(consistency_settings(engine, address))
    if version < VERSION:  # last, so that an upgrade which is cut short is taken up again
        db.run(f"CREATE OR REPLACE VIEW {_origin(address, secret)}")
    return bytes.fromhex(secret)


def consistency_settings(engine: str, address: Address) -> dict[str, int]:
    """What lets a read on any replica see every acknowledged write, as the recheck needs."""
    if engine.startswith("Shared"):  # ClickHouse Cloud: every insert has a quorum, and 3 waits for active replicas
        return {"select_sequential_consistency": 1, "lightweight_deletes_sync": 3}
    if address.options.cluster and address.options.quorum == "majority":
        # Sequential reads need inserts that take turns. By default a delete would wait for a replica that is down.
        return {"select_sequential_consistency": 1, "insert_quorum_parallel": 0, "lightweight_deletes_sync": 1}
    return {}


def _origin(address: Address, secret: str) -> str:
    return f"`{address.database}`.origin {on_cluster(address)} AS SELECT {VERSION} AS version, '{secret}' AS secret"


def _add_columns(db: Database) -> None:
    """Those that are declared and missing. It changes only metadata, and is harmless when repeated."""
    for attempt in range(1, _ALTER_ATTEMPTS + 1):
        found = set(db.rows("SELECT table, name FROM system.columns WHERE database = currentDatabase()"))
        try:
            for name, table in _TABLES.items():
                missing = [
                    _column(column, kind) for column, kind in table.columns.items() if (name, column) not in found
                ]
                if changes := ", ".join(f"ADD COLUMN IF NOT EXISTS {column}" for column in missing):
                    db.run(f"ALTER TABLE `{db.address.database}`.{name} {on_cluster(db.address)} {changes}")
            return
        except Refused as error:
            # A replica refuses this until it has caught up with another server's change.
            if error.name != "CANNOT_ASSIGN_ALTER" or attempt == _ALTER_ATTEMPTS:
                raise
            time.sleep(backoff_s(attempt, first_s=0.1))


def _column(name: str, kind: str) -> str:
    return f"{name} {kind} {_DEFAULTS.get(name, '')} {_CODECS.get(name, '')}"


def create_statements(address: Address) -> dict[str, str]:
    return {name: _create(address, name, table) for name, table in _TABLES.items()}


def _create(address: Address, name: str, table: _Table) -> str:
    columns = [_column(column, kind) for column, kind in table.columns.items()]
    settings = [f"index_granularity = {table.granule_rows}", "materialize_ttl_recalculate_only = 1"]
    if table.granule_rows < 8192:  # a lookup inflates a whole block
        settings.append("min_compress_block_size = 16384")
    if address.options.fsync:
        settings += "fsync_after_insert = 1", "fsync_part_directory = 1", "min_rows_to_fsync_after_merge = 1"
    engine = f"ReplacingMergeTree({table.version})"
    if address.options.cluster:
        # The path names no shard: every server of the cluster holds all the data.
        path = f"/clickhouse/otel-feedback/{address.options.cluster}/{address.database}/{name}"
        engine = f"ReplicatedReplacingMergeTree('{path}', '{{replica}}', {table.version})"
        settings.append("replicated_deduplication_window = 0")  # a repeated insert is meant
    return (
        f"CREATE TABLE IF NOT EXISTS `{address.database}`.{name} {on_cluster(address)} "
        f"({', '.join([*columns, *table.more])}) ENGINE = {engine} "
        f"PARTITION BY {table.partition} ORDER BY ({table.order}) SETTINGS {', '.join(settings)}"
    )


def on_cluster(address: Address) -> str:
    return f"ON CLUSTER '{address.options.cluster}'" if address.options.cluster else ""


def _quorum(db: Database) -> int | str:
    """The recheck needs every server to read what any other has written."""
    options = db.address.options
    sql = "SELECT count(), uniqExact(shard_num) FROM system.clusters WHERE cluster = {name:String}"
    [(replicas, shards)] = db.rows(sql, {"name": options.cluster})
    if shards != 1:
        raise ConfigError(f"the cluster {options.cluster} must have one shard, and has {shards}")
    return int(replicas) if options.quorum == "all" else "auto"
