"""Disk space: keeping the last of it for feedback, and handing back what deletions free."""

import shutil
from pathlib import Path

import apsw

from otel_feedback.errors import Unavailable
from otel_feedback.model.limits import MIB

_RESERVE_BYTES = 1024 * MIB  # or a quarter of a small disk
_LEAST_BYTES = 1 * MIB
_SLACK_PAGES, _PAGES_AT_ONCE = 256, 512


def check_room_for_spans(folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    if disk.free < min(_RESERVE_BYTES, disk.total // 4):
        raise Unavailable("the disk is nearly full: spans are refused so that feedback still fits")


def check_room_for_feedback(folder: Path) -> None:
    if shutil.disk_usage(folder).free < _LEAST_BYTES:
        raise Unavailable("the disk is full")


def has_spare_pages(db: apsw.Connection) -> bool:
    """A few free pages are worth keeping: new rows soon fill them."""
    return bool(db.pragma("freelist_count") > _SLACK_PAGES + db.pragma("page_count") // 200)


def release_pages(db: apsw.Connection) -> None:
    """A short step, since writes wait for it."""
    db.execute(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})").fetchall()
