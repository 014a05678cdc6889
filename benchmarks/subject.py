"""What the side-by-side run asks of each product. Methods that do timed work return its seconds."""

import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchmarks.workload import FeedbackStream, Record, SpanStream


class Query(NamedTuple):
    route: str  # list, trace, or one of the four analytics
    body: dict[str, Any]


class WrongAnswer(Exception):
    """A figure means nothing if the answer behind it is wrong, so this ends the run."""


class Subject(ABC):
    process: subprocess.Popen[str]
    most_rehydrated: int | None = None

    @abstractmethod
    def start(self) -> None:
        """Returns once it is ready. Data from before a `stop` is still there."""

    @abstractmethod
    def add_feedback(self, stream: FeedbackStream) -> float: ...

    @abstractmethod
    def add_spans(self, stream: SpanStream) -> float: ...

    @abstractmethod
    def add_rehydrated(self, batches: Iterable[list[Record]]) -> float: ...

    @abstractmethod
    def create(self, records: Sequence[Record]) -> list[float]:
        """One after another, each on disk before the next."""

    @abstractmethod
    def ask(self, queries: Sequence[Query]) -> list[tuple[float, Any]]:
        """The seconds and the answer of each."""

    def settle(self) -> None:  # noqa: B027  (most have none)
        """Returns once its background work is done, which would otherwise slow whatever is timed next."""

    def stop(self) -> None:
        with self.process:
            self.process.terminate()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def memory_mb(pid: int) -> tuple[float, float]:
    """Resident memory, now and at its peak, with that of its child processes."""
    sizes = []
    for own in _family(pid):
        with suppress(FileNotFoundError, ProcessLookupError, KeyError):  # it has just ended
            status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{own}/status").read_text()))
            sizes.append((int(status["VmRSS"]), int(status["VmHWM"])))
    now, peak = (sum(column) * 1024 / 1e6 for column in zip(*sizes, strict=True))
    return now, peak


def _family(pid: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for parent in family:
        family += [own for own in parents if parents[own] == parent]
    return family


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswer(f"{what}: expected {wanted!r:.300}, got {found!r:.300}")
