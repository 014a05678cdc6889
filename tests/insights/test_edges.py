"""Insights through the clients, the command line and /metrics."""

import shlex
from datetime import timedelta
from random import Random

import pytest
from prometheus_client.parser import text_string_to_metric_families

from otel_feedback import FeedbackClient
from tests.insights.support import post
from tests.insights.traffic import cast
from tests.support.cli import Cli
from tests.support.tools import ROOT
from tests.support.waiting import eventually


@pytest.fixture
def rated(api):
    """A model whose name needs quoting is worse, and the judge does not notice."""
    votes = [{"model": ["a", "b", "c d"][n % 3], "traceId": f"trace-{n}"} for n in range(300)]
    judged = {"feedbackType": "score", "feedbackSource": "evaluator", "value": 0.9}
    post(api, cast(Random(0), votes, [{"model": "c d"}], raised=0.6) + [vote | judged for vote in votes])
    return api


@pytest.mark.slow
def test_the_commands_print_findings_and_options_that_list_their_records(rated):
    cli = Cli(rated)

    def listed(shown, *more):
        options = shlex.split(next(line for line in shown.splitlines() if "--where" in line))
        return len(cli.json("list", "--limit", 1000, *options, *more))

    shown = cli("why").stdout
    assert "Answers from c d: " in shown and listed(shown, "--type", "thumbs") == 100
    assert "Nothing stands out" in cli("why", "thumbs", "--where", "model=a").stdout
    assert "b is worse than a" in cli("compare", "-a", "model=a", "-b", "model=c d").stdout
    shown = cli("agreement", "thumbs", "score:evaluator").stdout
    assert "of 300 answers" in shown and listed(shown) == 2 * rated.total(negative="true")


def test_the_client_takes_a_findings_filters_as_they_come(rated):
    with FeedbackClient(rated.url, rated.key) as client:
        [driver] = client.drivers("thumbs").drivers
        assert client.page(feedback_type="thumbs", **driver.filters).pagination.total == driver.count
        assert client.drivers("thumbs", compare="previous_period", since=timedelta(days=30)).previous_count == 0
        assert client.compare("thumbs", driver.filters, {"model": "a"}).verdict == "better"
        found = client.agreement("thumbs", {"feedback_type": "score", "feedback_source": "evaluator"}, model="a")
        assert len(list(client.iterate(model="a", **found.disagreements.filters))) == found.disagreements.records > 0


@pytest.mark.slow
def test_the_command_counts_answers_and_deals_unrated_ones(api):
    api.send("traces", (ROOT / "tests/data/traces/pydantic-ai.pb").read_bytes())
    cli = Cli(api)
    [[group]] = [own["groups"] for own in eventually(lambda: [o for o in cli.json("answers") if not o["pending"]])]
    assert cli("answers", "--by", "day").stdout.split()[-3:] == [str(group["answers"]), "0", "0.0%"]
    assert len(cli("answers", "--sample", 1).stdout.splitlines()) == 2


def test_metrics_count_recent_votes_in_a_bounded_number_of_series(api):
    vote = {"feedbackType": "thumbs", "feedbackSource": "user", "entityName": "agent"}
    post(api, [vote | {"value": value, "model": "main"} for value in (1, 1, -1, "text")])
    post(api, [vote | {"value": -1, "model": "main", "timestamp": "2026-01-01T00:00:00Z"}])
    post(api, [vote | {"value": -1, "model": f"model-{n}"} for n in range(300)])
    families = {
        own.name: own.samples for own in text_string_to_metric_families(api.http.get(f"{api.url}/metrics").text)
    }
    votes, negatives = (
        {sample.labels["model"]: sample.value for sample in families[f"otel_feedback_recent_{name}"]}
        for name in ("votes", "negative_votes")
    )
    assert (votes["main"], negatives["main"], len(votes), sum(votes.values())) == (3, 1, 201, 303)
