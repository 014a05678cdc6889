"""What the side-by-side run asks of each product. Methods that do timed work return its seconds."""

import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.workload import Record, Span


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
    def add_feedback(self, batches: Iterable[list[Record]]) -> float: ...

    @abstractmethod
    def add_spans(self, batches: Iterable[list[Span]]) -> float: ...

    def add_rehydrated(self, batches: Iterable[list[Record]]) -> float:
        return self.add_feedback(batches)

    @abstractmethod
    def create(self, records: Sequence[Record]) -> list[float]:
        """One after another, each on disk before the next."""

    @abstractmethod
    def ask(self, queries: Sequence[Query]) -> list[tuple[float, Any]]:
        """The seconds and the answer of each."""

    def stop(self) -> None:
        with self.process:
            self.process.terminate()


def memory_mb(pid: int) -> tuple[float, float]:
    """Resident memory, now and at its peak."""
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return int(status["VmRSS"]) * 1024 / 1e6, int(status["VmHWM"]) * 1024 / 1e6


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswer(f"{what}: expected {wanted!r:.300}, got {found!r:.300}")
