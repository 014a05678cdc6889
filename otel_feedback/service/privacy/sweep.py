"""Deleting much, in transactions small enough not to stall ingest or to overfill the disk."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import Filter, matches
from otel_feedback.service.core import Core
from otel_feedback.service.write.readings import StoredTrace
from otel_feedback.store import sql
from otel_feedback.store.base import Transaction
from otel_feedback.store.batches import in_batches

RECORDS_AT_ONCE = 256
_SIZED_AT_ONCE = 64  # a record may hold 1 MiB
_ROW_BYTES = 24 * 1024  # the pages of tables and indexes that deleting one row may touch


def matching(core: Core, tenant: str, conditions: Filter) -> Iterator[Callable[[Transaction], list[Entry]]]:
    """For each batch, a function that reads it again in a transaction and gives those that still match.

    The caller must delete them, or the same batch comes again.
    """

    def still_matching(ids: list[str], tx: Transaction) -> list[Entry]:
        return [entry for entry in tx.get(ids).values() if entry.sent and matches(conditions, entry.record())]

    while True:
        core.check_running()
        first = partial(sql.by_time, conditions=conditions, newest_first=False, offset=0, limit=RECORDS_AT_ONCE)
        found = core.store.query(tenant, first)
        if not found:
            return
        for ids in _with_room(core, {change.entry.id: _size(change.entry) for change in found}):
            yield partial(still_matching, ids)


def deletable_feedback(core: Core, tenant: str, ids: list[str]) -> Iterator[list[str]]:
    """The ids, in batches that the store has room to delete. Delete each before asking for the next."""
    sizes = dict.fromkeys(ids, 0)
    with core.store.read(tenant) as reader:
        for start in range(0, len(ids), _SIZED_AT_ONCE):
            sizes |= {key: _size(entry) for key, entry in reader.get(ids[start : start + _SIZED_AT_ONCE]).items()}
    return _with_room(core, sizes)


def deletable_traces(core: Core, tenant: str, trace_ids: Collection[str]) -> Iterator[list[str]]:
    """As `deletable_feedback`."""
    with core.store.read(tenant) as reader:
        sizes = reader.trace_sizes(trace_ids) if trace_ids else {}
    return _with_room(core, {key: sizes.get(key, 0) for key in trace_ids})


def _size(entry: Entry) -> int:
    return 2 * len(msgspec.json.encode(entry))  # its text is kept a second time for search


def _with_room(core: Core, sizes: dict[str, int]) -> Iterator[list[str]]:
    left = list(sizes)
    while left:
        core.check_running()
        batch = next(in_batches(left, lambda key: sizes[key] + _ROW_BYTES, core.store.make_room()))
        yield batch
        del left[: len(batch)]


def last_start(trace: StoredTrace) -> int:
    """0 for a trace that has only content records."""
    return max((node.span.start_unix_nano for node in trace.nodes.values()), default=0)
