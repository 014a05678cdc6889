"""The SQLite file's layout and its format version. docs/storage-format.md describes it."""

import secrets
from pathlib import Path

import apsw

from otel_feedback.errors import ConfigError
from otel_feedback.model.limits import MIB
from otel_feedback.store.embedded.lookup import lookup_tables

FORMAT_VERSION = 2
DATABASE_FILE = "feedback.sqlite"
_APPLICATION_ID = int.from_bytes(b"OTFB")
_LEAST_SQLITE = 3_055_000  # in 3.53, secure_delete still missed what balancing a tree leaves in a page's unused middle

_TABLES = f"""
CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE entries (
    slot INTEGER PRIMARY KEY, tenant TEXT NOT NULL, seq INTEGER NOT NULL, changed_ms INTEGER NOT NULL,
    deleted INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE UNIQUE INDEX feed ON entries (tenant, seq);
CREATE INDEX deletions ON entries (tenant, seq) WHERE deleted;
CREATE TABLE comments (
    slot INTEGER PRIMARY KEY, tenant TEXT NOT NULL, folded BLOB NOT NULL, folded_value BLOB NOT NULL DEFAULT x''
);
CREATE TABLE chunks (
    slot INTEGER PRIMARY KEY, tenant TEXT NOT NULL, trace TEXT NOT NULL, start_ns INTEGER NOT NULL,
    arrived_ms INTEGER NOT NULL, keys BLOB NOT NULL, data BLOB NOT NULL
);
CREATE INDEX arrivals ON chunks (tenant, arrived_ms);
CREATE TABLE notes (
    tenant TEXT NOT NULL, space TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (tenant, space, key)
);
{lookup_tables("entry_keys")}
{lookup_tables("chunk_keys")}
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""


def connect(path: Path, *, cache_mib: int, flags: int = apsw.SQLITE_OPEN_READWRITE) -> apsw.Connection:
    db = apsw.Connection(str(path.absolute()), flags, statementcachesize=256)
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # so that a file that is refused is not changed
    db.set_busy_timeout(5000)
    db.pragma("cache_size", -1024 * cache_mib)
    db.pragma("temp_store", "memory")  # temporary files would put users' text outside the data folder
    return db


def open_for_writing(path: Path) -> apsw.Connection:
    """The one writing connection. An empty file gets the tables; one that is not ours is left untouched."""
    if apsw.SQLITE_VERSION_NUMBER < _LEAST_SQLITE:
        raise ConfigError("apsw must be built with SQLite 3.55 or later; older ones keep copies of deleted text")
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
    try:
        db = connect(path, cache_mib=20)
        is_new = not read_format(db, path)
    except (apsw.NotADBError, apsw.CorruptError) as error:
        raise ConfigError(f"{path} is damaged or not an otel-feedback store ({error})") from None
    if is_new:
        db.pragma("page_size", 8192)  # batches gain a fifth; larger pages would cost single votes more than that
        db.pragma("auto_vacuum", "incremental")
    db.pragma("journal_mode", "wal")
    db.pragma("synchronous", "full")
    db.pragma("fullfsync", True)
    db.pragma("secure_delete", True)
    db.pragma("journal_size_limit", 64 * MIB)  # a long read lets the log grow; this cuts it back
    if is_new:
        with db:
            db.execute(_TABLES)
            db.execute("INSERT INTO meta VALUES ('secret', ?)", (secrets.token_bytes(32),))
    return db


def read_format(db: apsw.Connection, path: Path) -> int:
    """The file's format, or 0 while it is empty. Raises if it is another program's, or too new."""
    if not db.execute("SELECT count(*) FROM sqlite_schema").get:
        return 0
    if db.pragma("application_id") != _APPLICATION_ID:
        raise ConfigError(f"{path} is not an otel-feedback store")
    if (found := db.pragma("user_version")) > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format {found}, and this version reads up to {FORMAT_VERSION}; upgrade otel-feedback"
        )
    return int(found)
