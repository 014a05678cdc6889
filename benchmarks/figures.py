"""What a subject measured, with one figure for each round."""

import statistics
import sys
from typing import NamedTuple


class Figure(NamedTuple):
    value: float
    unit: str  # /s, ms, s, MB, GB, or one of the two below
    p95: float | None = None


OF_PLAIN, AS_LONG = "of plain", "times as long"


class Figures(dict[str, list[Figure]]):
    """By work."""

    def __init__(self, subject: str) -> None:
        self.subject = subject

    def note(self, work: str, figure: Figure) -> None:
        self.setdefault(work, []).append(figure)
        print(f"{self.subject}: {work}: {figure.value:,.2f} {figure.unit}", file=sys.stderr)

    def note_latency(self, work: str, seconds: list[float]) -> None:
        ordered = sorted(1000 * one for one in seconds)
        self.note(work, Figure(statistics.median(ordered), "ms", ordered[int(0.95 * len(ordered))]))

    def latest(self, work: str) -> float:
        return self[work][-1].value
