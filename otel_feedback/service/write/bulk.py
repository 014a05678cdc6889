"""Changing many records, a batch at a call: importing, and rehydrating again."""

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.responses import Rejected
from otel_feedback.model.transfer import STATE, Imported, ImportRequest, Rehydrated, RehydrateRequest, from_line
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.query.listing import read_cursor
from otel_feedback.service.write.apply import TOO_OLD, Applied, apply_writes, relink
from otel_feedback.service.write.ingest import admit_versioned
from otel_feedback.service.write.linking import read_ahead
from otel_feedback.service.write.shared import write_feedback
from otel_feedback.store.base import Transaction

_RELINKED_AT_ONCE = 500  # each may mean decoding a trace


def import_records(core: Core, tenant: str, request: ImportRequest) -> Imported:
    """An exported line merges by its versions. A plain record is a create, which leaves a known id as it is."""
    writes: dict[int, Entry] = {}
    rejected, now = [], core.now_ns()
    for index, line in enumerate(request.records):
        try:
            writes[index] = admit_versioned(core, from_line(line, now), now)
        except InvalidInput as error:
            rejected.append(Rejected(index, error.field, str(error)))

    kept: list[int] = []

    def work(tx: Transaction) -> Applied:
        stored = tx.get([entry.id for entry in writes.values()])
        known = set(stored)
        for index, entry in writes.items():
            if request.records[index].get(STATE) is not None or entry.id not in known:
                known.add(entry.id)
                kept.append(index)
        return apply_writes(core, tx, [writes[index] for index in kept], stored)

    applied = write_feedback(core, tenant, work) if writes else Applied()
    changed, too_old = (
        len(applied.changed.keys() & {e.id for e in writes.values()}),
        [kept[at] for at in applied.too_old],
    )
    accepted = len(writes) - len(too_old)
    rejected += (Rejected(index, "timestamp", TOO_OLD) for index in too_old)
    core.activity.accept(tenant, "feedback", accepted)
    return Imported(changed, accepted - changed, sorted(rejected, key=lambda refusal: refusal.index))


def rehydrate(core: Core, tenant: str, request: RehydrateRequest) -> Rehydrated:
    """The next batch of the change feed. A record that changes moves to the feed's end, and is checked once more."""
    after = read_cursor(request.after)
    with core.store.read(tenant) as reader:
        changes = reader.changes(after, _RELINKED_AT_ONCE)
        entries = [c.entry for c in changes if c.entry.trace_id or c.entry.message_id]
        ahead = read_ahead(reader, core.conventions, Markers(reader, core.store.secret), entries)

    def work(tx: Transaction) -> Applied:
        return relink(core, tx, [*tx.get([entry.id for entry in entries]).values()], ahead.still_true(tx))

    changed = len(write_feedback(core, tenant, work).changed) if entries else 0
    cursor = changes[-1].seq if changes else after
    with core.store.read(tenant) as reader:
        return Rehydrated(len(changes), changed, reader.backlog(cursor) if changes else 0, str(cursor))
