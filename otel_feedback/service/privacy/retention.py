"""Pruning what has outlived the configured ages."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import takewhile

from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import During, Equals, Not
from otel_feedback.model.limits import MAX_VERSION_LEAD_NS
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.privacy.sweep import RECORDS_AT_ONCE, deletable_traces, matching
from otel_feedback.service.summaries import follower, summary
from otel_feedback.service.summaries.summary import Summary
from otel_feedback.service.write.versions import deleted
from otel_feedback.store import sql
from otel_feedback.store.base import Change, Dimension, Reader, Table, Transaction

_SPACE = "retention"
_TRACES_AT_ONCE = 256
_SKEW_MS = 600_000
_REVISITS_A_PASS = 40
_THREADS_REMEMBERED = 100_000
_THREADS = ("thread_id", "session_id")


def prune(core: Core, tenant: str, exported: int | None = None, now_ns: int | None = None) -> None:
    """One pass. `exported` is the place in the feed that all exporters have passed; later deletions stay."""
    now = core.now_ns() if now_ns is None else now_ns
    if age := core.retention.feedback_ns:
        _expire_by_timestamp(core, tenant, max(now - age, 0))
        _expire_unchanged(core, tenant, now - age)
        _forget_deletions(core, tenant, now - age, min(age, MAX_VERSION_LEAD_NS), exported)
    if age := core.retention.unrated_traces_ns:
        _TracePruner(core, tenant, max(now - age, 0) // NS_PER_MS).run()


def _expire(tx: Transaction, cutoff_ns: int, entries: Sequence[Entry]) -> None:
    """Dated at the cutoff, not now, or it would outrank a fresh vote that is still on its way."""
    tx.put([deleted(entry, cutoff_ns, expired=True) for entry in entries])


def _expire_by_timestamp(core: Core, tenant: str, cutoff_ns: int) -> None:
    for find in matching(core, tenant, (During(None, cutoff_ns // NS_PER_MS, end_exclusive=True),)):
        core.store.write(tenant, lambda tx: _expire(tx, cutoff_ns, find(tx)))  # noqa: B023


def _expire_unchanged(core: Core, tenant: str, cutoff_ns: int) -> None:
    """Records dated in the future are not kept longer for it."""

    def next_old(reader: Reader, after: int) -> list[Change]:
        return _aged(core, reader.changes, after, lambda change: change.changed_ms < cutoff_ns // NS_PER_MS)

    def expire(tx: Transaction, old: list[Change]) -> None:
        live = [change.entry for change in old if change.entry.sent]
        stored = tx.get([entry.id for entry in live])
        _expire(tx, cutoff_ns, [entry for entry in live if stored.get(entry.id) == entry])

    _follow_feed(core, tenant, "unchanged", next_old, expire)


def _forget_deletions(core: Core, tenant: str, cutoff_ns: int, margin_ns: int, exported: int | None) -> None:
    """A deletion can go once the floor stops all that it stopped. The margin is for senders' clocks."""

    def next_spent(reader: Reader, after: int) -> list[Change]:
        last = reader.head() - 1 if exported is None else min(exported, reader.head() - 1)

        def is_spent(c: Change) -> bool:
            return c.seq <= last and c.changed_ms < cutoff_ns // NS_PER_MS and c.entry.version < cutoff_ns - margin_ns

        return _aged(core, reader.deletions, after, is_spent)

    def forget(tx: Transaction, spent: list[Change]) -> None:
        Markers(tx, core.store.secret).raise_floor(tx, cutoff_ns)
        tx.purge([change for change in spent if change.entry.version < cutoff_ns - margin_ns])

    _follow_feed(core, tenant, "forgotten", next_spent, forget)


def _aged(
    core: Core, read: Callable[[int, int], Sequence[Change]], after: int, is_old: Callable[[Change], bool]
) -> list[Change]:
    """The next changes that are old. One made while the clock was ahead is as old as the first to follow it."""
    future_ms = core.now_ns() // NS_PER_MS + _SKEW_MS
    changes = following = read(after, RECORDS_AT_ONCE)
    if changes and changes[0].changed_ms > future_ms:
        while following and all(change.changed_ms > future_ms for change in following):
            following = read(following[-1].seq, RECORDS_AT_ONCE)
        if next((is_old(change) for change in following if change.changed_ms <= future_ms), False):
            return list(takewhile(lambda change: change.changed_ms > future_ms, changes))
    return list(takewhile(is_old, changes))


def _follow_feed(
    core: Core,
    tenant: str,
    name: str,
    find: Callable[[Reader, int], list[Change]],
    act: Callable[[Transaction, list[Change]], None],
) -> None:
    """Act on each batch that `find` gives, going on from where the last pass of that name ended."""

    def pending(reader: Reader) -> list[Change]:
        return find(reader, int(reader.notes(_SPACE, [name]).get(name, 0)))

    def step(tx: Transaction) -> None:
        if found := pending(tx):
            act(tx, found)
            tx.put_notes(_SPACE, {name: b"%d" % found[-1].seq})

    while True:
        core.check_running()
        with core.store.read(tenant) as reader:
            if not pending(reader):
                return
        core.store.make_room()
        core.store.write(tenant, step)


