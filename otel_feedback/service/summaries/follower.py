"""Following arrivals and the change feed, to keep each trace's summary and the counts of answers up to date.

One server does it, under a lease. It may lag, so whatever reads summaries also covers what lies past its position.
"""

import time

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.service.leases import Lease, LeaseLost
from otel_feedback.service.summaries import summary as summaries
from otel_feedback.service.summaries.counts import Counts
from otel_feedback.service.summaries.summary import Summary
from otel_feedback.store.base import Reader, Transaction, arrival_place
from otel_feedback.store.summaries import POINTERS, SUMMARIES, drop_summaries, summary_key

EVER_MS = 2**62

_SPACE, _POSITION = "follower", "position"
_CHUNKS_AT_ONCE, _CHANGES_AT_ONCE, _BYTES_AT_ONCE = 512, 1024, 32 * MIB
# A long trace is read again when it has grown by half, or has been quiet for a while.
_LONG_BYTES, _GROWTH, _QUIET_MS, _MOST_GROWING = 32 * 1024, 1.5, 60_000, 1000


class Position(msgspec.Struct):
    rules: str
    seq: int
    arrivals: str = ""
    growing: dict[str, int] = {}  # traces before `arrivals` that have outgrown their summaries, and when they last grew

    def covers(self, cursor: str) -> bool:
        return arrival_place(cursor) <= arrival_place(self.arrivals)


def stored_position(reader: Reader) -> bytes | None:
    return reader.notes(_SPACE, [_POSITION]).get(_POSITION)


def read_position(core: Core, reader: Reader, note: bytes | None = None) -> Position:
    """It is the start if the summaries were made by other rules."""
    rules, note = summaries.rules_of(core), note or stored_position(reader)
    if note and (position := msgspec.json.decode(note, type=Position)).rules == rules:
        return position
    return Position(rules, reader.head())  # each trace's feedback is looked up when the trace is read


def backlog(core: Core, tenant: str) -> int:
    with core.store.read(tenant) as reader:
        position = read_position(core, reader)
        return len(reader.arrivals(position.arrivals, EVER_MS, 100_000)[0]) + max(reader.head() - position.seq, 0)


