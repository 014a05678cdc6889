"""Conversations in log records, in providers' own shapes, and cut short by a limit."""

import json
import tracemalloc
from itertools import permutations

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.context.messages import Message, ToolCall, ToolResult
from otel_feedback.context.rehydrate import Trace
from otel_feedback.context.span_view import describe_spans
from otel_feedback.otlp.spans import load_spans
from otel_feedback.otlp.values import write_value
from tests.context.spans import (
    CHAT,
    TRACE_ID,
    add_span,
    agent,
    content_chunk,
    new_request,
    set_attributes,
    stored,
    stored_span,
)


def records(*said, attributes=None):
    """All at one time, as a coarse clock gives them."""
    request = ExportLogsServiceRequest()
    scope = request.resource_logs.add().scope_logs.add()
    for name, body in said:
        record = scope.log_records.add(trace_id=TRACE_ID, span_id=(1).to_bytes(8), time_unix_nano=5)
        set_attributes(record, {"event.name": f"gen_ai.{name}"} | (attributes or {}))
        write_value(record.body, body)
    return content_chunk(request.SerializeToString())


def chat_chunk():
    request, scope = new_request()
    add_span(scope, 1, CHAT)
    return request.SerializeToString()


def test_records_give_one_conversation_in_any_order_and_however_often():
    texts = [("user", "yes"), ("assistant", "Sure?"), ("user", "no"), ("assistant", "Why?"), ("user", "yes")]
    asked = records(*((f"{role}.message", {"content": text}) for role, text in texts))
    answered = records(*(("choice", {"index": n, "message": {"content": f"Done {n}"}}) for n in (0, 1)))
    for chunks in permutations([chat_chunk(), asked, asked, answered]):
        trace = Trace(load_spans(b"".join(chunks)), Conventions())
        assert [(m.role, m.text) for m in read_turn(trace).messages] == [*texts, ("assistant", "Done 0")]
        assert len(describe_spans("t", trace)[0]["events"]) == 7


def test_records_without_a_span_name_their_person_and_nothing_else():
    trace = Trace(load_spans(records(("user.message", "Q"), attributes={"user.id": "ada"})), Conventions())
    assert trace.people() == {("ada", None)}
    assert (trace.derive(), trace.answers(), read_turn(trace), describe_spans("t", trace)) == (None, [], Turn(), [])


def test_records_with_capture_off_give_a_hint():
    trace = Trace(
        load_spans(chat_chunk() + records(("user.message", None), ("choice", {"message": {}}))), Conventions()
    )
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true" in read_turn(trace).content_hint


def test_a_replaced_copy_of_a_span_still_names_its_person():
    request, scope = new_request()
    add_span(scope, 1, {"user.id": "ada"}), add_span(scope, 1, {}, end_time_unix_nano=3)
    assert stored(request.SerializeToString()).people() == {("ada", None)}


