"""Traces with a question and an answer in them."""

import json

from tests.support import wire


def trace_id(number):
    return f"{number:032x}"


def send_answer(api, number, question="Is it open?", answer="It opens at nine.", thread=None, start_ns=None):
    """An agent's span and its model call. Returns the trace id."""

    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {
        "gen_ai.input.messages": said("user", question),
        "gen_ai.output.messages": said("assistant", answer),
        "gen_ai.conversation.id": thread,
    }
    agent, call = wire.agent_run(trace_id(number), start_ns=start_ns, attributes=attributes)
    agent.name, call.name = "invoke_agent helper", "chat model-1"
    api.send("traces", wire.traces(agent, call))
    return trace_id(number)


def send_tool_call(api, number, start_ns=None):
    """One more span in the trace of `send_answer`. Returns its id."""
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "opening_hours",
        "gen_ai.tool.call.arguments": '{"day": "today"}',
        "gen_ai.tool.call.result": "nine to five",
    }
    api.send(
        "traces", wire.traces(wire.span("c1" * 8, attributes, trace_id(number), wire.ROOT_SPAN, start_ns=start_ns))
    )
    return "c1" * 8


def create_many(api, records):
    reply = api.call("POST", "/feedback/batch", {"feedback": [{"feedbackType": "rating", **r} for r in records]})
    assert reply["success"], reply
