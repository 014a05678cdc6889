"""A bounded queue, and the thread that sends it until each record is acknowledged or refused."""

import logging
import math
import threading
import time
from collections import deque
from itertools import islice
from typing import NamedTuple

from opentelemetry import context as otel_context

from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.otlp.sender import Outcome, Sender
from otel_feedback.otlp.transports import open_sender
from otel_feedback.retry import backoff_s

log = logging.getLogger("otel_feedback")

MAX_QUEUE_BYTES = 64 * MIB
_BATCH_RECORDS, _BATCH_BYTES = 512, 1 * MIB
_LINGER_S = 0.05
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 5.0
_LOG_EVERY_S = 30.0


class DeliveryStats(NamedTuple):
    """Records of this process, by what became of them."""

    queued: int
    acknowledged: int
    refused: int  # by the receiver, for good
    dropped: int  # because the queue was full, or shut down


class Outbox:
    """Belongs to one process. Thread-safe; a record stays queued until its request is answered."""

    def __init__(self, destination: Destination, max_records: int, sender: Sender | None = None) -> None:
        self.sending = threading.Lock()
        self._destination, self._max_records, self._sender = destination, max_records, sender
        self._changed = threading.Condition()  # guards everything below
        self._queue: deque[tuple[Entry, int]] = deque()
        self._queued_bytes = self._acknowledged = self._refused = self._dropped = 0
        self._drops_logged, self._drops_logged_at = 0, -math.inf
        self._losses_reported = 0
        self._unflushed = threading.local()  # `losses`: the count when this thread last began to add
        self._flushers = 0
        self._closed = False
        self._fault = ""

    def start(self) -> None:
        threading.Thread(target=self._run, name="otel-feedback", daemon=True).start()

    @property
    def stats(self) -> DeliveryStats:
        with self._changed:
            return DeliveryStats(len(self._queue), self._acknowledged, self._refused, self._dropped)

    def put(self, entry: Entry, size_bytes: int) -> None:
        with self._changed:
            self._unflushed.__dict__.setdefault("losses", self._refused + self._dropped)
            room = len(self._queue) < self._max_records and self._queued_bytes < MAX_QUEUE_BYTES
            if room and not self._closed:
                self._queue.append((entry, size_bytes))
                self._queued_bytes += size_bytes
                if len(self._queue) == 1:
                    self._changed.notify_all()
                return
            self._dropped += 1
        self._log_drops(_LOG_EVERY_S)

    def flush(self, timeout_s: float) -> bool:
        with self._changed:
            # Another thread's flush must not use up the news of a loss that may be this thread's.
            reported = min(self._losses_reported, self._unflushed.__dict__.pop("losses", math.inf))
            goal = self._acknowledged + self._refused + len(self._queue)
            self._flushers += 1
            self._changed.notify_all()
            try:
                self._changed.wait_for(
                    lambda: self._closed or self._acknowledged + self._refused >= goal,
                    min(timeout_s, threading.TIMEOUT_MAX),
                )
            finally:
                self._flushers -= 1
            self._losses_reported = losses = self._refused + self._dropped
            delivered = self._acknowledged + self._refused >= goal and losses == reported
        self._log_drops(0)
        return delivered

    def close(self, timeout_s: float) -> bool:
        delivered = self.flush(timeout_s)
        with self._changed:
            self._closed, left = True, len(self._queue)
            self._dropped += left
            self._drops_logged += left
            self._queue.clear()
            self._changed.notify_all()
        if left:
            log.error(
                "%d feedback records were not acknowledged by %s before shutdown: %s",
                left,
                self._destination,
                self._fault or "no answer",
            )
        return delivered and not left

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
        failures, most, warned_at = 0, _BATCH_RECORDS, -math.inf
        while batch := self._next_batch(most):
            outcome = self._send(batch)
            if outcome.status == "retryable":
                failures, self._fault = failures + 1, outcome.message
                if time.monotonic() - warned_at > _LOG_EVERY_S:
                    warned_at = time.monotonic()
                    log.warning("feedback is waiting for %s: %s", self._destination, outcome.message)
                self._pause(failures, outcome.retry_after_s)
            elif outcome.status == "too_large" and len(batch) > 1:
                most = len(batch) // 2
            else:
                failures, self._fault = 0, ""
                most = min(_BATCH_RECORDS, most + most // 8 + 1)
                self._settle(len(batch), outcome)
            self._log_drops(_LOG_EVERY_S)
        if self._sender:
            self._sender.close()

    def _next_batch(self, most: int) -> list[Entry]:
        """The oldest records, once there are any. Empty when closed."""
        with self._changed:
            if not self._queue:
                self._changed.wait_for(lambda: self._queue or self._closed)
                self._changed.wait_for(lambda: self._flushers or self._closed, _LINGER_S)
            batch: list[Entry] = []
            room = _BATCH_BYTES
            for entry, size_bytes in islice(self._queue, most):
                room -= size_bytes
                if batch and room < 0:
                    break
                batch.append(entry)
            return batch

    def _send(self, batch: list[Entry]) -> Outcome:
        try:
            with self.sending:
                self._sender = self._sender or open_sender(self._destination)
                return self._sender.send("logs", encode_logs(batch))
        except Exception as error:  # If this thread died, all later feedback would wait for ever.
            return Outcome("retryable", f"sending failed with {type(error).__name__}")

    def _pause(self, failures: int, retry_after_s: float | None) -> None:
        """A flush cuts our own back-off short, but never the wait that the receiver asked for."""
        shortest = backoff_s(1, retry_after_s, first_s=_FIRST_RETRY_S)
        longest = backoff_s(failures, retry_after_s, first_s=_FIRST_RETRY_S, longest_s=_LONGEST_RETRY_S)
        with self._changed:
            self._changed.wait_for(lambda: self._closed, shortest)
            self._changed.wait_for(lambda: self._closed or self._flushers, longest - shortest)

    def _settle(self, count: int, outcome: Outcome) -> None:
        refused = min(count, outcome.rejected) if outcome.status in ("accepted", "partial") else count
        if refused:
            log.error("%s refused %d feedback records: %s", self._destination, refused, outcome.message)
        elif outcome.message:
            log.warning("%s took the feedback with a warning: %s", self._destination, outcome.message)
        with self._changed:
            if not self._closed:
                self._queued_bytes -= sum(self._queue.popleft()[1] for _ in range(count))
                self._acknowledged += count - refused
                self._refused += refused
                self._changed.notify_all()