class _TracePruner:
    """A trace's age counts from its arrival, since a sender's clock can say anything.

    One cursor follows traces as they come of age. Another circles slowly over those that were spared, whose
    feedback may since have gone.
    """

    def __init__(self, core: Core, tenant: str, cutoff_ms: int) -> None:
        self._core, self._tenant, self._cutoff_ms = core, tenant, cutoff_ms
        self._last_rated: dict[str, int] = {}  # by thread, the start of its latest rated turn, or -1
        self._doomed: dict[str, Sequence[str]] = {}  # traces to delete, with their message ids

    def run(self) -> None:
        self._core.store.make_room()
        follower.catch_up(self._core, self._tenant, self._cutoff_ms)
        with self._core.store.read(self._tenant) as reader:
            self._counted = follower.read_position(self._core, reader)
            saved = reader.notes(_SPACE, ["aged", "spared"])
        aged, spared = (saved.get(name, b"").decode() for name in ("aged", "spared"))
        while cursor := self._step(aged):
            aged = cursor
        self._delete_doomed()
        for _ in range(_REVISITS_A_PASS):
            if not (spared := self._step(spared)):
                break
        self._delete_doomed()
        cursors = {"aged": aged.encode(), "spared": spared.encode()}
        if any(saved.get(name, b"") != cursor for name, cursor in cursors.items()):
            self._core.store.write(self._tenant, lambda tx: tx.put_notes(_SPACE, cursors))

    def _step(self, after: str) -> str:
        """Prune the next traces. Gives the cursor to go on from, or "" at the end."""
        self._core.check_running()
        with self._core.store.read(self._tenant) as reader:
            ids, cursor = reader.arrivals(after, self._cutoff_ms, _TRACES_AT_ONCE)
            if not ids or not self._counted.covers(cursor):  # a trace's answers are counted before it goes
                return ""
            unrated = set(ids) - self._rated(reader, ids) - self._counted.growing.keys()
            traces, sizes = summary.load_summaries(reader, unrated), reader.trace_sizes(unrated)
            traces |= summary.summarize(self._core, reader, summary.outdated(self._core, traces, sizes))
        self._doomed |= self._unneeded(traces)
        if len(self._doomed) + _TRACES_AT_ONCE > self._core.store.traces_a_deletion:
            self._delete_doomed()
        return cursor

    def _delete_doomed(self) -> None:
        def delete(messages: dict[str, Sequence[str]], tx: Transaction) -> None:
            tx.delete_spans(messages.keys() - self._claimed(tx, messages))  # feedback may have come meanwhile

        doomed, self._doomed = self._doomed, {}
        for batch in deletable_traces(self._core, self._tenant, doomed):
            self._core.store.write(self._tenant, partial(delete, {key: doomed[key] for key in batch}))

    def _unneeded(self, traces: dict[str, Summary]) -> dict[str, Sequence[str]]:
        """Those that no feedback claims or follows in their thread, with their message ids."""
        self._look_up({thread for trace in traces.values() for thread in trace.thread_ids})
        messages = {
            key: trace.message_ids
            for key, trace in traces.items()
            if all(self._last_rated[thread] < trace.start_ns for thread in trace.thread_ids)
        }
        with self._core.store.read(self._tenant) as reader:
            claimed = self._claimed(reader, messages)
        return {key: ids for key, ids in messages.items() if key not in claimed}

    def _look_up(self, threads: set[str]) -> None:
        if len(self._last_rated) > _THREADS_REMEMBERED:
            self._last_rated.clear()
        if not (unknown := threads - self._last_rated.keys()):
            return
        with self._core.store.read(self._tenant) as reader:
            turns = reader.traces_with("thread", unknown)
            votes = summary.peoples_feedback(self._core, reader, {key for own in turns.values() for key in own})
        rated = {vote.trace_id for vote in votes}
        for thread in unknown:
            starts = (start for key, start in turns.get(thread, {}).items() if key in rated)
            self._last_rated[thread] = max(starts, default=-1)
        named = ((field, getattr(vote.record(), field), vote.trace_id) for vote in votes for field in _THREADS)
        on_turns = Counter((field, thread) for field, thread, key in named if key in turns.get(thread, ()))
        # Any other vote is on the whole thread, or on a turn that is not filed under it: one that never came, names
        # the thread in its resource, or was stored under another mapping. Then the time of the last vote stands in.
        for field, thread, count, last_ms in self._core.store.query(self._tenant, partial(self._votes_in, unknown)):
            if count > on_turns[field, thread]:
                self._last_rated[thread] = max(self._last_rated[thread], (last_ms + 1) * NS_PER_MS)

    def _votes_in(self, threads: set[str], table: Table) -> list[tuple[str, str, int, int]]:
        """For each field and each thread in it, how many votes people gave, and when the last."""
        by_people = Not(Equals("feedback_source", tuple(self._core.evaluators)))
        found = []
        for field in _THREADS:
            conditions, by = (Equals(field, tuple(threads)), by_people), [Dimension(field)]
            for group in sql.grouped(table, conditions, ["count(*)", "max(ts)"], dimensions=by, limit=len(threads)):
                count, last_ms = group.figures
                found.append((field, str(group.labels[0]), count, last_ms))
        return found

    def _rated(self, reader: Reader, trace_ids: Collection[str]) -> set[str | None]:
        return {entry.trace_id for entry in summary.peoples_feedback(self._core, reader, trace_ids)}

    def _claimed(self, reader: Reader, messages: dict[str, Sequence[str]]) -> set[str]:
        """The traces that people's feedback is on, or may be on: its message id can be in two."""
        found = summary.peoples_feedback(self._core, reader, messages, set().union(*messages.values()))
        rated, unlinked = {e.trace_id for e in found}, {e.message_id for e in found if e.trace_id is None}
        return {key for key, ids in messages.items() if key in rated or not unlinked.isdisjoint(ids)}
