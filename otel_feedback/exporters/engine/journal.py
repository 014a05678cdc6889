"""One destination's state, as the server that holds its lease reads and writes it."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar, get_args

from msgspec.structs import replace

from otel_feedback.exporters.engine.state import PROGRESS, DeliveryState, Hold, HoldKind, Progress, Updates
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.service.leases import Lease, LeaseLost
from otel_feedback.store.base import Reader, Transaction

T = TypeVar("T")


class Holds:
    """A copy of the stored holds by kind, so that an idle batch reads none of them."""

    def __init__(self) -> None:
        self.of: dict[HoldKind, dict[str, Hold]] = {kind: {} for kind in get_args(HoldKind)}

    def get(self, key: str) -> Hold | None:
        for holds in self.of.values():
            if key in holds:
                return holds[key]
        return None

    def set(self, key: str, hold: Hold | None) -> None:
        for holds in self.of.values():
            holds.pop(key, None)
        if hold:
            self.of[hold.kind][key] = hold

    def due(self, now_ms: int, limit: int, *, suspects: bool) -> dict[str, Hold]:
        """Suspects have been tried in vain, and may have made a request fail. They leave room for new changes."""

        def some(count: int, *, tried: bool) -> dict[str, Hold]:
            timed = chain(self.of["retry"].items(), self.of["trace"].items())
            return dict(islice(((key, h) for key, h in timed if h.due_ms <= now_ms and bool(h.tries) == tried), count))

        due = some(limit, tried=False)
        return due | some((limit - len(due) + 1) // 2, tried=True) if suspects else due

    def summed_up(self, progress: Progress) -> Progress:
        retries = self.of["retry"].values()
        return replace(
            progress,
            held={kind: len(holds) for kind, holds in self.of.items() if holds},
            next_due_ms=min((hold.due_ms for hold in (*retries, *self.of["trace"].values())), default=0),
            oldest_retry_ms=min((hold.since_ms for hold in retries), default=0),
        )


class Journal:
    """Its methods raise LeaseLost once another server delivers, or this one is stopping.

    The lease is best effort: losing a race only repeats a batch.
    """

    def __init__(self, core: Core, tenant: str, state: DeliveryState) -> None:
        self._core, self._tenant, self.state = core, tenant, state
        self.lease = Lease(core, tenant, f"exporter {state.name}")
        self.progress = Progress(0)
        self._holds: Holds | None = None
        self._lock, self._closed = threading.RLock(), False

    def now_ms(self) -> int:
        return self._core.now_ns() // NS_PER_MS

    @contextmanager
    def read(self) -> Iterator[Reader]:
        with self._open(), self._core.store.read(self._tenant) as reader:
            yield reader

    @property
    def holds(self) -> Holds:
        if self._holds is None:
            holds = Holds()
            with self.read() as reader:
                for key, hold in self.state.holds.scan(reader):
                    holds.set(key, hold)
            self._holds = holds
        return self._holds

    def take_over(self, backfill: bool) -> None:
        """Become the one that delivers, without waiting out a back-off: the cause may just have been put right."""

        def work(tx: Transaction) -> Progress:
            progress = self.state.progress(tx) or Progress(0 if backfill else tx.head())
            progress = replace(progress, written_ms=self.now_ms(), retry_at_ms=0, failures=min(progress.failures, 1))
            self.lease.take(tx)
            PROGRESS.write(tx, {self.state.name: progress})
            return progress

        self._holds = None
        self.progress = self._write(work)

    def save(
        self,
        progress: Progress,
        updates: Updates | None = None,
        done_requests: Collection[str] = (),
        first: Callable[[Transaction], None] | None = None,
    ) -> None:
        """`first` runs in the same write, and may change `updates`."""
        holds, self._holds, changes = self.holds, None, Updates() if updates is None else updates
        for key, hold in changes.holds.items():  # read again from the store should the write fail
            holds.set(key, hold)
        progress = replace(holds.summed_up(progress), written_ms=self.now_ms())

        def work(tx: Transaction) -> None:
            self.lease.renew(tx)
            if first:
                first(tx)
            # The position comes after the holds that it relies on, for a store that writes one space at a time.
            self.state.holds.write(tx, changes.holds)
            self.state.attempts.write(tx, changes.attempts)
            self.state.spans.write(tx, changes.spans)
            PROGRESS.write(tx, {self.state.name: progress})
            self.state.requests.write(tx, dict.fromkeys(done_requests))

        self._write(work)
        self.progress, self._holds = progress, holds

    def close(self) -> None:
        """Hand the lease back. A thread still waiting for a reply will not touch the store again."""
        with self._lock:
            try:
                self._write(self.lease.release)
            finally:
                self._closed = True

    def _write(self, work: Callable[[Transaction], T]) -> T:
        with self._open():
            return self._core.store.write(self._tenant, work)

    @contextmanager
    def _open(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise LeaseLost
            yield
