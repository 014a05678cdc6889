"""A thread for each destination, so that a dead one delays neither ingest nor the others."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from otel_feedback.concurrency import run_periodically
from otel_feedback.errors import ConfigError, Unavailable
from otel_feedback.exporters.destinations.base import ExporterConfig
from otel_feedback.exporters.engine.batches import Batches
from otel_feedback.exporters.engine.journal import Journal
from otel_feedback.exporters.engine.state import AT_ONCE, DeliveryState, Progress, Request, Restoration, Updates
from otel_feedback.exporters.engine.status import HELD
from otel_feedback.exporters.omission import Omission
from otel_feedback.service.core import Core
from otel_feedback.service.leases import LEASE_S, LeaseLost

_log = logging.getLogger(__name__)
POLL_S = 0.5
SWEEP_S = 60.0
_STOP_S = 3.0


class Delivery:
    """All that one server does for one destination."""

    def __init__(self, core: Core, name: str, config: ExporterConfig, stop: threading.Event) -> None:
        self._config, self._stop, self._state = config, stop, DeliveryState(name, core.store.secret)
        try:
            if config.sends_spans and (hidden := Omission(config.omit).hidden_metadata(core.conventions.mapping)):
                raise ConfigError(f"rated_traces sends spans whole, and they hold {hidden[0]}, which this omits")
            self._exporter = config.open(core, self._state.digest)
        except ConfigError as error:
            raise ConfigError(f"exporters.{name}: {error}") from None
        self._journal = Journal(core, config.tenant, self._state)
        self._batches = Batches(core, config, self._exporter, self._journal, stop)
        self._was_held = False
        self._watched: tuple[Progress | None, int] = None, 0
        self._swept_ms = self._journal.now_ms()
        self._sweep_from = dict.fromkeys(("attempts", "holds"), uuid.uuid4().hex)  # restarts favour no keys
        # A starting server cannot tell its own former self from a live one, and must not wait for the former.
        self._journal.take_over(config.backfill)

    def run(self) -> None:
        """Do all that is due."""
        with suppress(LeaseLost):
            while self._step() and not self._stop.is_set():
                pass

    def close(self, *, idle: bool = True) -> None:
        with suppress(Unavailable):  # the lease then runs out instead
            self._journal.close()
        if idle:
            self._exporter.sender.close()

    def _step(self) -> bool:
        journal = self._journal
        with journal.read() as reader:
            stored, requests = self._state.progress(reader), self._state.requests.page(reader)
            is_ours, restoration = journal.lease.is_held(reader), Restoration.read(reader)
        if restoration.held != self._was_held:
            self._was_held = restoration.held
            _log.warning("exporter %s is %s", self._state.name, f"held: {HELD}" if restoration.held else "resumed")
        if restoration.held:
            return False
        if stored is None or not is_ours:
            if stored and not self._is_abandoned(stored, bool(requests)):
                return False
            journal.take_over(self._config.backfill)
            _log.info("this server now delivers to exporter %s", self._state.name)
        elif stored.written_ms != journal.progress.written_ms:  # a write that seemed to fail went through
            journal.progress = stored
        if requests:
            self._obey(requests)
        if journal.now_ms() - self._swept_ms >= SWEEP_S * 1000:
            self._sweep()
        if journal.now_ms() < max(journal.progress.retry_at_ms, self._exporter.rests_until_ms):
            return False
        return self._batches.run(restored=self._state.name in restoration.resumed)

    def _is_abandoned(self, progress: Progress, asked: bool) -> bool:
        """An idle holder writes nothing, so it counts as gone only after pending work has made no progress."""
        now_ms = self._journal.now_ms()
        with self._journal.read() as reader:
            if self._journal.lease.is_free(reader):
                return True
            waits = bool(reader.changes(progress.position, 1)) or 0 < progress.next_due_ms <= now_ms
            if self._config.sends_spans and not waits:
                # The holder saves its place among unrated spans only now and then.
                waits = bool(reader.arrivals(progress.arrivals, now_ms - 120_000, 1)[0])
        if progress != self._watched[0] or not (asked or (waits and now_ms >= progress.retry_at_ms)):
            self._watched = progress, now_ms
        return now_ms - self._watched[1] > (LEASE_S + self._config.timeout_s) * 1000

    def _obey(self, requests: Mapping[str, Request]) -> None:
        journal, updates = self._journal, Updates()
        progress, parked = replace(journal.progress, retry_at_ms=0), journal.holds.of["parked"]
        for request in requests.values():
            if request.kind == "replay":
                for key in parked.keys() & set(map(self._state.key, request.ids)) if request.ids else parked:
                    updates.holds[key] = replace(parked[key], kind="retry", due_ms=AT_ONCE, reason="", replayed=True)
            else:
                progress = replace(progress, position=0, epoch=progress.epoch + (request.kind == "resend"))
        journal.save(progress, updates, requests)

    def _sweep(self) -> None:
        """Drop the state of records that retention removed while the position stood still, a page at a time."""
        journal, updates, start = self._journal, Updates(), self._sweep_from
        self._swept_ms = journal.now_ms()
        with journal.read() as reader:
            attempts = self._state.attempts.page(reader, start["attempts"])
            holds = self._state.holds.page(reader, start["holds"])
            ids = {attempt.id for attempt in attempts.values()} | {hold.id for hold in holds.values()}
            gone = ids - {entry.id for entry in reader.get(ids).values() if not entry.expired}
        self._sweep_from = {"attempts": max(attempts, default=""), "holds": max(holds, default="")}
        for key, attempt in attempts.items():
            if attempt.id in gone:
                updates.forget(key, attempt)
        updates.holds = {key: None for key, hold in holds.items() if hold.id in gone}
        if updates:
            journal.save(journal.progress, updates)


@contextmanager
def exporting(core: Core, configs: Mapping[str, ExporterConfig]) -> Iterator[None]:
    """Deliver in the background. On entry each destination has its position, so no later change is missed."""
    stop = threading.Event()
    core.exporters = {name: config.tenant for name, config in configs.items()}
    deliveries = {name: Delivery(core, name, config, stop) for name, config in configs.items()}
    threads = [run_periodically(f"exporter {name}", each.run, POLL_S, stop) for name, each in deliveries.items()]
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + _STOP_S
        for thread, delivery in zip(threads, deliveries.values(), strict=True):
            thread.join(max(deadline - time.monotonic(), 0))
            delivery.close(idle=not thread.is_alive())
