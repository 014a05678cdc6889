"""The facts of an answer, and mapped metadata, in a live context."""

import json

import pytest

from otel_feedback.testing import capture_feedback

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", "app.plan": "pro"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 3}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}


def recorded(feedback, **keywords):
    with capture_feedback(feedback) as captured:
        feedback.add("rating", 1, **keywords)
    return captured.records[0]


def test_only_a_finished_answer_has_facts(feedback, tracer):
    with tracer.start_as_current_span("agent", attributes=AGENT) as span:
        tracer.start_span("chat", attributes=CHAT).end()
        early = feedback.current_context()
        with pytest.raises(TimeoutError), tracer.start_as_current_span("tool", attributes=TOOL):
            raise TimeoutError
        tracer.start_span("chat", attributes=CHAT).end()
    assert (early.input_tokens, early.tools, early.duration_ms) == (None, None, None)
    record = recorded(feedback, context=json.loads(json.dumps(feedback.current_context(span))))
    assert (record.input_tokens, record.output_tokens, record.failed_tools) == (20, 6, ["search"])
    assert record.duration_ms is not None


def test_a_trace_that_is_remembered_in_part_has_no_facts(feedback, tracer):
    with tracer.start_as_current_span("agent", attributes=AGENT) as span:
        for _ in range(300):
            tracer.start_span("chat", attributes=CHAT).end()
    context = feedback.current_context(span)
    assert (context.entity_name, context.input_tokens) == ("support", None)


def test_mapped_metadata_joins_the_callers(recorder_for, http, tracer):
    feedback = recorder_for(http, attributes={"metadata.plan": ["app.tier", "app.plan"]})
    with tracer.start_as_current_span("agent", attributes=AGENT):
        context = feedback.current_context()
    assert recorded(feedback, context=context, metadata={"page": 2}).metadata == {"plan": "pro", "page": 2}


def test_the_apps_own_keys_in_a_messages_metadata_are_not_taken_for_facts(feedback):
    own = {"tools": [{"name": "search"}], "cost": "$0.02", "metadata": {"pinned": True}}
    record = recorded(feedback, context={"messageId": "m", **own})
    assert (record.message_id, record.tools, record.cost, record.metadata) == ("m", None, None, None)
