"""Back-pressure: a bound on the work under way, and the threads that do it."""

import asyncio
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from otel_feedback.errors import TooLarge, Unavailable
from otel_feedback.model.limits import MAX_DOWNLOADS, MAX_OTLP_BYTES, MAX_REQUEST_BYTES, MIB
from otel_feedback.service.write.shared import Write

T = TypeVar("T")

RETRY_AFTER_S = 1  # stock OTel exporters give up at once when asked to wait longer than their deadline
INLINE_BYTES = 4096  # of a request that is decoded on the event loop
_SMALL_BYTES, _RESERVE_BYTES = 256 * 1024, 32 * MIB  # only small requests, such as votes, may use the reserve
_BYTES_A_REQUEST = 32 * 1024  # what even an empty request is counted as


def too_large(max_bytes: int) -> TooLarge:
    return TooLarge(f"a request may be at most {max_bytes / MIB:g} MiB, also after inflating")


def _cost(size_bytes: int) -> int:
    """A request's body, and what is made from it. A larger one than the API takes is worked on in slices."""
    return size_bytes + min(size_bytes, MAX_REQUEST_BYTES)


class Gate:
    """Reads and writes have their own threads, so that slow queries never hold up a vote."""

    def __init__(self, max_request_bytes: int = MAX_OTLP_BYTES) -> None:
        self.max_request_bytes = max_request_bytes
        self._capacity_bytes = _cost(max(max_request_bytes, MAX_OTLP_BYTES)) + MAX_REQUEST_BYTES
        self._writers = ThreadPoolExecutor(128, "write")  # so many can share a commit
        self._leaders = ThreadPoolExecutor(32, "commit")  # not the writers', which may all be waiting for one
        self._readers = ThreadPoolExecutor(32, "read")
        self._lock = threading.Lock()
        self._held_bytes = 0
        self._failed_bytes = 0
        self.downloads = asyncio.Semaphore(MAX_DOWNLOADS)
        self.turned_away = 0

    def admit(self) -> "Admission":
        return Admission(self)

    def run(self, work: Callable[..., T], *args: Any, writes: bool) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._writers if writes else self._readers, work, *args)

    async def write(self, prepare: Callable[[], Write[T]], size_bytes: int) -> T:
        """A small request is read here, and waits with no thread: hundreds of threads would fight for the GIL."""
        if size_bytes > INLINE_BYTES:
            return await self.run(lambda: prepare().wait(), writes=True)
        write = prepare()
        if not write.entries:
            return write.wait()
        done, place = write.group.submit(write, self._lead_soon)
        outcome = (await asyncio.wrap_future(done))[place]
        return await self.run(write.finish, outcome, writes=True) if outcome.unlinked else write.finish(outcome)

    def _lead_soon(self, commit: Callable[[], None]) -> None:
        """Once the loop has read all that has arrived: then the commit is larger, and has the GIL to itself."""
        asyncio.get_running_loop().call_soon(lambda: self._leaders.submit(commit))

    def close(self) -> None:
        """Wait for the work that has begun."""
        self._writers.shutdown()
        self._leaders.shutdown()
        self._readers.shutdown()

    def adjust(self, size_bytes: int, is_small: bool = False) -> None:
        with self._lock:
            if size_bytes > 0 and self._held_bytes + size_bytes > self._capacity_bytes + is_small * _RESERVE_BYTES:
                self.turned_away += 1
                raise Unavailable("the server is busy; try again shortly")
            self._held_bytes += size_bytes

    def note_failure(self, size_bytes: int) -> None:
        """An error's traceback keeps the request in a cycle, and the collector counts objects, not bytes."""
        self._failed_bytes += size_bytes
        if self._failed_bytes > MAX_REQUEST_BYTES // 2:
            self._failed_bytes = 0
            asyncio.get_running_loop().call_later(0.01, gc.collect)


class Admission:
    """One request's share of the capacity, given back when its `with` block ends."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._size_bytes, self._asked_bytes = gate, 0, 0

    def __enter__(self) -> "Admission":
        self.grow(_BYTES_A_REQUEST)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._gate.adjust(-_cost(self._size_bytes))
        if failure:
            self._gate.note_failure(self._asked_bytes)

    def grow(self, size_bytes: int) -> None:
        self._asked_bytes = self._size_bytes + size_bytes
        self._gate.adjust(_cost(self._asked_bytes) - _cost(self._size_bytes), self._asked_bytes <= _SMALL_BYTES)
        self._size_bytes += size_bytes
