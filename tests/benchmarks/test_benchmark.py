"""The benchmark at a tiny size. Its figures mean nothing here; that it runs and checks its answers does."""

import json
import subprocess
import sys

import pytest

from benchmarks import report
from benchmarks.figures import Figure, Figures
from benchmarks.queries import Queries
from benchmarks.real import work as real
from benchmarks.real.traffic import Traffic
from benchmarks.side_by_side import CREATE, FEEDBACK
from benchmarks.subject import WrongAnswer
from benchmarks.truth import Truth
from benchmarks.workload import FeedbackStream, Workload
from otel_feedback.otlp.stored_span import load_spans
from tests.support.tools import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--sections common,wide --size 1200", {FEEDBACK, "Text search", "Deletions", "Exporter catch-up"}),
        ("--sections real,real.grown --traces 50", {real.STORED, real.REDACTED, real.VOTES, real.ERASING_GROWN}),
        ("--sections real.erase,real.exports --traces 50 --store chdb", {real.VOTES, real.ERASING}),
    ],
)
def test_every_section_runs(tmp_path, options, expected):
    options = [*options.split(), "--repeats", "1", "--peers", "none", "--folder", tmp_path, "--json", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "out").read_text())["figures"]["otel-feedback"]
    assert expected < figures.keys()
    assert all(figure["value"] > 0 and work in done.stdout for work, [figure] in figures.items())
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.slow
def test_real_traces_have_the_stated_sizes_and_any_batch_can_be_made_alone():
    traffic = Traffic(Workload(1), 500)
    batches = list(traffic)
    assert Traffic(Workload(1), 500).batch(7) == batches[7]
    spans = load_spans(b"".join(batch.traces for batch in batches))
    answers = [traffic.answer(number) for number in range(traffic.size)]
    assert len(spans) == traffic.span_count() == sum(answer.span_count for answer in answers)
    assert all(10 <= answer.span_count <= 50 for answer in answers)
    assert 30_000 < sum(len(batch.traces + batch.logs) for batch in batches) / traffic.size < 200_000
    assert 40 <= sum(bool(answer.address) for answer in answers) <= 60
    user = answers[0].user
    assert traffic.numbers_by(user) == [number for number, answer in enumerate(answers) if answer.user == user]
    with pytest.raises(WrongAnswer):
        real.check_vote({"linkStatus": "linked", "model": answers[0].model, "userId": user}, answers[0])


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


def test_ratios_are_taken_within_each_round_and_marks_against_their_own_peer():
    ours, release, mastra = map(Figures, (report.OURS, report.RELEASE, report.MASTRA))
    for own, rates in (ours, (700, 300, 900)), (release, (700, 600, 900)), (mastra, (100, 50, 100)):
        own[FEEDBACK] = [Figure(rate, "/s") for rate in rates]
    ours[CREATE], release[CREATE], ours[real.PEAK_MEMORY] = [Figure(1, "ms")], [Figure(9, "ms")], [Figure(400, "MB")]
    assert [(row["ratios"], row["met"]) for row in report.rows(ours, [release, mastra])] == [
        ({report.RELEASE: [1, 0.5, 1], report.MASTRA: [7, 6, 9]}, {"must": True, "goal": False}),
        ({report.RELEASE: [9]}, {}),
        ({}, {"must": True, "goal": False}),
    ]
    assert "7× (6 to 9)" in report.table(ours, [release, mastra])