@pytest.mark.parametrize(
    "parts",
    [
        [  # Bedrock
            {"reasoningContent": {"reasoningText": {"text": "hm"}}},
            {"text": "A"},
            {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
            {"cachePoint": {"type": "default"}},
            {"toolUse": {"toolUseId": "c", "name": "f", "input": {"x": "é"}}},
            {"toolResult": {"toolUseId": "c", "content": [{"json": {"y": 1}}]}},
        ],
        [  # Gemini
            {"text": "hm", "thought": True},
            {"thoughtSignature": "AAAA"},
            {"text": "A", "thoughtSignature": "AAAA"},
            {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
            {"functionCall": {"id": "c", "name": "f", "args": {"x": "é"}}},
            {"functionResponse": {"id": "c", "response": {"y": 1}}},
        ],
        [  # Anthropic
            {"type": "thinking", "thinking": "hm"},
            {"type": "text", "text": "A"},
            {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
            {"type": "mcp_tool_use", "id": "c", "name": "f", "input": {"x": "é"}},
            {"type": "mcp_tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": '{"y":1}'}]},
        ],
        [  # OpenTelemetry
            {"type": "reasoning", "content": "hm"},
            {"type": "text", "content": "A"},
            {"type": "blob", "modality": "image", "content": "AAAA"},
            {"type": "tool_call", "id": "c", "name": "f", "arguments": '{"x": "\\u00e9"}'},
            {"type": "tool_call_response", "id": "c", "response": {"y": 1}},
        ],
    ],
)
def test_each_providers_parts_give_the_same_message(parts):
    turn = read_turn(stored_span(CHAT | {"output.value": json.dumps({"role": "assistant", "content": parts})}))
    uses = [ToolCall("c", "f", '{"x":"é"}')], [ToolResult("c", None, '{"y":1}')]
    assert turn.messages == [Message("assistant", "A\n[image]", *uses, media=["image"])]


@pytest.mark.parametrize(
    "output", ["<async_generator object run at 0x7f>", "StopEvent(result=None)", '{"gen": "<generator object>"}']
)
@pytest.mark.parametrize("below", ["A", ""])
def test_an_objects_repr_is_never_the_answer(output, below):
    request, scope = new_request()
    add_span(scope, 1, agent("a") | {"output.value": output})
    add_span(scope, 2, CHAT | {"output.value": below}, parent=1)
    assert read_turn(stored(request.SerializeToString())).output == (below or None)


def chat_of(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def test_json_cut_anywhere_is_never_shown_raw_or_paired_with_an_answered_question():
    whole = json.dumps(chat_of('Old "é" 📦', "Old answer", "New question"))
    for size in range(4, len(whole)):
        turn = read_turn(stored_span(CHAT | {"gen_ai.input.messages": whole[:size], "output.value": "A"}))
        assert (turn.output, "messages" in turn.cut) == ("A", True), size
        assert turn.input is None or ("input" in turn.cut and size < whole.index("Old answer") + 1), size
        assert not any("role" in message.text for message in turn.messages), size


def test_an_answer_that_was_cut_is_kept_and_marked():
    turn = read_turn(stored_span(CHAT | {"gen_ai.output.messages": '[{"role": "assistant", "content": "It ship'}))
    assert (turn.output, turn.cut) == ("It ship", ["output", "messages"])


def test_results_nested_without_end_are_survived():
    result = '[{"type": "tool_result", "content": ' * 400 + '"R"' + "}]" * 400
    assert read_turn(stored_span(CHAT | {"input.value": result, "output.value": "A"})).output == "A"


def test_half_an_emoji_in_json_loses_nothing_else():
    turn = read_turn(stored_span(CHAT | {"input.value": json.dumps(chat_of("Hi \ud83d"))}))
    assert (turn.input, turn.cut) == ("Hi \ufffd", [])


@pytest.mark.parametrize(("kept", "question"), [(range(63), None), (range(8, 71), "70")])
def test_a_chat_cut_at_the_attribute_limit_gives_the_last_question_or_none(kept, question):
    messages = chat_of(*map(str, range(71)))
    flat = {f"llm.input_messages.{n}.message.{key}": value for n in kept for key, value in messages[n].items()}
    turn = read_turn(stored_span(CHAT | flat | {"output.value": "A"}, dropped_attributes_count=16))
    assert (turn.input, turn.output, "messages" in turn.cut) == (question, "A", True)


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "refunds",
            "gen_ai.retrieval.documents": '[{"id": "kb-1", "content": "30 days"}]',
        },
        {
            "openinference.span.kind": "RETRIEVER",
            "input.value": "refunds",
            "retrieval.documents.0.document.content": "30 days",
            "retrieval.documents.0.document.metadata": '{"source": "kb-1"}',
        },
    ],
)
def test_a_retrievers_turn_is_its_query_and_documents(attributes):
    trace = stored_span(attributes)
    turn, [view] = read_turn(trace), describe_spans("t", trace)
    assert (turn.input, view["input"], trace.derive().context["documents"]) == ("refunds", "refunds", ["kb-1"])
    assert "30 days" in turn.output
    assert "30 days" in json.dumps(view["output"])


@pytest.mark.parametrize(("spans", "each", "shown"), [(1, 50_000, 1000), (100, 500, 200)])
def test_a_flood_of_events_is_counted_and_not_decoded(spans, each, shown):
    request, scope = new_request()
    for number in range(1, spans + 1):
        add_span(scope, number, CHAT).MergeFromString(b"\x5a\x00" * each)
    trace = stored(request.SerializeToString())
    tracemalloc.start()
    views, _ = describe_spans("t", trace), read_turn(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {(len(view["events"]), view["eventsLeftOut"]) for view in views} == {(shown, each - shown)}
    assert peak < 1000 * spans * shown
