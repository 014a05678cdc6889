"""Work that callers who wait together share, such as one sync for many writes."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Groups(Generic[Item, Result]):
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
        with self._joining:
            items, done = self._forming.get(key) or self._forming.setdefault(key, ([], Future()))
            place = len(items)
            items.append(item)
        if place == 0:
            with self.turn:
                if (early_s := self._next_at - time.monotonic()) > 0:
                    time.sleep(early_s)
                self._next_at = time.monotonic() + self._interval_s
                with self._joining:
                    del self._forming[key]
                try:
                    done.set_result(self._work(items))
                except BaseException as error:
                    done.set_exception(error)
        return done.result()[place]
