"""Against a stand-in, and the requests of Langfuse's own SDK."""

import json
import os
import subprocess
import time

import pytest

from otel_feedback.exporters.engine import requests
from otel_feedback.model.requests import WriteRequest
from otel_feedback.service.write import api_writes
from tests.exporters.conftest import COMMENT, REPLACE, TENANT
from tests.exporters.standins import Langfuse
from tests.support.tools import python_project
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE, agent_run, rating

NAME = "langfuse"
DAY_S = 86_400
THEIR_CALLS = """
import json, sys
from datetime import datetime
from langfuse import Langfuse

host, scores = sys.argv[1], json.loads(sys.argv[2])
client = Langfuse(public_key="pk-lf-1", secret_key="sk-lf-s3cret", base_url=host)
for s in scores:
    client.create_score(
        score_id=s["id"], name=s["name"], value=s["value"], data_type=s["dataType"], comment=s.get("comment"),
        trace_id=s.get("traceId"), observation_id=s.get("observationId"), session_id=s.get("sessionId"),
        metadata=s["metadata"], timestamp=datetime.fromisoformat(s["timestamp"]),
    )
client.flush()
client.api.scores.delete(scores[0]["id"])
client.shutdown()
"""


def create(rig, **fields):
    api_writes.create(rig.core, TENANT, WriteRequest(feedback={"feedbackType": "rating", "value": 1} | fields))


def vote(rig, value, attributes=None, **fields):
    rig.send(rating("vote", value, REPLACE | (attributes or {}), **{"trace_id": TRACE} | fields))
    rig.run()


@pytest.fixture(params=["scores", "ingestion"])
def started(rig, langfuse, request):
    rig.start(NAME, langfuse.config(wait_for_trace_s=0, api=request.param))
    return rig


@pytest.mark.slow
def test_requests_match_those_of_the_real_sdk(rig, langfuse):
    rig.start(NAME, langfuse.config(wait_for_trace_s=0))
    at = {"timestamp": "2026-03-01T10:00:00.123Z"}
    create(rig, feedbackId="a", value=-1, traceId=TRACE, spanId=LLM_SPAN, comment="Größe", feedbackUserId="ann", **at)
    create(rig, feedbackType="reason", value="rude", sessionId="s-1", **at)
    create(rig, feedbackType="comment", value="Too long", traceId=TRACE, **at)
    create(rig, feedbackType="correction", value="Paris", traceId=TRACE, **at)
    rig.run()
    rig.delete("a")
    rig.run()
    with Langfuse() as theirs:
        command = [python_project("langfuse", "langfuse==5.4.*"), "-c", THEIR_CALLS, theirs.endpoint]
        env = {name: value for name, value in os.environ.items() if not name.startswith(("LANGFUSE_", "OTEL_"))}
        subprocess.run([*command, langfuse.requests[0].body], check=True, env=env, timeout=120)

    def outline(standin):
        return [(r.method, r.path, r.headers["authorization"]) for r in standin.requests]

    def scores(standin):
        sent = json.loads(standin.requests[0].body)
        return [{k: v for k, v in s.items() if v is not None} | {"timestamp": s["timestamp"][:23]} for s in sent]

    assert outline(langfuse) == outline(theirs) and scores(langfuse) == scores(theirs)
    assert [score["dataType"] for score in scores(theirs)] == ["NUMERIC", "CATEGORICAL", "TEXT", "CORRECTION"]


def test_a_vote_changed_on_another_day_replaces_its_score_and_clears_its_comment(started, langfuse):
    vote(started, 1, {COMMENT: "wrong", "feedback.metadata": {"a": 1}}, time_ns=time.time_ns() - 3 * DAY_S * 10**9)
    vote(started, 5)
    [score] = langfuse.scores
    assert (score["value"], score["comment"], score["metadata"]["feedback_metadata"]) == (5, "", "")
    assert not langfuse.deleting


