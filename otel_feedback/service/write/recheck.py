"""What a store with several writers repeats after its inserts, when it can see what the others wrote meanwhile."""

from collections.abc import Sequence

from otel_feedback.model.entry import Entry
from otel_feedback.model.spans import TraceChunk
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.write import apply, votes
from otel_feedback.service.write.ingest import discard_deleted, feedback_on_chunks
from otel_feedback.service.write.versions import deleted
from otel_feedback.store.base import Transaction


def recheck(core: Core, tx: Transaction, entries: Sequence[Entry], chunks: Sequence[TraceChunk]) -> None:
    if entries:
        markers = Markers(tx, core.store.secret)
        covered = zip(entries, markers.covering(entries), strict=True)
        tx.put([deleted(entry, min(at, core.now_ns())) for entry, at in covered if at])
        tx.put(votes.outvoted(tx, markers, [*tx.get([entry.id for entry in entries]).values()], core.now_ns()))
    if chunks:
        tx.delete_spans(discard_deleted(core, tx, chunks)[0])
        apply.relink(core, tx, feedback_on_chunks(tx, chunks), whole_traces=True)
    apply.relink(core, tx, [*tx.get([entry.id for entry in entries]).values()])
