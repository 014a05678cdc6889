"""The figures as a Markdown table: medians and ranges over the rounds, ratios to each peer, and the marks."""

from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from benchmarks import side_by_side as work
from benchmarks.figures import OF_PLAIN, Figure, Figures
from benchmarks.real import work as real
from benchmarks.wide import SINGLE_VOTES

OURS, RELEASE, MASTRA, PHOENIX = "otel-feedback", "Release", "Mastra", "Phoenix"
PEAK_MEMORY = "Memory at its peak, with 1 KB spans and their feedback"
_MORE_IS_BETTER = ("/s", OF_PLAIN)


class Marks(NamedTuple):
    must: float
    goal: float | None = None
    peer: str | None = None  # they are ratios to this one, or else figures


_MARKS = {
    real.STORED: Marks(0.75, 1, RELEASE),
    real.REDACTED: Marks(0.33, 0.5),
    real.REDACTED_ACKNOWLEDGED: Marks(0.33, 0.5),
    real.VOTES: Marks(1, 2, RELEASE),
    real.ERASING: Marks(10, 100, RELEASE),
    real.ERASING_GROWTH: Marks(1.5),
    **dict.fromkeys(("Mean", "Breakdown", "Hourly series"), Marks(3, 5, MASTRA)),
    "Percentiles": Marks(4, None, MASTRA),
    "A page with its total": Marks(5, None, MASTRA),
    "Breakdown by user": Marks(250, 100),
    work.FEEDBACK: Marks(5, 10, MASTRA),
    work.CREATE: Marks(8, None, MASTRA),
    work.SPANS: Marks(20, None, MASTRA),
    work.REHYDRATED: Marks(100, None, MASTRA),
    work.ONE_TRACE: Marks(40, None, MASTRA),
    work.START: Marks(2, 1),
    SINGLE_VOTES: Marks(3000, 5000),
    **dict.fromkeys((PEAK_MEMORY, real.PEAK_MEMORY), Marks(500, 300)),
}


def rows(ours: Figures, peers: Sequence[Figures]) -> list[dict[str, Any]]:
    """A ratio over 1 is in our favour. A mark against a peer that did not run is neither met nor missed."""
    found = []
    for name, own in ours.items():
        ratios = {peer.subject: [*map(_ratio, own, peer[name])] for peer in peers if name in peer}
        marks, met = _MARKS.get(name), {}
        for kind in ("must", "goal") if marks else ():
            if (mark := getattr(marks, kind)) and not marks.peer:
                met[kind] = median(_ratio(figure, Figure(mark, figure.unit)) for figure in own) >= 1
            elif mark and marks.peer in ratios:
                met[kind] = median(ratios[marks.peer]) >= mark
        found.append({"work": name, "ratios": ratios, "met": met})
    return found


def table(ours: Figures, peers: Sequence[Figures]) -> str:
    names = [peer.subject for peer in peers]
    lines = [["Work", OURS, "95th percentile", *names, *(f"To {name}" for name in names), "Must", "Goal"]]
    for row in rows(ours, peers):
        name, unit = row["work"], ours[row["work"]][0].unit
        mine, *theirs = (_shown([figure.value for figure in own.get(name, ())], unit) for own in (ours, *peers))
        p95 = _shown([figure.p95 for figure in ours[name] if figure.p95], unit)
        ratios = (_shown(row["ratios"].get(peer, ()), "×") for peer in names)
        marks = (_mark(name, kind, unit, row["met"].get(kind)) for kind in ("must", "goal"))
        lines.append([name, mine, p95, *theirs, *ratios, *marks])
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    head, *body = zip(*columns, strict=True)
    ruled = [head, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)


def _ratio(ours: Figure, other: Figure) -> float:
    return ours.value / other.value if ours.unit in _MORE_IS_BETTER else other.value / ours.value


def _mark(name: str, kind: str, unit: str, is_met: bool | None) -> str:
    if is_met is None:
        return ""
    marks = _MARKS[name]
    mark = _shown([getattr(marks, kind)], f"× {marks.peer}" if marks.peer else unit)
    return f"{mark} {'met' if is_met else 'MISSED'}"


def _shown(values: Sequence[float], unit: str) -> str:
    if not values:
        return ""
    middle, low, high = (f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in (median(values), min(values), max(values)))
    return middle + (unit if unit[0] in "/×" else f" {unit}") + (f" ({low} to {high})" if low != high else "")
