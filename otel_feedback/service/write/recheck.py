"""What a store with several writers repeats after its inserts, when it can see what the others wrote meanwhile."""

from collections.abc import Sequence

from otel_feedback.model.entry import Entry
from otel_feedback.model.spans import TraceChunk
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.write import apply
from otel_feedback.service.write.ingest import discard_deleted, feedback_on_chunks
from otel_feedback.store.base import Transaction


def recheck(core: Core, tx: Transaction, entries: Sequence[Entry], chunks: Sequence[TraceChunk]) -> None:
    if entries:
        times = Markers(tx, core.store.secret).covering(entries)
        tx.put([apply.deleted(entry, at) for entry, at in zip(entries, times, strict=True) if at])
    ids = {entry.id for entry in entries}
    if chunks:
        tx.delete_spans(discard_deleted(core, tx, chunks))
        ids.update(entry.id for entry in feedback_on_chunks(tx, chunks))
    apply.relink(core, tx, list(tx.get(ids).values()))
