import json
import os
import subprocess
import tracemalloc

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_feedback.model.requests import BatchRequest
from otel_feedback.service.query import dataset
from otel_feedback.service.query.export import export
from otel_feedback.service.write import api_writes, ingest
from tests.support import tools, wire

TOOL_SPAN = "7001700170017001"


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def trace_id(number):
    return f"{number + 1:032x}"


def answer(number, output="Lyon", history=None):
    content = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(history or [said("user", f"Question {number}")]),
        "gen_ai.output.messages": output and json.dumps([said("assistant", output)]),
        "gen_ai.conversation.id": f"thread-{number}",
    }
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "atlas", "gen_ai.tool.call.result": "42"}
    own = trace_id(number)
    return wire.traces(
        wire.agent_run(own)[0],
        wire.span(TOOL_SPAN, tool, own, wire.ROOT_SPAN),
        wire.span(wire.LLM_SPAN, content, own, wire.ROOT_SPAN),
    )


def with_tool(arguments):
    return [
        *(said("system", "Be brief"), said("user", "Hi"), said("assistant", "Hello"), said("user", "Order?")),
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": arguments}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "shipped"}]},
    ]


def rows(text):
    return list(map(json.loads, text.splitlines()))


def assistant(text):
    return [{"role": "assistant", "content": text}]


def test_the_correction_written_last_stands_under_any_name_of_the_answer(api):
    api.send("traces", answer(0))
    on = {"traceId": trace_id(0)}

    def correct(key, text, **fields):
        record = {
            "feedbackId": str(key),
            "feedbackType": "correction",
            "value": text,
            "timestamp": f"2026-01-0{key}T00:00:00Z",
        }
        api.call("PUT", f"/feedback/{key}", {"feedback": record | on | fields})

    api.create(feedbackId="answer", **on)
    api.create(feedbackId="tool", spanId=TOOL_SPAN, **on)
    api.create(feedbackId="thread", threadId="thread-0")
    correct(1, "first")
    correct(2, "second", spanId=wire.LLM_SPAN)
    correct(1, "third")
    found = rows(api.http.get("/export?format=dataset").text)
    assert {row["feedbackId"]: (row["output"], row["correction"]) for row in found} == {
        **dict.fromkeys(("answer", "thread", "1", "2"), ("Lyon", "third")),
        "tool": ("42", None),
    }
    assert len(found) == 5


def test_a_correction_stays_in_its_thread_where_message_ids_repeat(api):
    for thread in "AB":
        api.create(messageId="1", threadId=thread)
    api.create(feedbackType="correction", value="Paris", messageId="1", threadId="A")
    found = rows(api.http.get("/export?format=dataset&feedbackType=rating").text)
    assert {row["threadId"]: row["correction"] for row in found} == {"A": "Paris", "B": None}


