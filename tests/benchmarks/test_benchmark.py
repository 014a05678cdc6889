"""The benchmark at a tiny size. Its figures mean nothing here; that it runs and checks its answers does."""

import json
import subprocess
import sys

import pytest

from benchmarks import report
from benchmarks.queries import Queries
from benchmarks.side_by_side import CREATE, FEEDBACK, MEMORY, Figure
from benchmarks.subject import WrongAnswer
from benchmarks.truth import Truth
from benchmarks.workload import FeedbackStream, Workload
from tests.support.tools import ROOT


def test_every_section_runs(tmp_path):
    options = ["--size", "1200", "--repeats", "1", "--peers", "none", "--folder", tmp_path, "--json", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "out").read_text())["figures"]["otel-feedback"]
    assert {FEEDBACK, "Text search", "Deletions", "Exporter catch-up"} < figures.keys()
    assert all(figure["value"] > 0 and work in done.stdout for work, figure in figures.items())
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_seed_decides_the_workload_and_a_wrong_mean_is_caught(tmp_path):
    stream, again, other = (FeedbackStream(Workload(seed), 500) for seed in (1, 1, 2))
    assert stream.batch(0) == again.batch(0) != other.batch(0)
    query, truth = Queries(stream, "test").mean(), Truth(stream, tmp_path / "truth")
    kind, during = query.body["feedbackType"], query.body["filters"]["timestamp"]
    rated = [r for r in stream.batch(0) if r["feedbackType"] == kind]
    values = [r["value"] for r in rated if during["start"] <= r["timestamp"] <= during["end"]]
    truth.check(query, {"value": sum(values) / len(values)})
    with pytest.raises(WrongAnswer):
        truth.check(query, {"value": (sum(values) + 1) / len(values)})


def test_ratios_are_to_the_best_peer():
    figures = {
        report.OURS: {FEEDBACK: Figure(700, "/s"), CREATE: Figure(1, "ms"), MEMORY: Figure(400, "MB")},
        "slow": {FEEDBACK: Figure(10, "/s"), CREATE: Figure(50, "ms")},
        "quick": {FEEDBACK: Figure(100, "/s"), CREATE: Figure(4, "ms")},
    }
    marked = [(row["ratio"], [mark["met"] for mark in row["marks"]]) for row in report.rows(figures)]
    assert marked == [(7, [True, False]), (4, [False, False]), (None, [True, False])]
