"""How far a copy from an embedded store has come. Servers refuse the database until it has finished."""

import msgspec

from otel_feedback.store.base import Shifts
from otel_feedback.store.clickhouse import rows
from otel_feedback.store.clickhouse.reader import ClickHouseReader
from otel_feedback.store.clickhouse.reconciler import OWN_SPACE

_NOTE = "migration"


class MigrationProgress(msgspec.Struct):
    fingerprint: str
    places: dict[str, int] = {}  # by table, the last row that is copied
    finished: bool = False
    shifts: Shifts = []  # arrivals go on by the embedded store's time, which their cursors hold


def load_progress(own: ClickHouseReader) -> MigrationProgress | None:
    note = own.notes(OWN_SPACE, [_NOTE]).get(_NOTE)
    return msgspec.json.decode(note, type=MigrationProgress) if note else None


def save_progress(own: ClickHouseReader, progress: MigrationProgress) -> None:
    rows.save_notes(own, {OWN_SPACE: {_NOTE: msgspec.json.encode(progress)}})
