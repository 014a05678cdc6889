import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_feedback.context import content
from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.context.span_view import describe_spans
from tests.context.spans import CHAT, add_span, agent, hex_id, new_request, set_attributes, stored, stored_span, tool


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.input.messages": [said("user", "old"), said("user", "Q")],
            "gen_ai.output.messages": [said("assistant", "42")],
        },
        {"input.value": "Q", "output.value": "42"},
        {"traceloop.entity.input": '{"args": [], "kwargs": {"q": "Q"}}', "traceloop.entity.output": '"42"'},
        {"input.value": '{"question": "Q", "k": 3}', "output.value": '{"answer": "42"}'},
        {"ai.prompt": '{"system": "S", "prompt": "Q"}', "ai.response.text": "42"},
        {
            **{f"gen_ai.prompt.{n}.role": "user" for n in (2, 10)},
            "gen_ai.prompt.2.content": "old",
            "gen_ai.prompt.10.content": "Q",
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.content": "42",
        },
        {
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.contents.0.message_content.type": "text",
            "llm.input_messages.0.message.contents.0.message_content.text": "Q",
            "output.value": '{"choices": [{"message": {"role": "assistant", "content": "42"}}]}',
        },
        {
            "input.value": json.dumps(
                [said("user", "Q"), {"role": "user", "content": [{"type": "tool_result", "content": "R"}]}]
            ),
            "output.value": json.dumps([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "42"}]),
        },
    ],
)
def test_each_shape_gives_the_question_and_the_answer(attributes):
    turn = read_turn(stored_span(CHAT | attributes))
    assert (turn.input, turn.output) == ("Q", "42")


def test_messages_may_be_span_events():
    request, scope = new_request()
    span = add_span(scope, 1, CHAT)
    set_attributes(span.events.add(name="gen_ai.user.message"), {"content": '[{"text": "Q"}]'})
    set_attributes(span.events.add(name="gen_ai.choice"), {"message": "A"})
    turn = read_turn(stored(request.SerializeToString()))
    assert (turn.input, turn.output) == ("Q", "A")


@pytest.mark.parametrize(("arguments", "question"), [(["Why?"], "Why?"), (["user-7", "Why?"], "Notes: none. Why?")])
def test_the_agents_plain_input_outranks_the_prompt_built_from_it(arguments, question):
    request, scope = new_request()
    add_span(scope, 1, agent("a") | {"input.value": json.dumps({"args": arguments, "kwargs": {}})})
    add_span(scope, 2, CHAT | {"gen_ai.input.messages": [said("user", "Notes: none. Why?")]}, parent=1)
    turn = read_turn(stored(request.SerializeToString()))
    assert (turn.input, [message.text for message in turn.messages]) == (question, ["Notes: none. Why?"])


def test_an_image_is_named_and_not_copied():
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": "data:..."}]
    assert (
        read_turn(stored_span({"input.value": [{"role": "user", "content": parts}]})).input
        == "What is this?\n[image_url]"
    )


@pytest.mark.parametrize("output", ['{"score":3}', '["a","b"]'])
def test_an_answer_that_is_no_message_is_shown_whole(output):
    assert read_turn(stored_span({"output.value": output})).output == output


def test_an_assistants_json_is_not_unwrapped():
    assert (
        read_turn(stored_span(CHAT | {"ai.response.text": '{"answer": "a", "why": "b"}'})).output
        == '{"answer": "a", "why": "b"}'
    )


def test_a_tools_turn_is_its_arguments_and_result():
    trace = stored_span(tool("t") | {"gen_ai.tool.call.arguments": '{"query":"x"}', "gen_ai.tool.call.result": "R"})
    turn = msgspec.to_builtins(read_turn(trace))
    assert (turn["input"], turn["output"]) == ('{"query":"x"}', "R")
    assert turn["messages"][0]["toolCalls"] == [{"id": None, "name": "t", "arguments": '{"query":"x"}'}]


def test_a_missing_span_or_content_gives_an_empty_turn():
    assert read_turn(stored_span({})) == read_turn(stored_span({"input.value": "Q"}), hex_id(9)) == Turn()


def test_endless_nesting_is_survived():
    for levels in 500, *range(900, 1000, 7), 100_000:
        deep = '{"role":"user","content":' + "[" * levels + "]" * levels + "}"
        trace = stored_span({"input.value": deep, "output.value": "A"})
        assert read_turn(trace).output == json.loads(json.dumps(describe_spans("t", trace)))[0]["output"] == "A"


WORDS = st.sampled_from(
    [
        "role",
        "type",
        "args",
        "system",
        "user",
        "tool",
        "tool_call",
        "toolName",
        "0",
        *content.ENVELOPES[:4],
        *content.MESSAGE_BODY,
        *content.MESSAGE_CALLS,
        *content.PART_KEYS,
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
KEYS = st.sampled_from(["input.value", "output.value", "metadata", "mastra.span.type"]) | st.builds(
    lambda path: ".".join(["llm.input_messages.0", *path]), st.lists(WORDS, max_size=3)
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(KEYS, JSON | JSON.map(json.dumps), max_size=4))
def test_malformed_content_still_gives_a_valid_turn_and_view(attributes):
    trace = stored_span(attributes)
    turn = read_turn(trace)
    assert msgspec.json.decode(msgspec.json.encode(turn), type=Turn) == turn
    json.dumps(describe_spans("t", trace), allow_nan=False)
