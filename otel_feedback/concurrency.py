"""How threads share work: group commit, periodic jobs, and one CPU-heavy batch at a time."""

import ctypes
import logging
import operator
import threading
import time
import traceback
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from otel_feedback.errors import FeedbackError

Item = TypeVar("Item")
Result = TypeVar("Result")


class GroupCommit(Generic[Item, Result]):
    """It has no thread: a group's first caller waits for the turn, and works for all who have joined by then.

    `work` gives a result for each item. If it raises, every caller in the group gets the error.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]], interval_s: float = 0) -> None:
        self._work, self._interval_s = work, interval_s
        self.turn = threading.Lock()
        self._joining = threading.Lock()
        self._forming: dict[Hashable, tuple[list[Item], Future[Sequence[Result]]]] = {}
        self._next_at = 0.0

    def join(self, item: Item, key: Hashable = None) -> Result:
        """Only items with the same key share a group."""
        done, place = self.submit(item, operator.call, key)
        return done.result()[place]

    def submit(
        self, item: Item, lead: Callable[[Callable[[], None]], object], key: Hashable = None
    ) -> tuple[Future[Sequence[Result]], int]:
        """Gives the group's results, and the item's place in them. If it is the first, `lead` is handed the work."""
        with self._joining:
            items, done = self._forming.get(key) or self._forming.setdefault(key, ([], Future()))
            place = len(items)
            items.append(item)
            if place == 0:
                done.set_running_or_notify_cancel()  # so that no one caller can cancel it
        if place == 0:
            lead(partial(self._run, key))
        return done, place

    def _run(self, key: Hashable) -> None:
        with self.turn:
            if (early_s := self._next_at - time.monotonic()) > 0:
                time.sleep(early_s)
            self._next_at = time.monotonic() + self._interval_s
            with self._joining:
                items, done = self._forming.pop(key)
            try:
                done.set_result(self._work(items))
            except BaseException as error:
                done.set_exception(error)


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


def give_back_memory() -> None:
    """glibc would keep, for each thread, the most that it has ever freed."""
    with suppress(AttributeError):  # in another C library
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


BULK_TURN = threading.Lock()
"""Runs CPU-heavy batches one at a time, so that the writer thread gets the GIL. Wait for nothing while holding it."""
