"""What a server does unasked: finishing erasures that were cut short, and pruning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from otel_feedback.exporters.notes import PROGRESS
from otel_feedback.exporters.status import destinations_holding
from otel_feedback.periodic import run_periodically
from otel_feedback.service import erasure, retention
from otel_feedback.service.core import Core

_RESUME_S = 5.0
_PRUNE_S = 60.0
_PASSES_AN_AGE = 10


@contextmanager
def housekeeping(core: Core) -> Iterator[None]:
    jobs: list[tuple[str, Callable[[Core, str], None], float]] = [("erasure", _resume, _RESUME_S)]
    if ages := [age for age in (core.retention.feedback_ns, core.retention.unrated_traces_ns) if age]:
        jobs.append(("pruning", prune, min(_PRUNE_S, min(ages) / 1e9 / _PASSES_AN_AGE)))
    threads = [
        run_periodically(name, partial(_for_each_tenant, core, job), period_s, core.stopping)
        for name, job, period_s in jobs
    ]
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
