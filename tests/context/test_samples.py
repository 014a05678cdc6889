"""Traces as real libraries exported them."""

import json

import pytest

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.conversation import read_turn
from otel_feedback.context.span_view import describe_spans
from otel_feedback.otlp.spans import split_traces
from tests.context.spans import EXPECTED, SAMPLES, stored

ORGANIZATION_KEYS = {
    "pydantic-ai.pb": "metadata.organization_id",
    "openinference.pb": "metadata.organization_id",
    "openllmetry.pb": "traceloop.association.properties.customer_id",
    "mastra.pb": "mastra.metadata.organizationId",
    "langfuse.pb": "langfuse.trace.metadata.customer",
    "vercel.pb": "ai.settings.context.customer",
    "vercel-legacy.pb": "ai.settings.context.customer",
}
MAPPINGS = {name: {"organizationId": key} for name, key in ORGANIZATION_KEYS.items()} | {
    "openinference-langchain.pb": {"organizationId": "metadata.customer", "userId": "metadata.user_id"},
    "openllmetry-langchain.pb": {
        "organizationId": "traceloop.association.properties.customer",
        "userId": "traceloop.association.properties.user_id",
    },
}


@pytest.fixture(params=sorted(path.name for path in SAMPLES.glob("*.pb")))
def name(request):
    return request.param


@pytest.fixture
def expected(name):
    return EXPECTED[name]


@pytest.fixture
def trace(name):
    return stored((SAMPLES / name).read_bytes(), MAPPINGS[name])


@pytest.mark.parametrize("target", [None, "root_span_id", "llm_span_id", "first_llm_span_id", "tool_span_id"])
def test_every_span_gets_the_context_of_its_run(trace, expected, target):
    derived = trace.derive(expected.get(target))
    context = derived.context
    for field in "user_id", "session_id", "thread_id", "organization_id", "environment", "service_name":
        assert context.get(field) == expected[field], field
    assert context.get("tags", []) == expected["tags"]
    assert context["root_entity_name"] == expected["agent_name"]
    assert context.get("root_entity_id") == expected["agent_id"]
    assert (derived.version, derived.partial) == (expected["span_count"], False)
    if target == "tool_span_id":
        assert (context["entity_type"], context["entity_name"]) == ("tool", expected["tool_name"])
        return
    assert context["model"] == (expected["model"] or expected["response_model"])
    entity = ["agent", expected["agent_name"]]
    entity = expected.get("llm_entity" if target and "llm" in target else "root_entity", entity)
    assert [context["entity_type"], context["entity_name"]] == entity


@pytest.mark.parametrize("target", [None, "llm_span_id"])
def test_the_turn_is_the_question_and_the_final_answer(trace, expected, target):
    turn = read_turn(trace, expected.get(target))
    assert (turn.input, turn.output) == (expected["input_text"], expected["output_text"])
    assert [message.role for message in turn.messages] == ["system", "user", "assistant", "tool", "assistant"]


def test_mastras_placeholders_give_way_to_the_tools_arguments_and_result():
    asking, answering = read_turn(stored((SAMPLES / "mastra.pb").read_bytes())).messages[2:4]
    [call], [result] = asking.tool_calls, answering.tool_results
    assert (asking.text, call.name, json.loads(call.arguments)) == (None, "get_weather", {"city": "Tokyo"})
    assert (result.name, result.result) == ("get_weather", "forecast for Tokyo")


def test_a_call_that_asks_for_a_tool_has_no_answer(trace, expected):
    turn = read_turn(trace, expected["first_llm_span_id"])
    [call] = turn.messages[-1].tool_calls
    assert (turn.input, turn.output) == (expected["input_text"], None)
    assert (call.name, list(json.loads(call.arguments))) == (expected["tool_name"], ["city"])


def test_the_viewer_shows_the_response(trace, expected):
    spans = json.loads(json.dumps(describe_spans(expected["trace_id"], trace), allow_nan=False))
    [answer] = [span for span in spans if span["spanId"] == expected["llm_span_id"]]
    assert (len(spans), spans[0]["spanId"]) == (expected["span_count"], expected["root_span_id"])
    assert [span["startedAt"] for span in spans] == sorted(span["startedAt"] for span in spans)
    assert answer["responseModel"] == expected["response_model"]
    assert answer["responseId"] == expected["response_id"]


def test_ingest_indexes_the_ids_that_rehydration_finds(name, trace, expected):
    chunks, _ = split_traces((SAMPLES / name).read_bytes(), Conventions().thread_keys)
    [chunk] = [chunk for chunk in chunks if chunk.trace_id == expected["trace_id"]]
    assert set(chunk.thread_ids) == {expected["thread_id"], expected["session_id"]} - {None}
    assert set(chunk.message_ids) == trace.message_ids()
    if chunk.message_ids:
        assert trace.derive(message_id=expected["response_id"]).context["span_id"] == expected["llm_span_id"]
