import json

import pytest

from tests.support import wire
from tests.support.wire import LLM_SPAN, ROOT_SPAN, SAMPLES, TRACE

EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
FIELDS = {
    "entityName": "agent_name",
    "entityId": "agent_id",
    "userId": "user_id",
    "sessionId": "session_id",
    "threadId": "thread_id",
    "environment": "environment",
    "serviceName": "service_name",
    "model": "model",
}


@pytest.mark.parametrize("spans_first", [True, False])
@pytest.mark.parametrize("name", ["pydantic-ai.pb", "openinference.pb", "openllmetry.pb", "mastra.pb"])
def test_feedback_gets_its_traces_context_in_either_order(api, name, spans_first):
    truth = EXPECTED[name]
    feedback = wire.rating("f", trace_id=truth["trace_id"], span_id=truth["llm_span_id"])
    requests = [
        ("traces", (SAMPLES / name).read_bytes()),
        ("logs", wire.logs(feedback, resource={"service.name": "relay"})),
    ]
    for request in requests if spans_first else reversed(requests):
        api.send(*request)
    [record] = api.list(linkStatus="linked")
    assert {field: record[field] for field in FIELDS} == {field: truth[key] for field, key in FIELDS.items()}
    assert (record["tags"] or [], record["feedbackUserId"], record["metadata"]) == (truth["tags"], None, None)


def test_feedback_is_listed_before_its_trace_and_links_after_a_restart(start_server, new_store_url):
    server = start_server(store_url=new_store_url())
    server.api().send("logs", wire.logs(wire.rating("f", trace_id=TRACE, span_id=LLM_SPAN), wire.rating("alone")))
    assert {r["feedbackId"]: r["linkStatus"] for r in server.api().list()} == {"f": "pending", "alone": "none"}
    root, call = wire.agent_run(attributes={"user.id": "ada"})
    for span, user in (call, None), (root, "ada"):
        server.kill()
        api = server.start().api()
        api.send("traces", wire.traces(span))
        assert [(r["linkStatus"], r["userId"]) for r in api.list(model="model-1")] == [("linked", user)]


def test_a_message_id_finds_its_trace_until_a_second_trace_claims_it(api):
    api.create(feedbackId="f", messageId="m-1")
    api.send("traces", wire.traces(*wire.agent_run(message_id="m-1")))
    assert [(r["spanId"], r["entityName"]) for r in api.list(traceId=TRACE)] == [(LLM_SPAN, "helper")]
    api.send("traces", wire.traces(*wire.agent_run("c2" * 16, message_id="m-1")))
    record = api.get("f")
    assert (record["linkStatus"], record["traceId"], record["entityName"]) == ("ambiguous", None, None)
    assert api.list(traceId=TRACE) == []


def test_what_was_sent_outranks_the_trace_which_outranks_the_relay(api):
    api.send("traces", wire.traces(*wire.agent_run(attributes={"user.id": "traced"}), resource={"service.name": "app"}))
    feedback = wire.rating("f", 5, {"user.id": "sent"}, trace_id=TRACE, span_id=ROOT_SPAN)
    api.send("logs", wire.logs(feedback, resource={"service.name": "relay", "deployment.environment.name": "prod"}))
    record = api.get("f")
    assert (record["userId"], record["serviceName"], record["environment"]) == ("sent", "app", "prod")


def test_provided_context_is_stored_as_sent(api):
    api.send("traces", wire.traces(*wire.agent_run()))
    api.send("logs", wire.logs(wire.rating("f", 5, {"feedback.context_mode": "provided"}, trace_id=TRACE)))
    assert [(r["linkStatus"], r["entityName"]) for r in api.list()] == [("linked", None)]


def test_a_deleted_trace_stays_deleted_through_replays_and_late_spans(api):
    root, call = wire.agent_run(message_id="m-1")
    early, late = wire.rating("early", trace_id=TRACE), wire.rating("late", trace_id=TRACE)
    by_message, late_by_message = (wire.rating(key, 5, {"feedback.message.id": "m-1"}) for key in ("m", "late-m"))
    api.send("traces", wire.traces(root))
    api.send("logs", wire.logs(early, by_message))
    api.call("POST", "/traces/delete", {"traceIds": [TRACE.upper()]})
    api.send("traces", wire.traces(root, call))
    api.send("logs", wire.logs(early, late, late_by_message))
    assert api.list() == []
    assert api.http.get(f"/traces/{TRACE}").status_code == 404
    fresh = api.create(traceId=TRACE)
    assert [record["feedbackId"] for record in api.list()] == [fresh]
