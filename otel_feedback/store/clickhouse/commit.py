"""Committing without transactions.

A writer inserts first and looks afterwards, so of two that race at least one sees the other's rows, and repeats
the steps that depend on them. It returns only when a look changes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress

from otel_feedback.errors import Unavailable
from otel_feedback.model.limits import MIB
from otel_feedback.store.base import MARKERS, Recheck
from otel_feedback.store.batches import in_batches
from otel_feedback.store.clickhouse import deletions, rows
from otel_feedback.store.clickhouse.database import NEVER, STAMP_SHIFT
from otel_feedback.store.clickhouse.history import History
from otel_feedback.store.clickhouse.rows import Publication
from otel_feedback.store.clickhouse.transaction import BufferedTransaction
from otel_feedback.store.summaries import drop_summaries

_ROUNDS = 25
_PUBLISH_BYTES = 4 * MIB  # so that one batch fits in the settle window
_ROW_BYTES = 2048  # what an entry is counted as, beside its body


def commit(tx: BufferedTransaction, recheck: Recheck) -> None:
    request = deletions.record(tx)
    _converge(tx, recheck)
    if request:
        deletions.mark_applied(tx, request)
    _save_notes(tx)  # last, because a note may say that the work before it is done
    if tx.only_reviewed:
        with suppress(Unavailable):  # the review stands even if a deletion fails again
            for _, stamp, body in deletions.unapplied_on(tx, [tx.known[key].owner for key in tx.only_reviewed]):
                retry_deletion(_following(tx), stamp, body, recheck)


def retry_deletion(tx: BufferedTransaction, stamp: int, body: bytes, recheck: Recheck) -> None:
    deletions.replay(tx, body)
    _converge(tx, recheck, stamp)
    deletions.mark_applied(tx, stamp)


def _save_notes(tx: BufferedTransaction) -> None:
    """All but the markers, in one insert."""
    rows.save_notes(tx, {space: tx.new_notes.pop(space) for space in tx.new_notes.keys() - {MARKERS}})


def _converge(tx: BufferedTransaction, recheck: Recheck, chunks_through: int = NEVER) -> None:
    for _ in range(_ROUNDS):
        tx, chunks_through = _round(tx, recheck, chunks_through), NEVER
        _save_notes(tx)
        if not tx.has_writes():
            return
    raise Unavailable("other servers keep changing the same feedback; try again")


def _round(tx: BufferedTransaction, recheck: Recheck, chunks_through: int) -> BufferedTransaction:
    """Store what the transaction holds. Gives another, with what is then left to do."""
    rows.save_notes(tx, {MARKERS: tx.markers})
    removed = rows.find_chunks(tx, tx.doomed_traces, chunks_through)
    # What arrived since the transaction looked may have come too early to see its markers.
    unseen = rows.read_chunks(tx, [row for row in removed if row.chunk not in tx.seen_chunks]) if tx.markers else []
    rows.remove_chunks(tx, removed)
    rows.add_chunks(tx, tx.new_chunks)
    due, after = tx.unfinished(), _following(tx)
    if tx.doomed_traces:  # after the spans, since the follower looks for those after it has written
        drop_summaries(after, tx.doomed_traces - after.existing_traces(tx.doomed_traces))
    published: list[Publication] = []
    for batch in in_batches(due, lambda history: len(history.current.body) + _ROW_BYTES, _PUBLISH_BYTES):
        rows.save_states(tx, batch)
        published += _publish(after, batch)

    chunks = [*tx.new_chunks, *unseen]
    if tx.markers:  # likewise
        after.feedback_on(trace_ids=tx.watched_traces, message_ids=tx.watched_messages)
    entries = [history.current.entry for key, history in after.known.items() if _is_new(tx, key, history)]
    if entries or chunks:
        recheck(after, entries, chunks)

    standing = [p for p in published if after.known[p.history.current.entry.id] is p.history]
    completions = [(history, history.completion_at(seq)) for history, seq, _ in standing]
    rows.save_completions(tx, completions)
    for history, completion in completions:
        history.completion = completion
    return after


def _publish(after: BufferedTransaction, batch: Sequence[History]) -> list[Publication]:
    """Publish the states that were current both before and after their stamps were taken.

    So a higher stamp never carries an older state, and the row that ClickHouse keeps is the right one
    however late a stale writer's insert lands. The others are left unfinished in `after`.
    """

    def attempt(stamps: list[int]) -> list[Publication]:
        found = after.histories(history.owner for history in batch)
        after.known |= found
        publications = []
        for expected, seq in zip(batch, stamps, strict=True):
            history = found.get(expected.current.entry.id)
            if history is None:
                raise Unavailable(f"{after.db.address} does not show what was just written to it")
            if history.current.digest != expected.current.digest or history.is_finished:
                continue
            if history.completion is None or history.completion.seq < seq:  # or another replica's clock is ahead
                publications.append(Publication(history, seq, seq >> STAMP_SHIFT))
        rows.publish(after, publications)
        return publications

    return after.db.in_window(len(batch), attempt)


def _is_new(tx: BufferedTransaction, key: str, history: History) -> bool:
    """Whether spans and markers have yet to be checked against this state."""
    before = tx.known.get(key)
    if before is None or before.current.digest != history.current.digest:
        return True
    return not before.is_finished and key not in tx.only_reviewed


def _following(tx: BufferedTransaction) -> BufferedTransaction:
    return BufferedTransaction(tx.db, tx.secret, tx.tenant)
