"""One writer with group commit: writes that wait together share one sync."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import apsw

from otel_feedback.concurrency import GroupCommit
from otel_feedback.errors import Unavailable
from otel_feedback.store.embedded.transaction import SqliteTransaction, WriteState

T = TypeVar("T")


@contextmanager
def as_unavailable() -> Iterator[None]:
    """Senders discard data on any status but a retryable one, so every storage fault is reported as temporary."""
    try:
        yield
    except (apsw.Error, OSError) as error:
        raise Unavailable(f"storage failed: {error}") from error


@dataclass(slots=True)
class _Job:
    tenant: str
    work: Callable[[SqliteTransaction], Any]
    result: Any = None
    error: BaseException | None = None
    tx: SqliteTransaction | None = None  # once its work has succeeded

    def run(self, state: WriteState) -> None:
        tx = SqliteTransaction(state, self.tenant)
        self.result, self.tx = self.work(tx), tx


class Writer:
    def __init__(self, state: WriteState) -> None:
        self.state = state
        self.failing = False  # the latest commit met a storage fault
        self._commits = GroupCommit(self._commit)

    def write(self, tenant: str, work: Callable[[SqliteTransaction], T]) -> T:
        job = self._commits.join(_Job(tenant, work))
        if job.error:
            raise job.error
        result: T = job.result
        return result

    @contextmanager
    def exclusive(self) -> Iterator[WriteState]:
        """The connection, outside any transaction, for upkeep."""
        with self._commits.turn, as_unavailable():
            yield self.state

    def _commit(self, jobs: list[_Job]) -> list[_Job]:
        try:
            with as_unavailable(), self.state.db:
                if len(jobs) == 1:  # a savepoint would only copy pages
                    jobs[0].run(self.state)
                else:
                    for job in jobs:
                        self._run_apart(job)
        except Unavailable as error:
            self.failing |= isinstance(error.__cause__, apsw.Error)
            raise
        self.failing = False
        for job in jobs:
            if job.tx and job.tx.changed and not job.error:
                self.state.recent.add(job.tenant, job.tx.changed, job.tx.changed_bytes)
        return jobs

    def _run_apart(self, job: _Job) -> None:
        try:
            with self.state.db:
                job.run(self.state)
        except apsw.Error:
            raise  # SQLite may have rolled back the whole group
        except Exception as error:
            job.error = error
