"""The figures as Markdown tables, with ratios to the best peer and the marks that they reach."""

from collections.abc import Mapping
from typing import Any

from benchmarks import side_by_side as work
from benchmarks.queries import COMMON_READS
from benchmarks.side_by_side import Figure

OURS = "otel-feedback"
Figures = Mapping[str, Mapping[str, Figure]]  # by subject, then by work

_RATIOS = {
    work.FEEDBACK: (5, 10),
    work.REHYDRATED: (50, 100),
    work.SPANS: (10, 20),
    work.CREATE: (5, 10),
    **dict.fromkeys(COMMON_READS, (2, 5)),
    work.ONE_TRACE: (20, 40),
}
_CEILINGS = {work.MEMORY: (500, 300), work.PEAK_MEMORY: (), work.START: (2, 1)}
_MARKS = _RATIOS | _CEILINGS


def rows(figures: Figures) -> list[dict[str, Any]]:
    """The side-by-side table as data. Without a peer there is no ratio, and nothing is reached or missed by it."""
    return [_row(name, figures) for name in _MARKS if name in figures[OURS]]


def tables(figures: Figures) -> str:
    lines = [["Work", *figures, "Ratio", "Must", "Goal"]]
    for row in rows(figures):
        name, unit = row["work"], figures[OURS][row["work"]].unit
        marks = [
            (f"{mark['mark']}×" if name in _RATIOS else f"under {mark['mark']} {unit}")
            + {True: " met", False: " MISSED", None: ""}[mark["met"]]
            for mark in row["marks"]
        ]
        ratio = f"{row['ratio']:,.1f}×" if row["ratio"] else ""
        lines.append([name, *(_shown(own.get(name)) for own in figures.values()), ratio, *(marks or ["", ""])])
    wide = [[name, _shown(f), _shown(f.p95 and Figure(f.p95, f.unit))] for name, f in figures[OURS].items()]
    wide = [line for line in wide if line[0] not in _MARKS]
    return "\n\n".join(map(_markdown, [lines, [["Work", OURS, "95th percentile"], *wide]] if wide else [lines]))


def _row(name: str, figures: Figures) -> dict[str, Any]:
    ours = figures[OURS][name]
    peers = [own[name].value for subject, own in figures.items() if subject != OURS and name in own]
    ratio = min((ours.value / peer if ours.unit == "/s" else peer / ours.value for peer in peers), default=None)
    marks = [
        {"name": kind, "mark": mark, "met": ratio and ratio >= mark if name in _RATIOS else ours.value < mark}
        for kind, mark in zip(("must", "goal"), _MARKS[name], strict=False)
    ]
    return {"work": name, "ratio": ratio, "marks": marks}


def _shown(figure: Figure | None) -> str:
    if not figure:
        return ""
    number = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    return f"{number}/s" if figure.unit == "/s" else f"{number} {figure.unit}"


def _markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)
