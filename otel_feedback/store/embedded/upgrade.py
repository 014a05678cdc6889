"""The only way by which a file's format changes: after a backup, and in one transaction."""

import logging
from collections.abc import Callable
from pathlib import Path

import apsw

from otel_feedback.errors import ConfigError
from otel_feedback.store.embedded import schema
from otel_feedback.store.embedded.backup import snapshot


def _search_text_values(db: apsw.Connection) -> None:
    db.create_scalar_function("fold", lambda *texts: str(texts[0]).casefold().encode(), 1)
    db.execute("""
        ALTER TABLE comments ADD COLUMN folded_value BLOB NOT NULL DEFAULT x'';
        INSERT INTO comments SELECT slot, tenant, x'', fold(CAST(body AS TEXT) ->> '$.sent.value') FROM entries
        WHERE json_type(CAST(body AS TEXT), '$.sent.value') = 'text'
        ON CONFLICT DO UPDATE SET folded_value = excluded.folded_value
    """)


STEPS: dict[int, Callable[[apsw.Connection], object]] = {1: _search_text_values}
"""For each older format, what turns it into the next."""

_log = logging.getLogger(__name__)


def upgrade(db: apsw.Connection, path: Path) -> None:
    found = schema.read_format(db, path)
    if found == schema.FORMAT_VERSION:
        return
    formats = range(found, schema.FORMAT_VERSION)
    if not STEPS.keys() >= set(formats):
        raise ConfigError(f"{path} has format {found}, which this version cannot upgrade")
    backup = path.with_name(f"format-{found}.backup")
    snapshot(db, backup)
    with db:
        for older in formats:
            STEPS[older](db)
        db.pragma("user_version", schema.FORMAT_VERSION)
    _log.warning("upgraded the store's format; the next deletion removes %s, so move it to keep it", backup)


def backups_in(folder: Path) -> list[Path]:
    return list(folder.glob("format-*.backup*"))
