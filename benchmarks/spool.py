"""Requests made ahead of time and kept on disk, so that making them is neither timed nor held in memory."""

import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class Spool:
    def __init__(self, folder: Path, requests: Iterable[bytes]) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  (it goes with the spool)
        self._sizes = [self._file.write(request) for request in requests]
        self._file.flush()
        os.fsync(self._file.fileno())  # or writing it out would compete with the subject's own syncs

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return map(self._file.read, self._sizes)

    def send(self, senders: list[Callable[[bytes], object]]) -> None:
        """Each sender, on a thread of its own, takes the next request when its last one is answered."""
        requests, lock = iter(self), threading.Lock()

        def take() -> bytes:
            with lock:
                return next(requests, b"")

        def work(send: Callable[[bytes], object]) -> None:
            while request := take():
                send(request)

        with ThreadPoolExecutor(len(senders)) as pool:
            list(pool.map(work, senders))


class Spools:
    """Those that several subjects send, each made once."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._made = folder, dict[Hashable, Spool]()

    def get(self, key: Hashable, requests: Iterable[bytes]) -> Spool:
        """`requests` should be lazy: it is read only the first time."""
        if key not in self._made:
            self._made[key] = Spool(self._folder, requests)
        return self._made[key]
