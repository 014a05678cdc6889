"""An outbox for each process: a forked worker starts empty, and every process flushes as it exits."""

import atexit
import os
import sys
import threading
import time

from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.transports import open_sender
from otel_feedback.sdk import sigterm
from otel_feedback.sdk.outbox import Outbox

EXIT_TIMEOUT_S = 5.0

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
        sigterm.run_before_dying(_flush_all)
        if util := sys.modules.get("multiprocessing.util"):  # its workers exit without running atexit
            util.Finalize(None, self.close, exitpriority=0)

    def close(self, timeout_s: float = EXIT_TIMEOUT_S) -> bool:
        _open.discard(self)
        atexit.unregister(self.close)
        outbox = self._outboxes.get(os.getpid())
        return outbox is None or outbox.close(timeout_s)


def _own_outboxes() -> list[Outbox]:
    return [outbox for delivery in list(_open) if (outbox := delivery._outboxes.get(os.getpid()))]


def _flush_all() -> None:
    """Closes nothing, since a process may outlive its SIGTERM."""
    deadline = time.monotonic() + EXIT_TIMEOUT_S
    for outbox in _own_outboxes():
        outbox.flush(deadline - time.monotonic())
        outbox.log_unsent(outbox.stats.queued)


def _pause_sending() -> None:
    """A fork at the start of a request could copy the resolver's or gRPC's locks while they are held.

    A request that has gone on for longer is only waiting for the network, and is not waited for.
    """
    _forking.paused = [outbox for outbox in _own_outboxes() if outbox.pause()]


def _resume_sending() -> None:
    for outbox in _forking.paused:
        outbox.resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_sending, after_in_parent=_resume_sending)
