"""What a server does unasked: finishing erasures that were cut short, pruning, and handing back freed memory."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from otel_feedback.concurrency import run_periodically
from otel_feedback.exporters.engine.state import PROGRESS
from otel_feedback.exporters.engine.status import destinations_holding
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import erasure, retention

_RESUME_S = 5.0
_PRUNE_S = 60.0
_TRIM_S = 1.0
_PASSES_AN_AGE = 10


@contextmanager
def housekeeping(core: Core) -> Iterator[None]:
    ages_s = [age and age // 10**9 for age in (core.retention.feedback_ns, core.retention.unrated_traces_ns)]
    # A longer age must hold at once. A shorter one waits for a whole pass, which tells pollers what goes.
    core.store.expire_after(*ages_s, sooner=False)
    shorten_once = cache(partial(core.store.expire_after, *ages_s, sooner=True))

    def prune_all() -> None:
        _for_each_tenant(core, prune)
        shorten_once()

    threads = [run_periodically("erasure", partial(_for_each_tenant, core, _resume), _RESUME_S, core.stopping)]
    if any(ages_s):
        period_s = min(_PRUNE_S, min(filter(None, ages_s)) / _PASSES_AN_AGE)
        threads.append(run_periodically("pruning", prune_all, period_s, core.stopping))
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc would keep each thread's largest batch
        threads.append(run_periodically("trimming", partial(trim, ctypes.c_size_t(0)), _TRIM_S, core.stopping))
    try:
        yield
    finally:
        core.stopping.set()
        for thread in threads:
            thread.join()


def prune(core: Core, tenant: str) -> None:
    with core.store.read(tenant) as reader:
        exporters = PROGRESS.get(reader, [name for name, owner in core.exporters.items() if owner == tenant])
    # A deletion that waits for another try lies somewhere behind the position.
    places = [0 if progress.held.get("retry") else progress.position for progress in exporters.values()]
    retention.prune(core, tenant, min(places, default=None))


def _resume(core: Core, tenant: str) -> None:
    erasure.resume(core, tenant, destinations_holding)


def _for_each_tenant(core: Core, job: Callable[[Core, str], None]) -> None:
    """One tenant's failure does not keep the others waiting."""
    failure = None
    for tenant in core.store.tenants():
        core.check_running()
        try:
            job(core, tenant)
        except Exception as error:
            failure = error
    if failure:
        raise failure
