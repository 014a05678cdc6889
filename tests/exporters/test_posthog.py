import json
import sqlite3

import pytest
from posthog import Posthog

from otel_feedback.exporters.engine import requests
from otel_feedback.model.requests import ReviewRequest
from otel_feedback.service.write import api_writes
from tests.exporters.conftest import TENANT
from tests.exporters.standins import json_reply
from tests.support.docs import code_blocks
from tests.support.wire import LLM_SPAN, TRACE, agent_run, log, rating, span

AUTHOR = {"feedback.author.id": "author-1"}
REPLACE = {"feedback.action": "replace"}
USER = {"user.id": "user-7", "session.id": "s-1"}


def identity(event):
    return event["event"], event["uuid"], event["distinct_id"], event["timestamp"]


def test_a_rating_becomes_feedback_and_a_metric_on_its_trace(rig, posthog):
    rig.start("posthog", posthog.config())
    rig.send_spans(*agent_run(attributes=USER))
    metadata = {"plan": "pro", "$set": {"admin": True}, "feedback_type": "clash", "$groups": {"company": "acme"}}
    fields = AUTHOR | {"gen_ai.evaluation.explanation": "Quick", "feedback.source": "user"}
    rig.send(rating("a", 4, fields | {"feedback.metadata": metadata}, trace_id=TRACE, span_id=LLM_SPAN))
    rig.run()
    feedback, metric = posthog.events
    expected = {
        "$ai_trace_id": TRACE,
        "$ai_feedback_text": "Quick",
        "$ai_session_id": "s-1",
        "span_id": LLM_SPAN,
        "feedback_id": "a",
        "feedback_type": "rating",
        "feedback_value": 4,
        "feedback_source": "user",
        "plan": "pro",
        "$groups": {"company": "acme"},
        "entity_name": "helper",
        "model": "model-1",
    }
    assert feedback["properties"].items() >= expected.items() and "$set" not in feedback["properties"]
    assert (feedback["event"], feedback["distinct_id"]) == ("$ai_feedback", "author-1")
    assert metric["properties"].items() >= {"$ai_metric_name": "rating", "$ai_metric_value": 4}.items()
    assert metric["event"] == "$ai_metric" and metric["uuid"] != feedback["uuid"]


def test_requests_have_the_shape_of_those_that_the_posthog_package_sends(rig, posthog):
    rig.start("posthog", posthog.config(wait_for_trace_s=0))
    rig.send(rating("a", 1, REPLACE, trace_id=TRACE))
    rig.run()
    rig.delete("a")
    rig.run()
    client = Posthog("phc_secret_token", host=posthog.endpoint, sync_mode=True)
    for capture, event in zip((client.capture_ai, client.capture), posthog.events[:], strict=True):
        given = {name: event[name] for name in ("distinct_id", "uuid", "timestamp", "properties", "options")}
        assert capture(event["event"], **given) == event["uuid"]
    client.shutdown()
    for ours, theirs in zip(posthog.requests[:2], posthog.requests[2:], strict=True):
        assert ours.path == theirs.path and ours.headers.keys() >= theirs.headers.keys()
        assert all(ours.headers[h] == theirs.headers[h] for h in ("authorization", "content-type", "posthog-attempt"))
        assert json.loads(ours.body).keys() == json.loads(theirs.body).keys()
    for ours, theirs in zip(posthog.events[:2], posthog.events[2:], strict=True):
        assert ours.keys() == theirs.keys() and identity(ours)[:3] == identity(theirs)[:3]
        assert (
            ours["options"] == theirs["options"] == {"disable_skew_correction": True, "process_person_profile": False}
        )
        assert ours["properties"].keys() <= theirs["properties"].keys()


def test_retries_late_context_reviews_and_a_resend_keep_each_events_identity(rig, posthog):
    rig.start("posthog", posthog.config())
    posthog.trouble = lambda request: posthog.take(request) and (504, {}, b"")
    rig.send(rating("a", trace_id=TRACE))
    rig.run(after_s=31)
    posthog.trouble = lambda _: None
    rig.run(after_s=2)
    first, second = (request.headers for request in posthog.requests)
    assert (first["posthog-request-id"], second["posthog-attempt"]) == (second["posthog-request-id"], "2")
    rig.send_spans(*agent_run(attributes=USER))
    rig.run()
    api_writes.review(rig.core, TENANT, "a", ReviewRequest("reviewed"))
    rig.run()
    assert [event["event"] for event in posthog.events[4:]] == ["$ai_feedback"]
    assert posthog.events[4]["properties"]["user_id"] == "user-7"
    requests.backfill(rig.core, TENANT, "posthog", requests.BackfillRequest(resend=True))
    rig.run()
    assert len(posthog.events) == 7 and len({*map(identity, posthog.events)}) == 2


