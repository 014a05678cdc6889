"""A bounded queue, and the thread that sends it until each record is acknowledged or refused."""

import logging
import math
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from opentelemetry import context as otel_context

from otel_feedback.model.entry import Entry
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.otlp.sender import Outcome, Sender
from otel_feedback.otlp.transports import open_sender
from otel_feedback.sdk.backlog import Backlog, Queued

log = logging.getLogger("otel_feedback")

_LINGER_S = 0.05
_FORK_WAIT_S = 0.05
_LOG_EVERY_S = 30.0


class DeliveryStats(NamedTuple):
    """Records of this process, by what became of them."""

    queued: int
    acknowledged: int
    refused: int  # by the receiver, for good
    dropped: int  # because the queue was full, or shut down


@dataclass(eq=False)
class _Flush:
    """Waits for the records numbered below `before`, of which `left` are still queued."""

    before: int
    left: int


class Outbox:
    """Belongs to one process. Thread-safe; a record stays queued until it is acknowledged or refused."""

    def __init__(self, destination: Destination, max_records: int, sender: Sender | None = None) -> None:
        self._destination, self._sender = destination, sender
        self._sending, self._sending_since = threading.Lock(), 0.0
        self._changed = threading.Condition()  # guards everything below
        self._backlog = Backlog(max_records)
        self._acknowledged = self._refused = self._dropped = 0
        self._drops_logged, self._drops_logged_at = 0, -math.inf
        self._losses_reported = 0
        self._unflushed = threading.local()  # `losses`: the count when this thread last began to add
        self._flushes: list[_Flush] = []
        self._closed = False
        self._fault = ""

    def start(self) -> None:
        threading.Thread(target=self._run, name="otel-feedback", daemon=True).start()

    @property
    def stats(self) -> DeliveryStats:
        with self._changed:
            return DeliveryStats(len(self._backlog), self._acknowledged, self._refused, self._dropped)

    def put(self, entry: Entry, size_bytes: int) -> None:
        with self._changed:
            self._unflushed.__dict__.setdefault("losses", self._refused + self._dropped)
            if not self._backlog.has_new:
                self._changed.notify_all()
            while not self._backlog.add(entry, size_bytes):
                self._dropped += 1
                if not (evicted := self._backlog.evict()):
                    break
                self._count_off([evicted])
            else:
                return
        self._log_drops(_LOG_EVERY_S)

    def flush(self, timeout_s: float) -> bool:
        with self._changed:
            # Another thread's flush must not use up the news of a loss that may be this thread's.
            reported = min(self._losses_reported, self._unflushed.__dict__.pop("losses", math.inf))
            flush = _Flush(self._backlog.added, len(self._backlog))
            self._flushes.append(flush)
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: self._closed or not flush.left, min(timeout_s, threading.TIMEOUT_MAX))
            finally:
                self._flushes.remove(flush)
            self._losses_reported = losses = self._refused + self._dropped
        self._log_drops(0)
        return not flush.left and losses == reported

    def close(self, timeout_s: float) -> bool:
        delivered = self.flush(timeout_s)
        with self._changed:
            self._closed, left = True, len(self._backlog)
            self._dropped += left
            self._drops_logged += left
            self._backlog = Backlog(max_records=0)
            self._changed.notify_all()
        self.log_unsent(left)
        return delivered and not left

    def log_unsent(self, count: int) -> None:
        if count:
            message = "%d feedback records were not acknowledged by %s before shutdown: %s"
            log.error(message, count, self._destination, self._fault or "no answer")

    def pause(self) -> bool:
        """Start no request until `resume`. False if one is under way, and does not end soon after its start."""
        return self._sending.acquire(timeout=max(0.0, self._sending_since + _FORK_WAIT_S - time.monotonic()))

    def resume(self) -> None:
        self._sending.release()

    def _log_drops(self, interval_s: float) -> None:
        with self._changed:
            count, now = self._dropped - self._drops_logged, time.monotonic()
            if not count or now - self._drops_logged_at < interval_s:
                return
            self._drops_logged, self._drops_logged_at = self._dropped, now
        cause = "the recorder is shut down" if self._closed else f"the queue for {self._destination} is full"
        log.error("dropped %d feedback records: %s", count, cause)

    def _run(self) -> None:
        # Instrumented HTTP and gRPC clients would otherwise trace each delivery.
        otel_context.attach(otel_context.set_value(otel_context._SUPPRESS_INSTRUMENTATION_KEY, True))
        warned_at = -math.inf
        while batch := self._next_batch():
            outcome = self._send(batch)
            if outcome.status in ("retryable", "unauthorized"):  # a key may be refused while it is being rotated
                self._fault = outcome.message
                if time.monotonic() - warned_at > _LOG_EVERY_S:
                    warned_at = time.monotonic()
                    level = logging.WARNING if outcome.status == "retryable" else logging.ERROR
                    log.log(level, "feedback is waiting for %s: %s", self._destination, outcome.message)
                with self._changed:
                    self._backlog.retry(outcome)
            elif outcome.status == "too_large" and len(batch) > 1:
                with self._changed:
                    self._backlog.shrink()
            else:
                self._fault = ""
                self._record_outcome(len(batch), outcome)
            self._log_drops(_LOG_EVERY_S)
        if self._sender:
            self._sender.close()

    def _next_batch(self) -> list[Entry]:
        """The next records to send, once any are due. Empty when closed."""
        with self._changed:
            while not self._closed:
                wait_s = self._backlog.wait_s(hurry=bool(self._flushes))
                if wait_s is not None and wait_s <= 0:
                    break
                self._changed.wait(wait_s)
                if wait_s is None and self._backlog.has_new:
                    self._changed.wait_for(lambda: self._flushes or self._closed, _LINGER_S)
            return self._backlog.take()

    def _send(self, batch: list[Entry]) -> Outcome:
        try:
            request = encode_logs(batch)
            self._sending_since = time.monotonic()
            with self._sending:
                self._sender = self._sender or open_sender(self._destination)
                return self._sender.send("logs", request)
        except Exception as error:  # If this thread died, all later feedback would wait for ever.
            return Outcome("retryable", f"sending failed with {type(error).__name__}")

    def _record_outcome(self, count: int, outcome: Outcome) -> None:
        refused = min(count, outcome.rejected) if outcome.status in ("accepted", "partial") else count
        if refused:
            log.error("%s refused %d feedback records: %s", self._destination, refused, outcome.message)
        elif outcome.message:
            log.warning("%s took the feedback with a warning: %s", self._destination, outcome.message)
        with self._changed:
            if not self._closed:
                self._acknowledged += count - refused
                self._refused += refused
                self._count_off(self._backlog.finish())

    def _count_off(self, records: list[Queued]) -> None:
        for flush in self._flushes:
            flush.left -= sum(record.number < flush.before for record in records)
        self._changed.notify_all()