class Update:
    """The summaries past the stored position, worked out in memory. The follower saves them; a query only looks."""

    def __init__(self, core: Core, reader: Reader) -> None:
        self._core, self._reader = core, reader
        self.began_at = stored_position(reader)
        self._position = read_position(core, reader, self.began_at)
        self._old: dict[str, Summary] = {}
        self.new: dict[str, Summary] = {}

    def step(self, before_ms: int = EVER_MS, *, patient: bool = False) -> bool:
        """Returns whether there was anything to do. With `patient`, long traces that still grow are left for later."""
        position, now_ms = self._position, self._core.now_ns() // NS_PER_MS
        due = [key for key, grew_ms in position.growing.items() if not patient or abs(now_ms - grew_ms) > _QUIET_MS]
        limit = _CHUNKS_AT_ONCE
        while True:
            arrived, cursor = self._reader.arrivals(position.arrivals, before_ms, limit)
            touched = {*arrived, *due[:limit]}
            known = self._known(touched)
            sizes = summaries.outdated(self._core, known, self._reader.trace_sizes(touched) if touched else {})
            may_wait = sizes.keys() & known.keys() - {*due} if patient and len(position.growing) < _MOST_GROWING else ()
            waiting = [key for key in may_wait if self._has_grown_little(known[key], sizes[key])]
            sizes = {key: size for key, size in sizes.items() if key not in waiting}
            if sum(sizes.values()) <= _BYTES_AT_ONCE or limit == 1:
                break
            limit = max(limit // 4, 1)
        seq = position.seq
        known = self._known(self._next_rated() - touched) | known
        self._rate(known | dict(summaries.summarize(self._core, self._reader, sizes)))
        growing = {key: grew_ms for key, grew_ms in position.growing.items() if key not in touched}
        position.arrivals, position.growing = cursor, growing | dict.fromkeys(waiting, now_ms)
        return bool(touched) or position.seq != seq

    def finish(self, timeout_s: float) -> bool:
        """Go on to the last write that was acknowledged before now. False if time runs out first."""
        position, deadline = self._position, time.monotonic() + timeout_s
        last_arrival, head = self._reader.last_arrival(), self._reader.head()
        while not (position.covers(last_arrival) and position.seq >= head and not position.growing) and self.step():
            if time.monotonic() > deadline:
                return False
        return True

    def counts(self) -> Counts:
        """What it adds to the stored ones."""
        counts = Counts()
        counts.add_summaries(self.new.values(), 1)
        counts.add_summaries((self._old[key] for key in self.new.keys() & self._old.keys()), -1)
        return counts

    def save(self, tx: Transaction) -> None:
        """All in notes, which every store writes at once or not at all."""
        if stored_position(tx) != self.began_at:
            raise LeaseLost
        kept = [self.new[key] for key in tx.existing_traces(self.new)]
        old = {key for summary in kept if (was := self._old.get(summary.trace_id)) for key in was.pointers}
        pointers = {key: summary.trace_id.encode() for summary in kept for key in summary.pointers}
        if gone := old - pointers.keys():
            tx.drop_notes(POINTERS, gone)
        tx.put_notes(POINTERS, pointers)
        tx.put_notes(SUMMARIES, {summary_key(summary.trace_id): msgspec.json.encode(summary) for summary in kept})
        self.counts().add_to_stored(tx)
        tx.put_notes(_SPACE, {_POSITION: msgspec.json.encode(self._position)})

    def _known(self, trace_ids: set[str]) -> dict[str, Summary]:
        self._old |= summaries.load_summaries(self._reader, trace_ids - self._old.keys() - self.new.keys())
        return {key: summary for key in trace_ids if (summary := self.new.get(key) or self._old.get(key))}

    def _has_grown_little(self, summary: Summary, size: int) -> bool:
        return summary.rules == self._position.rules and _LONG_BYTES < size < summary.size * _GROWTH

    def _next_rated(self) -> set[str]:
        """Pass the next changes, and give the traces that they are or were on. Expiry leaves an answer rated."""
        head = self._reader.head()
        changes = self._reader.changes(self._position.seq, _CHANGES_AT_ONCE) if self._position.arrivals else []
        self._position.seq = changes[-1].seq if changes else max(head, self._position.seq)
        entries = [change.entry for change in changes if not change.entry.expired]
        was_on = summaries.traces_rated_by(self._core, self._reader, [entry.id for entry in entries])
        return was_on | {entry.trace_id for entry in entries if entry.trace_id}

    def _rate(self, found: dict[str, Summary]) -> None:
        feedback: dict[str, list[Entry]] = {key: [] for key, summary in found.items() if summary.answers}
        for entry in summaries.peoples_feedback(self._core, self._reader, feedback):
            feedback[str(entry.trace_id)].append(entry)
        for key, summary in found.items():
            rated = summaries.with_feedback(self._core, summary, feedback.get(key, ()))
            if key in self.new or rated != self._old.get(key):
                self.new[key] = rated


class Follower:
    def __init__(self, core: Core, tenant: str) -> None:
        self._core, self._tenant, self._lease = core, tenant, Lease(core, tenant, "summaries")

    def step(self, before_ms: int) -> bool:
        """Summarize the next traces to have arrived before then. False if there are none, or it is another's job."""
        core, tenant = self._core, self._tenant
        core.check_running()
        with core.store.read(tenant) as reader:
            position = read_position(core, reader)
            if not (
                position.growing or position.seq < reader.head() or reader.arrivals(position.arrivals, before_ms, 1)[0]
            ):
                return False
        if not self._lease.acquire():
            return False
        with core.store.read(tenant) as reader:
            update = Update(core, reader)
            if not update.step(before_ms, patient=True):
                return False

        def save(tx: Transaction) -> None:
            self._lease.renew(tx)
            update.save(tx)

        try:
            core.store.write(tenant, save)
        except LeaseLost:
            return False
        # Where writers race, a deletion may have looked for these summaries just before they landed.
        with core.store.read(tenant) as reader:
            deleted = update.new.keys() - reader.existing_traces(update.new)
        if deleted:
            core.store.write(tenant, lambda tx: drop_summaries(tx, deleted))
        return True

    def is_behind(self, before_ms: int) -> bool:
        """Whether a trace that arrived before then is still unread."""
        with self._core.store.read(self._tenant) as reader:
            return bool(reader.arrivals(read_position(self._core, reader).arrivals, before_ms, 1)[0])

    def release(self) -> None:
        with self._core.store.read(self._tenant) as reader:
            is_held = self._lease.is_held(reader)
        if is_held:
            self._core.store.write(self._tenant, self._lease.release)


def catch_up(core: Core, tenant: str, before_ms: int = EVER_MS) -> None:
    """Do the follower's work now, unless another is at it."""
    follower = Follower(core, tenant)
    while follower.step(before_ms):
        pass
    follower.release()
