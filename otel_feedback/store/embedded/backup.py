"""Copies of a data folder. The SQLite file is all of it: the index is built again from that."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import apsw

from otel_feedback.errors import ConfigError
from otel_feedback.store import restores
from otel_feedback.store.base import OWN_TENANT, RESTORED
from otel_feedback.store.embedded import schema
from otel_feedback.store.embedded.reader import SqliteReader, tenants_in
from otel_feedback.store.embedded.statements import insert_many

_UNFINISHED = "restoring"
_REMAINS = (_UNFINISHED, f"{schema.DATABASE_FILE}.partial")
_LEFTOVERS = ("lost+found", "lock", *_REMAINS)
_LEAST_JUMP = 10**10  # for a clock that is behind


def back_up(folder: Path, target: Path) -> None:
    """Write one snapshot to a new file. A server may be using the folder meanwhile."""
    source = folder / schema.DATABASE_FILE
    if target.resolve().is_relative_to(folder.resolve()):
        raise ConfigError("a backup must lie outside the data folder, where deletions could not reach it")
    if target.exists():
        raise ConfigError(f"{target} exists already")
    with _reading(source) as db:
        snapshot(db, target)


def snapshot(db: apsw.Connection, target: Path) -> None:
    _write_whole(target, lambda partial: db.execute("VACUUM INTO ?", (str(partial.absolute()),)))


def restore(backup: Path, folder: Path) -> None:
    """Check a backup, and make a new data folder of it. A restore that was cut short may be run again."""
    if folder.is_dir() and any(entry.name not in _LEFTOVERS for entry in folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; restore into a new folder")
    with _reading(backup) as db:
        if db.pragma("journal_mode") == "wal":
            raise ConfigError(f"{backup} is a server's own file, which may lack its latest writes; use a backup")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / _UNFINISHED).touch(mode=0o600)
        _sync(folder)
        if db.pragma("integrity_check", 1) != "ok":
            raise ConfigError(f"{backup} is damaged")
        _write_whole(folder / schema.DATABASE_FILE, lambda partial: _mark_restored(shutil.copyfile(backup, partial)))
        (folder / _UNFINISHED).unlink()


def refuse_unfinished_restore(folder: Path) -> None:
    if not (folder / schema.DATABASE_FILE).exists() and any((folder / name).exists() for name in _REMAINS):
        raise ConfigError(f"a restore into {folder} did not finish; run otel-feedback restore again")


def _mark_restored(path: Path) -> None:
    with closing(schema.connect(path, cache_mib=8)) as db:
        db.pragma("journal_mode", "memory")  # a copy that is cut short is made again
        heads = {tenant: SqliteReader(db, b"", tenant).head() for tenant in tenants_in(db)}
        earlier = max([restores.last_jump(SqliteReader(db, b"", OWN_TENANT)), *heads.values()])
        # No store makes a change each microsecond, so this lies above all that any copy of it has given out.
        jump_to = max(time.time_ns() // 1000, earlier + _LEAST_JUMP)
        with db:
            for tenant, notes in restores.marks(heads, jump_to).items():
                insert_many(db, "notes (tenant, space, key, value)", (tenant, RESTORED), [*chain(*notes.items())])


@contextmanager
def _reading(path: Path) -> Iterator[apsw.Connection]:
    if not path.is_file():
        raise ConfigError(f"there is no {path}")
    try:
        with closing(schema.connect(path, cache_mib=8, flags=apsw.SQLITE_OPEN_READONLY)) as db:
            if not schema.read_format(db, path):
                raise ConfigError(f"{path} is empty")
            yield db
    except (apsw.NotADBError, apsw.CorruptError):
        raise ConfigError(f"{path} is damaged or not an otel-feedback store") from None
    except (apsw.Error, OSError) as error:
        raise ConfigError(f"cannot copy {path}: {error}") from None


def _write_whole(target: Path, write: Callable[[Path], object]) -> None:
    """The target appears complete, private and on disk, or not at all."""
    partial = target.with_name(f"{target.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(mode=0o600, exist_ok=False)
        write(partial)
        _sync(partial)
        partial.rename(target)
        _sync(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
