"""Working through all the feedback that a filter matches, in transactions short enough not to stall ingest."""

from collections.abc import Callable, Iterator
from functools import partial

from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import Filter, matches
from otel_feedback.service.core import Core
from otel_feedback.store import sql
from otel_feedback.store.base import Transaction

RECORDS_AT_ONCE = 256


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
        yield partial(still_matching, [change.entry.id for change in found])
