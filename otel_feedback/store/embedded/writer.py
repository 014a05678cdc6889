"""One writer with group commit: writes that wait together share one sync."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import apsw

from otel_feedback.errors import Unavailable
from otel_feedback.store.embedded.transaction import SqliteTransaction, WriteState

T = TypeVar("T")


@contextmanager
def as_unavailable() -> Iterator[None]:
    """Senders discard data on any status but a retryable one, so every storage fault is reported as passing."""
    try:
        yield
    except (apsw.Error, OSError) as error:
        raise Unavailable(f"storage failed: {error}") from error


@dataclass(slots=True)
class _Job:
    tenant: str
    work: Callable[[SqliteTransaction], Any]
    done: bool = False
    result: Any = None
    error: BaseException | None = None
    tx: SqliteTransaction | None = None  # once its work has succeeded

    def run(self, state: WriteState) -> None:
        tx = SqliteTransaction(state, self.tenant)
        self.result, self.tx = self.work(tx), tx


class Writer:
    """There is no writing thread: the first caller to find the connection free commits for all who wait."""

    def __init__(self, state: WriteState) -> None:
        self.state = state
        self.failing = False  # the latest commit met a storage fault
        self._turn = threading.Condition()
        self._waiting: list[_Job] = []
        self._busy = False

    def write(self, tenant: str, work: Callable[[SqliteTransaction], T]) -> T:
        job = _Job(tenant, work)
        with self._turn:
            self._waiting.append(job)
            self._turn.wait_for(lambda: job.done or not self._busy)
            jobs: list[_Job] = []
            if not job.done:
                self._busy, jobs, self._waiting = True, self._waiting, []
        if jobs:
            self._commit(jobs)
        if job.error:
            raise job.error
        result: T = job.result
        return result

    @contextmanager
    def exclusive(self) -> Iterator[WriteState]:
        """The connection, outside any transaction, for upkeep."""
        with self._turn:
            self._turn.wait_for(lambda: not self._busy)
            self._busy = True
        try:
            with as_unavailable():
                yield self.state
        finally:
            self._release([])

    def _commit(self, jobs: list[_Job]) -> None:
        db = self.state.db
        try:
            with as_unavailable(), db:
                if len(jobs) == 1:  # a savepoint would only copy pages
                    jobs[0].run(self.state)
                else:
                    for job in jobs:
                        self._run_apart(job)
            self.failing = False
            for job in jobs:
                if job.tx and job.tx.changed and not job.error:
                    self.state.recent.add(job.tenant, job.tx.changed, job.tx.changed_bytes)
        except BaseException as error:
            self.failing |= isinstance(error.__cause__, apsw.Error)
            for job in jobs:
                job.error = error
        finally:
            self._release(jobs)

    def _run_apart(self, job: _Job) -> None:
        try:
            with self.state.db:
                job.run(self.state)
        except apsw.Error:
            raise  # SQLite may have rolled back the whole group
        except Exception as error:
            job.error = error

    def _release(self, jobs: list[_Job]) -> None:
        with self._turn:
            for job in jobs:
                job.done = True
            self._busy = False
            self._turn.notify_all()
