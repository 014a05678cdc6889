"""What a server does unasked: summarizing traces, finishing what was put off or cut short, pruning, watching space."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial

from otel_feedback.concurrency import give_back_memory, run_periodically
from otel_feedback.errors import Unavailable
from otel_feedback.exporters.engine.state import PROGRESS
from otel_feedback.exporters.engine.status import destinations_holding
from otel_feedback.model.limits import MIB
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import erasure, retention
from otel_feedback.service.privacy.clock import RetentionClock
from otel_feedback.service.summaries.follower import Follower
from otel_feedback.service.write import apply, deferred

_RESUME_S, _LINK_S, _FOLLOW_S, _PRUNE_S, _SPACE_S, _TRIM_S = 5.0, 1.0, 2.0, 60.0, 5.0, 1.0
_PASSES_AN_AGE = 10
_GATHER_MS = 3000  # most of a trace's batches arrive within this, so that it is read once
_TURN_S = 2.0  # how long one tenant's summaries may keep the others' waiting
_REST = 9  # during a burst, the follower rests this many times as long as it worked
_MOMENT_S, _OVERDUE_MS = 0.05, 60_000
_BURST_A_SECOND = {"spans": 5000, "feedback": 1000}  # at either rate, ingest and summaries take a third of a core
_FEW_DAYS, _HOUR_S = 14, 3600

_log = logging.getLogger(__name__)


@contextmanager
def housekeeping(core: Core) -> Iterator[None]:
    def resume_erasures() -> None:
        _for_each(core, core.store.tenants(erasure.SPACE), partial(erasure.resume, core, holders=destinations_holding))

    def link_waiting() -> None:
        _for_each(core, core.store.tenants(apply.UNLINKED), partial(deferred.link_waiting, core))

    jobs: list[tuple[str, Callable[[], object], float]] = [
        ("erasure", resume_erasures, _RESUME_S),
        ("linking", link_waiting, _LINK_S),
        ("summarizing", _Summarizing(core).run, _FOLLOW_S),
        ("watching space", _SpaceWatch(core).look, _SPACE_S),
    ]
    ages_s = [age and age // 10**9 for age in (core.retention.feedback_ns, core.retention.unrated_traces_ns)]
    clock = RetentionClock(core)
    core.doubted_ns = clock.doubted_ns
    # A longer age must hold at once. A shorter one waits for a whole pass, which tells pollers what goes.
    core.store.expire_after(*ages_s, pruned_at_s=None)

    def prune_all() -> None:
        core.store.make_room()
        now_ns = clock.now_ns()
        _for_each(core, core.store.tenants(), partial(prune, core, now_ns=now_ns))
        core.store.expire_after(*ages_s, pruned_at_s=now_ns // 10**9)

    if any(ages_s):
        with suppress(Unavailable):  # a server on a full disk must start, so that it can delete
            clock.now_ns()  # which records the time, in case it stops before its first pass
        jobs.append(("pruning", prune_all, min(_PRUNE_S, min(filter(None, ages_s)) / _PASSES_AN_AGE)))
    jobs.append(("trimming", give_back_memory, _TRIM_S))
    threads = [run_periodically(*job, core.stopping) for job in jobs]
    try:
        yield
    finally:
        core.stopping.set()
        for thread in threads:
            thread.join()


def prune(core: Core, tenant: str, now_ns: int | None = None) -> None:
    with core.store.read(tenant) as reader:
        exporters = PROGRESS.get(reader, [name for name, owner in core.exporters.items() if owner == tenant])
    # A deletion that waits for another try lies somewhere behind the position.
    places = [0 if progress.held.get("retry") else progress.position for progress in exporters.values()]
    retention.prune(core, tenant, min(places, default=None), now_ns)


class _Summarizing:
    """Runs each tenant's follower. In a burst of writes it works a tenth of the time, until it is a minute behind."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._follower_of = cache(partial(Follower, core))
        self._is_behind = False
        self._tenants: list[str] = []
        self._written_s, self._busy_until, self._looked_at = 0.0, 0.0, time.monotonic()

    def run(self) -> None:
        self._is_behind = True
        while self._is_behind:
            self._is_behind, self._tenants = False, self._core.store.tenants()
            _for_each(self._core, self._tenants, self._take_turn)

    def _take_turn(self, tenant: str) -> None:
        core, end = self._core, time.monotonic() + _TURN_S
        follower = self._follower_of(tenant)
        now_ms, age_ns = core.now_ns() // NS_PER_MS, core.retention.unrated_traces_ns
        overdue_ms = min(_OVERDUE_MS, age_ns // NS_PER_MS) if age_ns else _OVERDUE_MS  # pruning waits for summaries
        while (began := time.monotonic()) < end:
            has_worked = follower.step(now_ms - min(_GATHER_MS, overdue_ms))
            if not (has_worked and follower.is_behind(now_ms - overdue_ms)):
                self._rest(began + (1 + _REST) * (time.monotonic() - began))
                core.stopping.wait(began + _MOMENT_S - time.monotonic())  # so that work gathers
            if not has_worked:
                return
        self._is_behind = True

    def _rest(self, until: float) -> None:
        while self._is_burst() and (left_s := until - time.monotonic()) > 0:
            if self._core.stopping.wait(min(left_s, _MOMENT_S)):
                return

    def _is_burst(self) -> bool:
        """A leaky bucket, since one large request can take longer than a moment. It holds a second."""
        counts = [self._core.activity.totals(tenant)[0] for tenant in self._tenants]
        before_s, now = self._written_s, time.monotonic()
        self._written_s = sum(own[kind] / rate for own in counts for kind, rate in _BURST_A_SECOND.items())
        self._busy_until = min(max(self._busy_until, self._looked_at) + self._written_s - before_s, now + 1)
        self._looked_at = now
        return self._busy_until > now + 0.5


class _SpaceWatch:
    """Says in the log when spans are refused, and how long the space will last: daily, or hourly once it is short."""

    def __init__(self, core: Core) -> None:
        self._core, self._was_refusing, self._said_at = core, False, -math.inf
        self._was_short = False

    def look(self) -> None:
        space, now = self._core.store.space(), time.monotonic()
        free = f"{(space.free_bytes or 0) // MIB:,} MiB free"
        is_short = space.days_left is not None and space.days_left < _FEW_DAYS
        is_due = now - self._said_at > (_HOUR_S if is_short else 24 * _HOUR_S) or is_short > self._was_short
        if space.refusing_spans and (is_due or not self._was_refusing):
            _log.warning("spans are being refused, with %s; add space, delete traces or shorten retention", free)
        elif self._was_refusing and not space.refusing_spans:
            _log.warning("spans are accepted again, with %s", free)
        elif is_due and space.days_left is not None:
            level = logging.WARNING if is_short else logging.INFO
            _log.log(level, "%.1f days of space remain at the present growth, with %s", space.days_left, free)
        else:
            return
        self._was_refusing, self._was_short, self._said_at = space.refusing_spans, is_short, now


def _for_each(core: Core, tenants: list[str], job: Callable[[str], None]) -> None:
    """One tenant's failure does not keep the others waiting."""
    failure = None
    for tenant in tenants:
        core.check_running()
        try:
            job(tenant)
        except Exception as error:
            failure = error
    if failure:
        raise failure
