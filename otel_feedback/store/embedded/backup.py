"""Copies of a data folder. The SQLite file is all of it: the index is built again from that."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from otel_feedback.errors import ConfigError
from otel_feedback.store.embedded import schema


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
    """Check a backup, and make a new data folder of it."""
    if folder.is_dir() and any(entry.name != "lost+found" for entry in folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; restore into a new folder")
    with _reading(backup) as db:
        if db.pragma("journal_mode") == "wal":
            raise ConfigError(f"{backup} is a server's own file, which may lack its latest writes; use a backup")
        if db.pragma("integrity_check", 1) != "ok":
            raise ConfigError(f"{backup} is damaged")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _write_whole(folder / schema.DATABASE_FILE, lambda partial: shutil.copyfile(backup, partial))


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