def test_a_new_name_or_target_and_a_vote_after_a_retraction_leave_one_score(started, langfuse):
    vote(started, 1, span_id=LLM_SPAN)
    vote(started, 2, trace_id="c3" * 16)
    vote(started, 3, {"gen_ai.evaluation.name": "stars"})
    assert [(s["name"], s["value"], s["traceId"]) for s in langfuse.scores] == [("stars", 3, TRACE)]
    started.delete("vote")
    started.run()
    assert langfuse.scores == []
    vote(started, 4, {"gen_ai.evaluation.name": "stars"})
    requests.backfill(started.core, TENANT, NAME, requests.BackfillRequest(resend=True))
    started.run()
    assert ([score["value"] for score in langfuse.scores], len(langfuse.deleting)) == ([4], 3)


def test_a_deletion_without_a_clear_answer_is_finished_beside_the_next_vote(started, langfuse):
    vote(started, 1)
    started.delete("vote")
    langfuse.script.append((504, {}, b""))
    started.run()
    vote(started, 2)
    started.run(after_s=2)
    assert ([score["value"] for score in langfuse.scores], len(langfuse.rows)) == ([2], 2)


def test_scores_do_not_wait_for_the_quota_of_deletions(started, langfuse):
    started.send(*(rating(f"f{n}", trace_id=TRACE) for n in range(20)))
    started.run()
    langfuse.trouble = lambda request: request.method == "DELETE" and (429, {"retry-after": "3000"}, b"")
    started.delete(*(f"f{n}" for n in range(20)))
    started.run()
    vote(started, 1)
    started.run(after_s=2000)
    status = started.status()
    assert (len(langfuse.scores), len(langfuse.requests), status.backlog, status.parked) == (21, 3, 20, 0)
    assert status.state == "retrying" and "quota" in status.last_error
    langfuse.trouble = lambda _: None
    started.run(after_s=1001)
    assert (len(langfuse.scores), started.status().state) == (1, "ok")


def test_each_record_finds_its_target_or_stays(started, langfuse):
    dashed = "0af76519-16cd-43dd-8448-eb211c80319c"
    create(started, feedbackId="nowhere")
    create(started, feedbackId="unlinked", messageId="m-1", sessionId="s-1")
    create(started, feedbackId="thread", threadId="t-1")
    create(started, feedbackId="theirs", traceId=dashed, sessionId="s-1")
    create(started, feedbackId="long", traceId=TRACE, feedbackType="comment", value="😀" * 300)
    started.run()
    thread, theirs, long = langfuse.scores
    assert (thread["sessionId"], theirs["traceId"], long["comment"]) == ("t-1", dashed, "😀" * 300)
    assert (started.status().waiting, started.status().parked) == (1, 0)


def test_a_rejected_score_is_parked(started, langfuse):
    create(started, feedbackId="bad", feedbackType="invalid", traceId=TRACE)
    create(started, traceId=TRACE)
    started.run()
    started.run(after_s=600)
    assert len(langfuse.requests) == 1
    requests.replay(started.core, TENANT, NAME, requests.ReplayRequest())
    started.run()
    assert (list(started.parked()), len(langfuse.scores)) == (["bad"], 1)


def test_a_server_that_takes_no_array_pauses_with_the_fix(rig, langfuse):
    langfuse.takes_arrays = False
    rig.start(NAME, langfuse.config(wait_for_trace_s=0))
    vote(rig, 1)
    assert rig.status().state == "paused" and "api: ingestion" in rig.status().last_error


def test_rated_traces_go_first(rig, langfuse):
    rig.start(NAME, langfuse.config(rated_traces=True))
    rig.send_spans(*agent_run())
    vote(rig, 1)
    assert [request.path for request in langfuse.requests] == ["/api/public/otel/v1/traces", "/api/public/scores"]
    assert langfuse.span_ids == [ROOT_SPAN, LLM_SPAN]
