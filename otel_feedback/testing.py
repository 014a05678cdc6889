"""For an application's own tests: see the feedback it records, with no server."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from otel_feedback.model.entry import Entry, merge
from otel_feedback.model.ids import vote_id
from otel_feedback.model.record import Feedback
from otel_feedback.otlp.decode import decode_logs
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.sdk.recorder import FeedbackRecorder

__all__ = ["CapturedFeedback", "capture_feedback"]


class CapturedFeedback:
    """Feedback after the real wire format and the server's own merge. No trace is rehydrated."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._fuller_ids: dict[str, set[str]] = {}  # by a vote's id without its trace or thread, those with one
        self._lock = Lock()

    @property
    def records(self) -> list[Feedback]:
        """What a server would hold, in the order first recorded: a flipped vote once, a retracted one not."""
        with self._lock:
            entries = dict(self._entries)
            for bare_id, ids in self._fuller_ids.items():
                # A write that names only the message is the same vote, while one conversation uses that message id.
                if len(ids) == 1 and bare_id in entries:
                    del entries[min(bare_id, *ids, key=lambda key: entries[key].version)]
        return [entry.record() for entry in entries.values() if entry.sent]

    def _receive(self, entry: Entry) -> None:
        writes, refusals = decode_logs(encode_logs([entry]), time.time_ns())
        if refusals.count:
            raise AssertionError(f"a server would refuse this feedback: {refusals.message}")
        with self._lock:
            for write in writes:
                self._entries[write.id] = merge(self._entries.get(write.id), write)
                if (vote := write.sent) and write.action == "replace" and vote.message_id:
                    bare_id = vote_id(vote.feedback_type, vote.feedback_user_id or "", message_id=vote.message_id)
                    self._fuller_ids.setdefault(bare_id, set()).update({write.id} - {bare_id})


@contextmanager
def capture_feedback(recorder: FeedbackRecorder) -> Iterator[CapturedFeedback]:
    """Keep what `recorder` records in this block, from any thread, instead of sending it."""
    captured, outer = CapturedFeedback(), recorder._capture
    recorder._capture = captured._receive
    try:
        yield captured
    finally:
        recorder._capture = outer
