"""The records that wait to be sent, and which of them to try next.

A receiver may fail every request that holds a certain record, and its answer does not say which. So a batch that
keeps failing steps aside into a second lane, where it is halved until that record fails alone. The order of
sending does not matter, since versions order the writes.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import backoff_s

MAX_QUEUE_BYTES = 64 * MIB
_BATCH_RECORDS, _BATCH_BYTES = 512, 1 * MIB
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 5.0


class Queued(NamedTuple):
    number: int  # in the order of adding
    entry: Entry
    size_bytes: int
    failed_alone: bool = False


@dataclass(slots=True)
class _Lane:
    records: deque[Queued] = field(default_factory=deque)
    batch_records: int = _BATCH_RECORDS
    failures: int = 0  # in a row
    due: float = 0.0


class Backlog:
    """Not thread-safe. One batch is out at a time, from `take` until `finish`, `shrink` or `retry`."""

    def __init__(self, max_records: int) -> None:
        self.added = 0
        self._max_records, self._size_bytes = max_records, 0
        self._new, self._failing = _Lane(), _Lane()
        self._batch: list[Queued] = []
        self._source = self._new  # of the batch
        self._paused_until = 0.0

    def __len__(self) -> int:
        return len(self._new.records) + len(self._failing.records) + len(self._batch)

    @property
    def has_new(self) -> bool:
        return bool(self._new.records)

    def add(self, entry: Entry, size_bytes: int) -> bool:
        """False if there is no room."""
        if len(self) >= self._max_records or self._size_bytes >= MAX_QUEUE_BYTES:
            return False
        record = Queued(self.added, entry, size_bytes)
        self.added += 1
        self._size_bytes += size_bytes
        self._new.records.append(record)
        return True

    def evict(self) -> Queued | None:
        """Give up a record that has failed alone, so that such records cannot fill the queue for good."""
        records = self._failing.records
        if not records or not records[-1].failed_alone:
            return None
        self._size_bytes -= records[-1].size_bytes
        return records.pop()

    def wait_s(self, hurry: bool) -> float | None:
        """The time until a batch is due, or None if there is none. To hurry never cuts the receiver's wait short."""
        lane = self._next_lane()
        return None if lane is None else max(self._paused_until, 0.0 if hurry else lane.due) - time.monotonic()

    def take(self) -> list[Entry]:
        lane = self._source = self._next_lane() or self._new
        records, batch, room = lane.records, self._batch, _BATCH_BYTES
        while records and len(batch) < lane.batch_records:
            room -= records[0].size_bytes
            if batch and room < 0:
                break
            batch.append(records.popleft())
        return [record.entry for record in batch]

    def finish(self) -> list[Queued]:
        """Remove the batch, which was acknowledged or refused, and return it."""
        lane, batch, self._batch = self._source, self._batch, []
        lane.failures, lane.due = 0, time.monotonic()
        lane.batch_records = min(_BATCH_RECORDS, lane.batch_records + lane.batch_records // 8 + 1)
        self._size_bytes -= sum(record.size_bytes for record in batch)
        return batch

    def shrink(self) -> None:
        """Put the batch back, and take half as much next time."""
        self._source.batch_records = max(1, len(self._batch) // 2)
        self._put_back()

    def retry(self, outcome: Outcome) -> None:
        """Keep the batch, which failed, for later."""
        lane, now, asked_s = self._source, time.monotonic(), outcome.retry_after_s
        lane.failures += 1
        lane.due = now + backoff_s(lane.failures, asked_s, first_s=_FIRST_RETRY_S, longest_s=_LONGEST_RETRY_S)
        self._paused_until = now + backoff_s(1, asked_s, first_s=_FIRST_RETRY_S)
        may_be_a_records_fault = outcome.status == "retryable" and outcome.connected
        if not may_be_a_records_fault or (lane is self._new and lane.failures == 1):
            self._put_back()
        elif lane is self._new:
            self._failing.records.extendleft(self._batch)  # newest first: they were only queued behind the others
            self._batch = []
        elif len(self._batch) > 1:
            self.shrink()
        else:
            lane.batch_records = 1
            lane.records.append(self._batch.pop()._replace(failed_alone=True))

    def _put_back(self) -> None:
        self._source.records.extendleft(reversed(self._batch))
        self._batch = []

    def _next_lane(self) -> _Lane | None:
        waiting = [lane for lane in (self._new, self._failing) if lane.records]
        return min(waiting, key=lambda lane: lane.due, default=None)
