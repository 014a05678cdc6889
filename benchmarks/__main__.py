"""Times otel-feedback and its peers on generated workloads, checks their answers, and prints the ratios."""

import argparse
import json
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks import report
from benchmarks.figures import Figure, Figures
from benchmarks.ours import ROOT, Setup
from benchmarks.peers import mastra, phoenix, release
from benchmarks.real import work as real
from benchmarks.side_by_side import Plan, Run
from benchmarks.spool import Spools
from benchmarks.subject import WrongAnswer, memory_mb
from benchmarks.wide import Wide

_GROUPS = {
    "common": [*Run.SECTIONS, "start"],
    "wide": [f"wide.{step}" for step in (*Wide.STEPS, *Wide.LAST_STEPS)],
    "real": [f"real.{step}" for step in real.STEPS],
}
_ONLY_BY_NAME = ["wide.page", f"real.{real.GROWN}"]
_SECTIONS = [*_GROUPS, *(name for names in _GROUPS.values() for name in names), *_ONLY_BY_NAME]
_PEERS = {"release": report.RELEASE, "mastra": report.MASTRA, "phoenix": report.PHOENIX}


def main() -> None:
    options = _parser().parse_args()
    options.spans = options.spans or -(-options.size // 5)
    options.sections = {name for given in options.sections for name in _GROUPS.get(given, [given])}
    options.folder = options.folder.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.folder) as folder:
        benchmark = _Benchmark(options, Path(folder))
        try:
            benchmark.on_small_spans()
            benchmark.on_real_traces()
        except WrongAnswer as error:
            raise SystemExit(f"wrong answer: {error}") from None
    names = "seed", "size", "spans", "traces", "rounds", "repeats", "connections"
    setting = {name: getattr(options, name) for name in names}
    setting |= {"store": {None: "embedded", "chdb": "chDB"}.get(options.store, "ClickHouse")}
    setting |= {
        "cores": len(os.sched_getaffinity(0)),
        "machine": platform.machine(),
        "python": platform.python_version(),
    }
    ours, *peers = benchmark.figures.values()
    print(", ".join(f"{name} {value}" for name, value in setting.items()), report.table(ours, peers), sep="\n\n")
    if options.json:
        spelt = {own.subject: {work: [f._asdict() for f in own[work]] for work in own} for own in (ours, *peers)}
        options.json.write_text(json.dumps({**setting, "figures": spelt, "table": report.rows(ours, peers)}, indent=1))


class _Benchmark:
    """Subjects take turns within each round, so that a busy spell on the machine falls on all of them."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        subjects = [report.OURS, *(name for peer, name in _PEERS.items() if peer in options.peers)]
        self.figures = {name: Figures(name) for name in subjects}
        self._setups = {report.OURS: Setup(folder, Spools(folder), options.store, options.connections)}
        # Installing comes first, so that a missing tool ends the run before it has taken long.
        if "release" in options.peers:
            self._setups[report.RELEASE] = self._setups[report.OURS]._replace(tree=release.unpack(ROOT, options.folder))
        has_common, has_real = options.sections & {*_GROUPS["common"]}, self._real_steps()
        self._node = mastra.install_mastra(options.node) if "mastra" in options.peers and has_common else None
        self._python = phoenix.install(options.folder) if "phoenix" in options.peers and has_real else None

    def on_small_spans(self) -> None:
        """All subjects hold the same data, and stay up from the first round to the last."""
        options = self._options
        if not (sections := {name for name in options.sections if not name.startswith("real.")}):
            return
        plan = Plan(self._folder, options.seed, options.size, options.spans, options.repeats)
        with ExitStack() as stack:
            servers = {name: stack.enter_context(setup.running()) for name, setup in self._setups.items()}
            runs = [Run(server, plan, self.figures[name]) for name, server in servers.items()]
            wides = [Wide(run, server) for run, server in zip(runs, servers.values(), strict=True)]
            for run in runs:
                if sections - {"spans", "rehydrate"}:
                    run.fill_with_feedback()
                if sections & {"spans", "rehydrate"}:
                    run.fill_with_spans()
                run.subject.settle()
            if self._node:
                file = self._folder / "mastra.duckdb"
                shutil.copy(mastra.filled_store(options.folder, self._node, plan.feedback, plan.spans), file)
                os.sync()
                subject = stack.enter_context(mastra.Mastra(file, self._node, options.connections))
                runs.append(Run(subject, plan, self.figures[report.MASTRA]))

            def in_turns(doers: Sequence[Run | Wide], steps: Sequence[str], rounds: int) -> None:
                for step in (step for step in steps for _ in range(rounds)):
                    for run, doer in zip(runs, doers, strict=False):
                        if (f"wide.{step}" if isinstance(doer, Wide) else step) in sections:
                            getattr(doer, step)()
                            run.subject.settle()

            in_turns(wides, ["page"], 1)  # while the latest feedback is that of the fill
            in_turns(runs, Run.SECTIONS, options.rounds)
            in_turns(wides, Wide.STEPS, options.rounds)
            for run in runs:
                run.memory()
            if self._node:
                runs[-1].figures.note(report.PEAK_MEMORY, Figure(memory_mb(subject.process.pid)[1], "MB"))
            in_turns(runs, ["start"], options.rounds)
            in_turns(wides, Wide.LAST_STEPS, 1)
            for name, server in servers.items():
                self.figures[name].note(report.PEAK_MEMORY, Figure(server.peak_mb(), "MB"))

    def on_real_traces(self) -> None:
        options = self._options
        if not (steps := self._real_steps()):
            return
        plan = real.RealPlan(options.seed, options.traces, options.repeats)
        for _ in range(options.rounds):
            for name, setup in self._setups.items():
                real.measure(setup, plan, steps, self.figures[name])
            if self._python:
                found = phoenix.measure(self._python, self._folder, options.seed, options.traces, options.repeats)
                for work, figure in found.items():
                    self.figures[report.PHOENIX].note(work, figure)
            steps.discard(real.GROWN)  # once is long enough

    def _real_steps(self) -> set[str]:
        return {name.partition(".")[2] for name in self._options.sections if name.startswith("real.")}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--size", type=_amount, default="1M", help="feedback records to fill to, such as 5000, 200k or 10M (1M)")
    add("--spans", type=_amount, help="spans of about 1 KB to fill to (a fifth of --size)")
    add("--traces", type=_amount, default="10k", help="traces for the real sections; Phoenix gets at most 200 (10k)")
    add("--store", metavar="chdb|URL", help="chDB, or a ClickHouse on which it makes and drops databases (embedded)")
    add("--peers", type=_some_of([*_PEERS, "none"]), default="mastra", help=f"{', '.join(_PEERS)}, or none (mastra)")
    add(
        "--sections",
        type=_some_of(_SECTIONS),
        default=[*_GROUPS],
        help=f"with commas between: {', '.join(_SECTIONS)} (all but the last two); what they need runs too",
    )
    add("--rounds", type=_amount, default=1, help="times to repeat the work; the median and range are shown (1)")
    add("--repeats", type=_amount, default=30, help="timed queries of each kind in a round (30)")
    add("--connections", type=_amount, default=1, help="batches in flight at once (1)")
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
