"""Background work that goes on whatever fails."""

import logging
import threading
import traceback
from collections.abc import Callable

from otel_feedback.errors import FeedbackError

_log = logging.getLogger(__name__)
_PAUSE_S = 5.0


def run_periodically(name: str, work: Callable[[], object], period_s: float, stop: threading.Event) -> threading.Thread:
    """Call `work` on a thread of its own after each period, until `stop` is set."""

    def run() -> None:
        while not stop.wait(period_s):
            try:
                work()
            except Exception as error:
                if not stop.is_set():
                    _log.warning("%s failed and will be tried again: %s", name, describe(error))
                stop.wait(_PAUSE_S)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


def describe(error: Exception) -> str:
    """For the log. An unforeseen error's message may quote users, so its traceback stands in."""
    if isinstance(error, FeedbackError):
        return str(error)
    return f"unexpected {type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
