"""Real frameworks' traces, and the shapes in public bug reports, read with no configuration."""

import json
from pathlib import Path

import msgspec
import pytest

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.conversation import read_turn
from otel_feedback.context.rehydrate import Trace
from otel_feedback.context.span_view import describe_spans
from otel_feedback.model.record import FIELDS
from otel_feedback.otlp.json import json_slices
from otel_feedback.otlp.request import Refusals
from otel_feedback.otlp.spans import load_spans
from tests.context.spans import content_chunk
from tests.support.waiting import eventually

DATA = Path(__file__).parent.parent / "data"
RUNS = json.loads((DATA / "frameworks" / "expected.json").read_text(encoding="utf-8"))
REPORTS = json.loads((DATA / "reports" / "expected.json").read_text(encoding="utf-8"))


def recorded_run(name):
    data, logs = (DATA / "frameworks" / f"{name}.traces.pb").read_bytes(), DATA / "frameworks" / f"{name}.logs.pb"
    return Trace(load_spans(data + content_chunk(logs.read_bytes()) if logs.exists() else data), Conventions())


def found(trace, wanted, message_id=None):
    context = trace.derive(message_id=message_id).context
    turn = read_turn(trace, context.get("span_id"))
    values = {FIELDS[name].json_name: value for name, value in context.items()} | {
        "input": turn.input,
        "output": turn.output,
        "toolCalls": [call.name for message in turn.messages for call in message.tool_calls],
        "toolResults": sum(len(message.tool_results) for message in turn.messages),
    }
    return {name: values.get(name) for name in wanted}


@pytest.mark.parametrize("by", ["message", "trace"])
@pytest.mark.parametrize("name", RUNS)
def test_a_vote_gets_the_runs_context_and_facts(name, by):
    run = RUNS[name]
    wanted = run["context"] | run["facts"]
    assert found(recorded_run(name), wanted, run["messageId"] if by == "message" else None) == wanted


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_one_answer_to_one_person(name):
    trace, run = recorded_run(name), RUNS[name]
    user = run["context"]["userId"]
    assert trace.people() == ({(user, None)} if user else set())
    [answer] = trace.answers()
    assert answer.context.get("model") == run["context"]["model"]
    names = trace.names()
    assert names.is_whole_trace
    assert run["messageId"] in names.message_ids
    assert {trace.names(span_id) for span_id in names.span_ids} == {names}
    assert {trace.names(None, message_id) for message_id in names.message_ids} == {names}
    assert not any(trace.nodes[span_id].role == "tool" for span_id in names.span_ids)
    json.dumps(describe_spans("t", trace), allow_nan=False)


@pytest.mark.parametrize("name", RUNS)
def test_only_a_run_without_content_names_the_setting_for_it(name):
    turn = read_turn(recorded_run(name))
    assert turn.cut == []
    if "hint" in RUNS[name]:
        assert RUNS[name]["hint"] in turn.content_hint
    else:
        assert turn.content_hint is None


OTHER_MESSAGES = ("haystack-openinference", "llamaindex-react-agent", "smolagents-tool-calling", "adk-sub-agents")


@pytest.mark.parametrize(
    "name",
    [name for name, run in RUNS.items() if run["facts"]["tools"] and "hint" not in run and name not in OTHER_MESSAGES],
)
def test_the_messages_keep_each_tools_call_and_result(name):
    messages = read_turn(recorded_run(name)).messages
    calls = {call.name: json.loads(call.arguments) for message in messages for call in message.tool_calls}
    assert calls == {"search_docs": {"query": "refund policy"}, "lookup_order": {"order_id": "A17"}}
    first, _ = (result.result for message in messages for result in message.tool_results)
    assert "Refunds take 30 days." in first
    assert [message.role for message in (*messages[:2], *messages[-2:])] == ["system", "user", "tool", "assistant"]


@pytest.mark.parametrize("name", ["langgraph-langsmith", "mlflow-default", "haystack-default", "pydantic-ai"])
def test_a_tools_turn_is_its_bare_arguments_and_result(name):
    trace = recorded_run(name)
    last = [span for span in trace.spans if trace.nodes[span.span_id].role == "tool"][-1]
    turn = read_turn(trace, last.span_id)
    assert (turn.input, turn.output) == ('{"order_id":"A17"}', "shipped Monday")


@pytest.mark.parametrize("name", REPORTS)
def test_a_reported_shape_is_read_right(name):
    report = REPORTS[name]
    body = b"".join(json_slices("traces", (DATA / "reports" / f"{name}.traces.json").read_bytes(), Refusals()))
    trace = Trace(load_spans(body), Conventions())
    assert found(trace, report["want"]) == report["want"]
    messages = msgspec.to_builtins(read_turn(trace).messages)
    parts = [part for message in messages for part in (message, *message["toolCalls"], *message["toolResults"])]
    text = "\n".join(value for part in parts for value in part.values() if isinstance(value, str))
    assert [words for words in report.get("hidden", []) if words in text] == []
    assert [words for words in report.get("shown", []) if words not in text] == []


@pytest.mark.parametrize("signals", [("traces", "logs"), ("logs", "traces")])
def test_a_server_joins_an_early_vote_its_spans_and_its_content_records(api, signals):
    run = RUNS["openai-v2-logs"]
    api.create(messageId=run["messageId"])
    for signal in signals:
        api.send(signal, (DATA / "frameworks" / f"openai-v2-logs.{signal}.pb").read_bytes())
    [vote] = eventually(lambda: [record for record in api.list() if record["traceId"]])
    turn = api.call("GET", f"/review/conversation/{vote['traceId']}")["turn"]
    wanted = run["context"] | run["facts"]
    assert {name: (vote | turn)[name] for name in wanted} == wanted
