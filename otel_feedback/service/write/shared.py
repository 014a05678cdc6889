"""Writes that wait together share their lookups and one commit. Order plays no part in a merge, so they can."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Any, Generic, NamedTuple, TypeVar

from otel_feedback.concurrency import GroupCommit
from otel_feedback.model.entry import Entry
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.write import apply, deferred
from otel_feedback.service.write.linking import ReadAhead, read_ahead
from otel_feedback.store.base import Transaction

T = TypeVar("T")
U = TypeVar("U")

_FEW = 16


class Outcome(NamedTuple):
    """What the commit did with one request's entries."""

    too_old: list[Entry]
    current: Mapping[str, Entry]  # by id, what is stored now
    unlinked: list[str]  # its deferred work, which the other requests need not wait for


@dataclass(slots=True)
class Write(Generic[T]):
    """One request's checked entries, not yet stored. An edge can wait for its commit without holding a thread."""

    core: Core
    tenant: str
    entries: Sequence[Entry]
    answer: Callable[[Outcome], T]
    keeps_known: bool = False  # an id that is stored already is left as it is
    ahead: ReadAhead | None = None

    @property
    def group(self) -> "GroupCommit[Write[Any], Outcome]":
        groups = self.core.receiving
        return groups.get(self.tenant) or groups.setdefault(
            self.tenant, GroupCommit(partial(_commit, self.core, self.tenant))
        )

    def then(self, convert: Callable[[T], U]) -> "Write[U]":
        return Write(self.core, self.tenant, self.entries, lambda done: convert(self.answer(done)), self.keeps_known)

    def wait(self) -> T:
        if len(self.entries) > _FEW:  # other writes would wait while the transaction decoded all their traces
            with self.core.store.read(self.tenant) as reader:
                markers = Markers(reader, self.core.store.secret)
                self.ahead = read_ahead(reader, self.core.conventions, markers, self.entries)
        return self.finish(self.group.join(self) if self.entries else Outcome([], {}, []))

    def finish(self, outcome: Outcome) -> T:
        """Blocks only if the outcome has `unlinked` work."""
        if outcome.unlinked:
            linked = deferred.link_now(self.core, self.tenant, outcome.unlinked)
            outcome = outcome._replace(current={**outcome.current, **linked})
        return self.answer(outcome)


def write_feedback(core: Core, tenant: str, work: Callable[[Transaction], apply.Applied]) -> apply.Applied:
    """For a write that depends on what it reads, and so has a transaction to itself."""
    applied = core.store.write(tenant, work)
    apply.count_discarded(core, tenant, "feedback", applied.discarded)
    applied.changed |= deferred.link_now(core, tenant, applied.deferred.values())
    return applied


def _commit(core: Core, tenant: str, writes: list[Write[Any]]) -> list[Outcome]:
    def work(tx: Transaction) -> tuple[dict[str, Entry], list[Sequence[Entry]], apply.Applied]:
        stored = tx.get([entry.id for write in writes for entry in write.entries])
        kept = [_new(write.entries, stored) if write.keeps_known else write.entries for write in writes]
        readings = {key: own for write in writes if write.ahead for key, own in write.ahead.still_true(tx).items()}
        applied = apply.apply_writes(core, tx, [*chain(*kept)], stored, readings)
        left = (stored.get(entry.id) for write in writes if write.keeps_known for entry in write.entries)
        applied.discarded += sum(not entry.sent for entry in left if entry)
        return stored, kept, applied

    stored, kept, applied = core.store.write(tenant, work)
    apply.count_discarded(core, tenant, "feedback", applied.discarded)
    current, waiting, places = stored | applied.changed, applied.deferred, count()
    return [
        Outcome(
            [entry for entry in own if next(places) in applied.too_old] if applied.too_old else [],
            current,
            [waiting[entry.id] for entry in own if entry.id in waiting] if waiting else [],
        )
        for own in kept
    ]


def _new(entries: Sequence[Entry], stored: Mapping[str, Entry]) -> list[Entry]:
    """The first with each id that is not stored."""
    return [*reversed({entry.id: entry for entry in reversed(entries) if entry.id not in stored}.values())]
