"""The manual's page on the API."""

import pytest

from tests.api.calls import ask, fill
from tests.support.docs import code_blocks, run_example


def test_the_first_example_runs(server):
    [example] = code_blocks("docs/api.md", "sh")
    printed = run_example(example, "sh", server)
    assert '"comment":"Too slow"' in printed
    assert '"dimensions":{"tags":"billing"}' in printed


def test_a_declared_scale_is_the_one_that_intervals_use(start_server):
    api = start_server(config={"types": {"rating": {"min": 0, "max": 10}}}).api()
    fill(api, {"value": 5})
    interval = ask(api, "aggregate", aggregation="avg")["confidenceInterval"]
    assert interval["low"] == pytest.approx(10 - interval["high"])
    assert interval["low"] < 1
