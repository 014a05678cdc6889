"""Where the notes that summarize a trace are kept, so that a store can delete them with its spans."""

from collections.abc import Collection

import msgspec
from xxhash import xxh32_hexdigest

from otel_feedback.store.base import Transaction

SUMMARIES = "summaries"
POINTERS = "summary_pointers"
"""The space of notes that lead from a person or a vote to a trace, whose id is their value."""


class Pointed(msgspec.Struct):
    """What a store reads of a summary."""

    pointers: list[str]


def summary_key(trace_id: str) -> str:
    """Keys are in no order of time or sender, so any run of them is a fair sample."""
    return xxh32_hexdigest(trace_id.encode()) + trace_id


def drop_summaries(tx: Transaction, trace_ids: Collection[str]) -> None:
    if found := tx.notes(SUMMARIES, [summary_key(trace_id) for trace_id in trace_ids]):
        summaries = (msgspec.json.decode(note, type=Pointed) for note in found.values())
        tx.drop_notes(POINTERS, [key for summary in summaries for key in summary.pointers])
        tx.drop_notes(SUMMARIES, found)
