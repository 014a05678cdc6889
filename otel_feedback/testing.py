"""For an application's own tests: see the feedback it records, with no server."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from otel_feedback.model.entry import Entry, merge
from otel_feedback.model.record import Feedback
from otel_feedback.otlp.decode import decode_logs
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.sdk.recorder import FeedbackRecorder

__all__ = ["CapturedFeedback", "capture_feedback"]


class CapturedFeedback:
    """Feedback after the real wire format and the server's own merge. No trace is rehydrated."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._lock = Lock()

    @property
    def records(self) -> list[Feedback]:
        """What a server would hold, in the order first recorded: a flipped vote once, a retracted one not."""
        with self._lock:
            return [entry.record() for entry in self._entries.values() if entry.sent]

    def _receive(self, entry: Entry) -> None:
        writes, refusals = decode_logs(encode_logs([entry]), time.time_ns())
        if refusals.count:
            raise AssertionError(f"a server would refuse this feedback: {refusals.message}")
        with self._lock:
            for write in writes:
                self._entries[write.id] = merge(self._entries.get(write.id), write)


@contextmanager
def capture_feedback(recorder: FeedbackRecorder) -> Iterator[CapturedFeedback]:
    """Keep what `recorder` records in this block, from any thread, instead of sending it."""
    captured, outer = CapturedFeedback(), recorder._capture
    recorder._capture = captured._receive
    try:
        yield captured
    finally:
        recorder._capture = outer