def test_a_version_whose_distinct_id_is_gone_is_parked_rather_than_sent_under_another(rig, posthog):
    rig.start("posthog", posthog.config(wait_for_trace_s=0))
    posthog.script.append((504, {}, b""))
    rig.send(rating("a", 5, AUTHOR))
    rig.run()
    assert b"author-1" not in b"".join(rig.notes())
    restarted = rig.start("posthog", posthog.config(omit=["feedbackUserId"]))
    rig.run(restarted)
    assert posthog.events == [] and "distinct id" in rig.parked()["a"]
    requests.replay(rig.core, TENANT, "posthog", requests.ReplayRequest())
    rig.run(restarted)
    rig.send(rating("a", 5, AUTHOR | {"feedback.version": 1}))
    rig.run(restarted)
    assert [event["event"] for event in posthog.events] == ["$ai_feedback"] * 2


def test_the_documented_query_counts_current_votes_and_no_metric_counts_twice(rig, posthog):
    rig.start("posthog", posthog.config())
    for records in (
        [rating("changed", 1, REPLACE), rating("retracted", 1, REPLACE), rating("again", 1, REPLACE)],
        [rating("changed", -1, REPLACE), log({"feedback.id": "retracted"}, event="feedback.deleted")],
        [log({"feedback.id": "again"}, event="feedback.deleted"), rating("raced", 4, {"feedback.version": 20})],
        [rating("again", -1, REPLACE | {"feedback.version": rig.core.now_ns() + 10**12})],
        [rating("raced", 3, {"feedback.version": 10})],
    ):
        rig.send(*records)
        rig.run()
    assert [event["properties"]["feedback_id"] for event in posthog.named("$ai_metric")] == ["raced"]

    class ArgMax(list):
        def step(self, value, rank):
            self.append((rank, value))

        def finalize(self):
            return max(self)[1]

    db, columns = sqlite3.connect(":memory:"), [f"feedback_{n}" for n in ("id", "type", "value", "action", "rank")]
    db.create_aggregate("argMax", 2, ArgMax)
    db.execute(f"CREATE TABLE events (event, {', '.join(columns)})")
    rows = [(event["event"], *map(event["properties"].get, columns)) for event in posthog.events * 2]
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
    [query] = code_blocks("docs/exporters.md", "sql")
    assert sorted(db.execute(query.replace("properties.", ""))) == [("rating", -1, 2), ("rating", 3, 1)]


def test_feedback_with_only_a_message_id_waits_until_it_is_linked(rig, posthog):
    rig.start("posthog", posthog.config())
    rig.send(rating("a", 1, REPLACE | {"feedback.message.id": "m-1", "feedback.author.id": "x" * 201}))
    rig.run(after_s=86_400)
    assert (posthog.events, rig.status().waiting) == ([], 1)
    rig.send_spans(span(LLM_SPAN, {"feedback.message.id": "m-1"}))
    rig.run()
    [event] = posthog.events
    assert (event["properties"]["$ai_trace_id"], event["distinct_id"], rig.status().waiting) == (TRACE, TRACE, 0)


def test_each_events_own_result_decides_what_becomes_of_it(rig, posthog):
    rig.start("posthog", posthog.config())
    verdicts = {"later": {"result": "retry"}, "never": {"result": "drop", "details": "ai_event_too_big"}}
    posthog.verdict = lambda event: verdicts.get(event["properties"]["feedback_id"], {"result": "warning"})
    rig.send(*(rating(name, 1, REPLACE) for name in ("now", "later", "never")))
    rig.run()
    assert (rig.status().backlog, rig.parked()) == (1, {"never": "drop: ai_event_too_big"})
    verdicts.clear()
    rig.run(after_s=2)
    assert [event["properties"]["feedback_id"] for event in posthog.events] == ["now", "later"]


def test_a_quota_pauses_and_loses_nothing(rig, posthog):
    rig.start("posthog", posthog.config())
    posthog.verdict = lambda _: {"result": "drop", "details": "llm_events_over_quota"}
    rig.send(rating("a"))
    rig.run()
    assert (rig.status().state, rig.status().parked) == ("paused", 0)
    posthog.verdict = lambda _: {"result": "ok"}
    rig.run(after_s=61)
    assert len(posthog.events) == 2


@pytest.mark.parametrize("api", ["v1", "batch"])
@pytest.mark.parametrize("reply", [(200, {"content-type": "text/html"}, b"<p>Sign in"), json_reply({"results": {}})])
def test_a_200_that_confirms_nothing_is_no_delivery(rig, posthog, api, reply):
    rig.start("posthog", posthog.config(api=api))
    posthog.script.append(reply)
    rig.send(rating("a"))
    rig.run()
    assert (rig.status().backlog, rig.status().delivered) == (1, 0)


def test_the_batch_setting_speaks_to_older_servers(rig, posthog):
    rig.start("posthog", posthog.config(api="batch"))
    rig.send(rating("a", 1, REPLACE))
    rig.run()
    [request], [event] = posthog.requests, posthog.events
    assert (request.path, json.loads(request.body)["api_key"]) == ("/batch/", "phc_secret_token")
    assert "options" not in event and rig.status().delivered == 1
    assert event["properties"].items() >= {"$ignore_sent_at": True, "$process_person_profile": False}.items()
