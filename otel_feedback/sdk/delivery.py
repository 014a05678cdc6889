"""An outbox for each process: a forked worker starts empty, and every process flushes as it exits."""

import atexit
import os
import sys
import threading

from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.transports import open_sender
from otel_feedback.sdk.outbox import Outbox

EXIT_TIMEOUT_S = 5.0
_FORK_WAIT_S = 1.0

_open: set["Delivery"] = set()
_forking = threading.local()


class Delivery:
    def __init__(self, destination: Destination, max_records: int) -> None:
        self._destination, self._max_records = destination, max_records
        # Opened here, so that a bad TLS file is reported at start-up and no import is left for the thread.
        first = Outbox(destination, max_records, open_sender(destination))
        # By pid, since uWSGI forks without running Python's hooks. A child never touches its parent's
        # outbox, not even to free it: closing a copied connection could disturb the original.
        self._outboxes = {os.getpid(): first}
        self._start(first)
        _open.add(self)
        atexit.register(self.close)

    @property
    def outbox(self) -> Outbox:
        pid = os.getpid()
        if pid not in self._outboxes:
            fresh = Outbox(self._destination, self._max_records)
            if self._outboxes.setdefault(pid, fresh) is fresh:
                self._start(fresh)
        return self._outboxes[pid]

    def _start(self, outbox: Outbox) -> None:
        outbox.start()
        if util := sys.modules.get("multiprocessing.util"):  # its workers exit without running atexit
            util.Finalize(None, self.close, exitpriority=0)

    def close(self, timeout_s: float = EXIT_TIMEOUT_S) -> bool:
        _open.discard(self)
        atexit.unregister(self.close)
        outbox = self._outboxes.get(os.getpid())
        return outbox is None or outbox.close(timeout_s)


def _pause_sending() -> None:
    """A fork in the middle of a request would copy the resolver's or gRPC's locks while they are held."""
    outboxes = filter(None, [delivery._outboxes.get(os.getpid()) for delivery in list(_open)])
    _forking.locks = [outbox.sending for outbox in outboxes if outbox.sending.acquire(timeout=_FORK_WAIT_S)]


def _resume_sending() -> None:
    for lock in _forking.locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_sending, after_in_parent=_resume_sending)
