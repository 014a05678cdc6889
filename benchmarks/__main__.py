"""Times otel-feedback and its peers on one generated workload, checks their answers, and prints the ratios."""

import argparse
import json
import os
import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import report
from benchmarks.ours import Ours
from benchmarks.peers import phoenix
from benchmarks.peers.mastra import Mastra, install_mastra
from benchmarks.side_by_side import SECTIONS, Plan, Run
from benchmarks.subject import Subject, WrongAnswer
from benchmarks.wide import Wide

_WIDE_STEPS = [f"wide.{step}" for step in Wide.STEPS]


def main() -> None:
    options = _parser().parse_args()
    options.spans = options.spans or options.size
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.folder) as folder:
        try:
            figures = _measure(options, Path(folder).resolve())
        except WrongAnswer as error:
            raise SystemExit(f"wrong answer: {error}") from None
    setting = {name: getattr(options, name) for name in ("seed", "size", "spans", "repeats", "connections")}
    setting |= {"store": "ClickHouse" if options.store else "embedded", "cores": len(os.sched_getaffinity(0))}
    setting |= {"machine": platform.machine(), "python": platform.python_version()}
    print(", ".join(f"{name} {value}" for name, value in setting.items()), report.tables(figures), sep="\n\n")
    if options.json:
        spelt = {subject: {work: f._asdict() for work, f in own.items()} for subject, own in figures.items()}
        options.json.write_text(json.dumps({**setting, "figures": spelt, "table": report.rows(figures)}, indent=1))


def _measure(options: argparse.Namespace, folder: Path) -> report.Figures:
    # Installing comes first, so that a missing tool ends the run before it has taken long.
    node = install_mastra(options.node) if "mastra" in options.peers else None
    python = phoenix.install(options.folder) if "phoenix" in options.peers else None
    plan = Plan(folder, options.seed, options.size, options.spans, options.repeats)
    steps = [step for step in Wide.STEPS if {"wide", f"wide.{step}"} & {*options.sections}]
    ours = Ours(folder, options.store, options.connections)
    with _running(report.OURS, ours, plan) as run:
        run.side_by_side([*options.sections, *(["wide"] if steps else [])])
        wide = Wide(run, ours)
        for step in steps:
            getattr(wide, step)()
    figures = {run.name: run.figures}
    if node:
        with _running("Mastra", Mastra(folder, node, options.connections), plan) as run:
            run.side_by_side(options.sections)
        figures[run.name] = run.figures
    if python:
        figures["Phoenix"] = phoenix.measure(python, folder, options.seed, options.spans, options.repeats)
    return figures


@contextmanager
def _running(name: str, subject: Subject, plan: Plan) -> Iterator[Run]:
    subject.start()
    try:
        yield Run(name, subject, plan)
    finally:
        subject.stop()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--size", type=_amount, default="1M", help="feedback records to fill to, such as 5000, 200k or 10M (1M)")
    add("--spans", type=_amount, help="spans to store (as many as --size)")
    add("--store", metavar="URL", help="a ClickHouse URL, in place of the embedded store")
    add(
        "--peers",
        type=_some_of(["mastra", "phoenix", "none"]),
        default="mastra",
        help="mastra, phoenix, or none (mastra)",
    )
    add(
        "--sections",
        type=_some_of([*SECTIONS, "wide", *_WIDE_STEPS]),
        default=[*SECTIONS, "wide"],
        help=f"with commas between: {', '.join([*SECTIONS, 'wide', *_WIDE_STEPS])} (all); what they need runs too",
    )
    add("--repeats", type=_amount, default=30, help="timed queries of each kind; the median is shown (30)")
    add("--connections", type=_amount, default=4, help="batches in flight at once (4)")
    add("--node", metavar="PATH", help="Node 22 or later, for Mastra (the one on PATH, else npm's `node` package)")
    add("--folder", type=Path, default="build", help="on the disk to measure: for data and prepared requests (build)")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser


def _amount(text: str) -> int:
    amount = int(float(text.lower().replace("k", "e3").replace("m", "e6")))
    if amount < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return amount


def _some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def read(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{unknown.pop()} is not one of {', '.join(known)}")
        return text.split(",")

    return read


if __name__ == "__main__":
    main()