def test_a_trace_is_read_once_however_many_votes_it_has(core, monkeypatch):
    for number in 0, 1:
        ingest.receive_spans(core, "t", answer(number))
    for _ in range(3):
        votes = [{"feedbackType": "thumbs", "value": 1, "traceId": trace_id(n % 2)} for n in range(900)]
        api_writes.create_batch(core, "t", BatchRequest(feedback=votes))
    decoded, load = [], dataset.load_spans
    monkeypatch.setattr(dataset, "load_spans", lambda data: decoded.append(data) or load(data))
    found = rows(b"".join(export(core, "t", (), "dataset")))
    assert len(found) == len({row["feedbackId"] for row in found}) == 2700
    assert len(decoded) == 2
    assert len(rows(b"".join(export(core, "t", (), "kto")))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("text", [lambda: os.urandom(2_000_000).hex(), lambda: "x" * 4_000_000])
def test_large_traces_are_held_a_few_at_a_time(core, text):
    for number in range(24):
        ingest.receive_spans(core, "t", answer(number, text()))
        votes = [{"feedbackType": "thumbs", "value": 1, "traceId": trace_id(number)}] * 3
        api_writes.create_batch(core, "t", BatchRequest(feedback=votes))
    tracemalloc.start()
    try:
        count = sum(piece.count(b"\n") for piece in export(core, "t", (), "dataset"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 72
    assert peak < 70_000_000  # the traces are 96 MB, and their lines 576 MB


@pytest.fixture
def rated(api):
    def vote(number, value, **fields):
        api.create(**{"feedbackType": "thumbs", "value": value, "traceId": trace_id(number)} | fields)

    histories = {
        1: with_tool({"order": 42}),
        5: with_tool('{"order": 4'),
        6: with_tool({"order": "A17", "deep": [{"a": 1}]}),
        7: [{"role": "user", "parts": [{"type": "text", "content": "What is it?"}, {"type": "image"}]}],
    }
    for number in range(9):
        api.send("traces", answer(number, None if number == 4 else f"Answer {number}", histories.get(number)))
        if number != 8:
            vote(number, -1 if number in (2, 3) else 1)
    vote(0, 1, spanId=wire.LLM_SPAN)
    vote(0, -1, spanId=TOOL_SPAN)
    vote(0, -1, feedbackSource="evaluator")
    vote(2, "Paris", feedbackType="correction")
    vote(3, 1)
    vote(8, 3, feedbackType="rating")
    vote(99, -1)


def test_training_formats_have_a_row_for_each_clear_answer(cli, api, rated):
    def exported(form, **filters):
        *found, counts = rows(api.http.get("/export", params={"format": form, "counts": "true", **filters}).text)
        assert counts["rows"] == len(found)
        return sorted(found, key=lambda row: json.dumps(row.get("completion"))), counts["leftOut"]

    found, left_out = exported("sft")
    assert [row["completion"] for row in found] == [*map(assistant, ["Answer 0", "Answer 1", "Answer 6", "Paris"])]
    assert left_out == {"disagreed": 1, "missing": 2, "cut": 1, "unsuited": 2}
    assert found[1]["prompt"] == [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Order?"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"type": "function", "function": {"name": "find", "arguments": {"order": 42}}}],
        },
        {"role": "tool", "name": "find", "content": "shipped"},
    ]
    question = [{"role": "user", "content": "Question 2"}]
    assert exported("dpo")[0] == [{"prompt": question, "chosen": assistant("Paris"), "rejected": assistant("Answer 2")}]
    assert [row["label"] for row in exported("kto")[0]] == [True, True, False, True]
    assert exported("kto", negative="true")[1]["disagreed"] == 1
    assert [row["label"] for row in exported("kto", feedbackSource="evaluator")[0]] == [False]

    done = cli("export", "--format", "kto")
    assert [sorted(row) for row in rows(done.stdout)] == [["completion", "label", "prompt"]] * 4
    assert done.stderr.splitlines() == [
        "Wrote 4 rows.",
        "Left out 1 answer that people disagree on.",
        "Left out 3 answers whose text is missing.",
        "Left out 1 answer whose text is cut.",
        "Left out 1 answer with no vote for or against.",
    ]


@pytest.mark.parametrize(
    ("recording", "wanted"),
    [
        ("adk-sub-agents", ["user"] * 6 + ["assistant", "search_docs", "assistant", "lookup_order"]),
        ("llamaindex-react-agent", ["user", "assistant", "user", "assistant", "user"]),
    ],
)
def test_every_result_in_a_prompt_is_named_for_its_call(api, recording, wanted):
    body = (tools.ROOT / "tests/data/frameworks" / f"{recording}.traces.pb").read_bytes()
    api.send("traces", body)
    first = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans[0]
    api.create(feedbackType="thumbs", value=1, traceId=first.trace_id.hex())
    [row] = rows(api.http.get("/export?format=sft").text)
    assert [message.get("name", message["role"]) for message in row["prompt"]] == ["system", *wanted]


def test_an_answer_that_a_length_limit_cut_is_left_out(api):
    content = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([said("user", "Capital?")]),
        "gen_ai.output.messages": json.dumps([said("assistant", "It is Lyon, of course")])[:-12],
    }
    api.send("traces", wire.traces(wire.span(wire.ROOT_SPAN, content)))
    api.create(feedbackType="thumbs", value=-1, traceId=wire.TRACE)
    api.create(feedbackType="correction", value="Paris", traceId=wire.TRACE)
    last = {form: rows(api.http.get(f"/export?format={form}&counts=true").text)[-1] for form in ("sft", "dpo", "kto")}
    assert {form: (c["rows"], c["leftOut"]["cut"]) for form, c in last.items()} == dict.fromkeys(last, (0, 1))


LOAD = """
import json, datasets, pandas
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from trl.data_utils import apply_chat_template, is_conversational

tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))
tokenizer.chat_template = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}"
    "{% for call in m.tool_calls or [] %}{{ call.function.arguments | tojson }}{% endfor %}"
    "{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"
)
found = {}
for form in "sft", "dpo", "kto":
    rows = datasets.load_dataset("json", data_files=f"{form}.jsonl", split="train")
    assert all(map(is_conversational, rows))
    found[form] = [apply_chat_template(row, tokenizer) for row in rows]
frame = pandas.read_parquet("all.parquet")
found["types"] = frame.dtypes.astype(str).to_dict()
found["sum"], found["texts"] = frame["value"].sum(), frame["valueText"].dropna().tolist()
found["tagged"] = json.loads(frame.set_index("feedbackId").loc["tagged", ["tags", "metadata", "cost"]].to_json())
found["empty"] = list(pandas.read_parquet("empty.parquet").shape)
print(json.dumps(found))
"""


@pytest.mark.slow
def test_trl_and_pandas_load_the_exports(cli, api, rated, tmp_path):
    python = tools.python_project("trl", "datasets", "jinja2", "pandas", "transformers")
    # TRL's data functions need no torch, so it is installed without its dependencies.
    trl = tools.python_project("trl-alone", "trl", options=["--no-deps"]).parents[1]
    api.create(feedbackId="tagged", feedbackType="score", value=0.5, tags=["a", "b"], metadata={"plan": 1}, cost=2)
    for form in "sft", "dpo", "kto":
        cli("export", "--format", form, "-o", tmp_path / f"{form}.jsonl")
    cli("export", "-o", tmp_path / "all.parquet")
    cli("export", "--type", "none", "-o", tmp_path / "empty.parquet")
    offline = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    env = os.environ | offline | {"PYTHONPATH": str(next(trl.glob("lib/*/site-packages")))}
    done = subprocess.run([python, "-c", LOAD], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)

    assert found["dpo"] == [{"prompt": "<user>Question 2<assistant>", "chosen": "Paris", "rejected": "Answer 2"}]
    prompts = {row["completion"]: row["prompt"] for row in found["sft"]}
    assert prompts["Answer 1"].endswith('<user>Order?<assistant>{"order": 42}<tool>shipped<assistant>')
    assert sorted(row["label"] for row in found["kto"]) == [False, True, True, True]
    types = found["types"]
    assert [types[name] for name in ("timestamp", "value", "durationMs")] == ["datetime64[ms, UTC]", *["float64"] * 2]
    assert types.keys() == api.get("tagged").keys() - {"source"} | {"valueText"}
    assert (found["sum"], found["texts"], found["empty"]) == (6.5, ["Paris"], [0, len(types)])
    assert found["tagged"] == {"tags": ["a", "b"], "metadata": '{"plan":1}', "cost": 2}
