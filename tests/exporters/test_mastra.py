import json
import os
import subprocess
from pathlib import Path

import pytest

from otel_feedback.exporters.config import read_exporters
from otel_feedback.model.requests import ReviewRequest
from otel_feedback.service.write import api_writes
from tests.exporters.conftest import TENANT
from tests.exporters.standins import Mastra, json_reply
from tests.support.tools import node_project
from tests.support.wire import rating, span

NAME = "mastra_platform"
PROJECT = Path(__file__).parent / "mastra"
TIMES = {"timestamp", "startTime", "endTime", "startedAt", "endedAt", "createdAt"}


def test_requests_match_those_of_mastras_own_exporter_for_the_same_feedback(rig, mastra):
    with Mastra() as theirs:
        command = [node_project(PROJECT), PROJECT / "publish.mjs", theirs.endpoint]
        subprocess.run(command, check=True, env=os.environ | {"MASTRA_TELEMETRY_DISABLED": "1"}, timeout=120)
    [feedback], (call, agent) = theirs.published["feedback"], theirs.published["spans"]

    def as_otel(published, attributes):
        attributes |= {f"mastra.metadata.{key}": value for key, value in published["metadata"].items()}
        attributes |= {
            "mastra.span.type": published["type"],
            "gen_ai.agent.id": "helper",
            "gen_ai.agent.name": "Helper",
        }
        attributes |= {f"mastra.{published['type']}.{side}": published.get(side) for side in ("input", "output")}
        parent = published.get("parentSpanId", "")
        return span(published["id"], attributes, published["traceId"], parent, published["name"])

    rig.start(NAME, mastra.config(rated_traces=True))
    rig.send_spans(as_otel(agent, {}), as_otel(call, {}), resource={"service.name": "shop"})
    sent = {
        "feedback.source": "user",
        "feedback.author.id": "author-1",
        "gen_ai.evaluation.explanation": "Quick",
        "feedback.source_id": "form-2",
        "feedback.metadata": {"plan": "pro"},
    }
    rig.send(rating(feedback["feedbackId"], 4, sent, trace_id=call["traceId"], span_id=call["id"]))
    rig.run()

    ours = [*mastra.published["feedback"], *mastra.published["spans"]]
    for mine, real in zip(ours, (feedback, agent, call), strict=True):
        assert mine.keys() == real.keys()
        for key in mine.keys() - TIMES - {"attributes"}:
            assert mine[key] == real[key], key
    real_requests = {request.path: request for request in theirs.requests}
    for request in mastra.requests:
        for header in "authorization", "content-type", "content-encoding", "x-mastra-observability-capabilities":
            assert request.headers.get(header) == real_requests[request.path].headers.get(header)


def test_changes_go_under_the_same_id_and_reviews_and_deletions_send_nothing(rig, mastra):
    rig.start(NAME, mastra.config())
    for value in 1, 2:
        rig.send(rating("a", value, {"feedback.action": "replace"}))
        rig.run()
    api_writes.review(rig.core, TENANT, "a", ReviewRequest("reviewed"))
    rig.run()
    rig.delete("a")
    rig.run()
    assert [(item["feedbackId"], item["value"]) for item in mastra.published["feedback"]] == [("a", 1), ("a", 2)]
    assert rig.notes() == []


@pytest.mark.parametrize(("status", "headers"), [(402, {}), (200, {"x-mastra-observability": "disabled"})])
def test_the_quota_pause_probes_when_told_and_loses_nothing(rig, mastra, status, headers):
    rig.start(NAME, mastra.config())
    mastra.script += [json_reply({}, status, headers | {"x-mastra-observability-retry-after": "90"})] * 2
    rig.send(rating("a"))
    for after_s in 0, 80, 11:
        rig.run(after_s=after_s)
        assert rig.status().state == "paused"
    rig.run(after_s=91)
    assert [json.loads(request.body) for request in mastra.requests[1:3]] == [{"spans": []}] * 2
    assert (len(mastra.requests), len(mastra.published["feedback"])) == (4, 1)


@pytest.mark.parametrize(
    ("project", "path", "expected"),
    [(None, "/", "/ai/feedback/publish"), ("p", "/custom/spans/publish", "/custom/feedback/publish")],
)
def test_the_endpoint_is_an_origin_or_a_full_spans_url(rig, mastra, project, path, expected):
    rig.start(NAME, mastra.config(project_id=project, endpoint=mastra.endpoint + path))
    rig.send(rating("a"))
    rig.run()
    assert [request.path for request in mastra.requests] == [expected]


def test_each_region_has_its_address():
    section = {NAME: {"access_token": "t"}, f"{NAME}/eu": {"access_token": "t", "region": "eu"}}
    addresses = [config.destination().base_url for config in read_exporters(section, [TENANT]).values()]
    assert addresses == ["https://observability.mastra.ai", "https://observability.eu.mastra.ai"]
