"""Pruning what has outlived the configured ages."""

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile

from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import During
from otel_feedback.model.limits import MAX_VERSION_LEAD_NS
from otel_feedback.model.span_attributes import attribute_text
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.otlp.spans import StoredSpan, load_spans
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.privacy.sweep import RECORDS_AT_ONCE, matching
from otel_feedback.service.write.apply import deleted
from otel_feedback.store.base import Change, Reader, Transaction

_SPACE = "retention"
_TRACES_AT_ONCE = 256
_REVISITS_A_PASS = 40
_THREADS_REMEMBERED = 100_000


def prune(core: Core, tenant: str, exported: int | None = None) -> None:
    """One pass. `exported` is the place in the feed that all exporters have passed; later deletions stay."""
    now = core.now_ns()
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
        return list(takewhile(lambda c: c.changed_ms < cutoff_ns // NS_PER_MS, reader.changes(after, RECORDS_AT_ONCE)))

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

        return list(takewhile(is_spent, reader.deletions(after, RECORDS_AT_ONCE)))

    def forget(tx: Transaction, spent: list[Change]) -> None:
        Markers(tx, core.store.secret).raise_floor(tx, cutoff_ns)
        tx.purge(spent)

    _follow_feed(core, tenant, "forgotten", next_spent, forget)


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
        core.store.write(tenant, step)


class _TracePruner:
    """A trace's age counts from its arrival, since a sender's clock can say anything.

    One cursor follows traces as they come of age. Another circles slowly over those that were spared, whose
    feedback may since have gone.
    """

    def __init__(self, core: Core, tenant: str, cutoff_ms: int) -> None:
        self._core, self._tenant, self._cutoff_ms = core, tenant, cutoff_ms
        self._last_rated: dict[str, int] = {}  # by thread, the start of its latest rated turn, or -1
        self._doomed: dict[str, set[str]] = {}  # traces to delete, with their message ids

    def run(self) -> None:
        with self._core.store.read(self._tenant) as reader:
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
            if not ids:
                return ""
            unrated = set(ids) - _rated(reader, ids)
            traces = {key: load_spans(data) for key, data in reader.spans(unrated).items()}
            self._doomed |= self._unneeded(reader, traces)
        if len(self._doomed) + _TRACES_AT_ONCE > self._core.store.traces_a_deletion:
            self._delete_doomed()
        return cursor

    def _delete_doomed(self) -> None:
        doomed, self._doomed = self._doomed, {}
        if doomed:  # feedback may have come meanwhile, so the transaction looks again
            self._core.store.write(self._tenant, lambda tx: tx.delete_spans(doomed.keys() - _claimed(tx, doomed)))

    def _unneeded(self, reader: Reader, traces: dict[str, list[StoredSpan]]) -> dict[str, set[str]]:
        """Those that no rated turn of their thread follows and no feedback claims, with their message ids."""
        conventions = self._core.conventions
        threads = {key: _texts(spans, conventions.thread_keys) for key, spans in traces.items()}
        self._look_up(reader, set().union(*threads.values()))
        messages = {
            key: _texts(spans, conventions.message_keys)
            for key, spans in traces.items()
            if all(self._last_rated[thread] < min(s.start_unix_nano for s in spans) for thread in threads[key])
        }
        claimed = _claimed(reader, messages)
        return {key: ids for key, ids in messages.items() if key not in claimed}

    def _look_up(self, reader: Reader, threads: set[str]) -> None:
        if len(self._last_rated) > _THREADS_REMEMBERED:
            self._last_rated.clear()
        if unknown := threads - self._last_rated.keys():
            turns = reader.traces_with("thread", unknown)
            rated = _rated(reader, {key for traces in turns.values() for key in traces})
            for thread in unknown:
                starts = (start for key, start in turns.get(thread, {}).items() if key in rated)
                self._last_rated[thread] = max(starts, default=-1)


def _rated(reader: Reader, trace_ids: Collection[str]) -> set[str | None]:
    return {entry.trace_id for entry in reader.feedback_on(trace_ids=trace_ids)}


def _claimed(reader: Reader, messages: dict[str, set[str]]) -> set[str]:
    """The traces that feedback is on, or may be on: its message id can be in two."""
    found = reader.feedback_on(trace_ids=messages, message_ids=set().union(*messages.values()))
    rated, unlinked = {e.trace_id for e in found}, {e.message_id for e in found if e.trace_id is None}
    return {key for key, ids in messages.items() if key in rated or not ids.isdisjoint(unlinked)}


def _texts(spans: list[StoredSpan], keys: Collection[str]) -> set[str]:
    values = ((key, span.attributes[key]) for span in spans for key in keys if key in span.attributes)
    return {text for key, value in values if (text := attribute_text(key, value))}
