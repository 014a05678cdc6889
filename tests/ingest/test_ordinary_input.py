"""What real senders send, beyond plain spans and feedback."""

import json
import random

import grpc
import pytest
import zstandard
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_feedback.otlp import request
from otel_feedback.otlp.values import write_value
from tests.ingest.test_receivers import JSON, json_logs, json_record
from tests.support import wire
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE

COMMENT = "gen_ai.evaluation.explanation"


def json_traces(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def json_span(value, span_id=ROOT_SPAN):
    return {"traceId": TRACE, "spanId": span_id, "attributes": [{"key": "k", "value": value}]}


def test_half_an_emoji_in_json_becomes_a_replacement_character(api):
    sent, kept = "\ude00 whole 😀, \\ud83d spelt out, cut \ud83d", "\ufffd whole 😀, \\ud83d spelt out, cut \ufffd"
    record = json_record("otlp")
    record["attributes"].append({"key": COMMENT, "value": {"stringValue": sent}})
    assert api.post_otlp("logs", json_logs(record), content_type=JSON).json() == {}
    assert api.post_otlp("traces", json_traces(json_span({"stringValue": sent})), content_type=JSON).json() == {}
    feedback = {"feedbackId": "api", "feedbackType": "rating", "value": 1, "comment": sent}
    api.http.post("/feedback", content=json.dumps({"feedback": feedback})).raise_for_status()
    assert api.get("otlp")["comment"] == api.get("api")["comment"] == kept
    assert api.call("GET", f"/traces/{TRACE}")["spans"][0]["attributes"]["k"] == kept


@pytest.mark.parametrize("half", [b"\xed\xa0\xbd", b"\xf0\x9f\x98", b"\xf0\x9f", b"\xe4"])
def test_half_a_character_in_protobuf_becomes_a_replacement_character(api, half):
    mark = "~" * len(half)
    text = f"😀 cut {mark}"
    span = wire.span(ROOT_SPAN, {"k": [text]}, name=text, start_ns=10**18)
    traces = wire.traces(span, wire.span(LLM_SPAN, start_ns=10**18 + 1), resource={"service.name": text})
    api.send("traces", traces.replace(f"cut {mark}".encode(), b"cut " + half))
    logs = wire.logs(wire.rating("f", 1, {COMMENT: text}, trace_id=TRACE))
    assert api.send_grpc("logs", logs.replace(f"cut {mark}".encode(), b"cut " + half)) == b""
    record, [span, _] = api.get("f"), api.call("GET", f"/traces/{TRACE}")["spans"]
    assert {record["comment"], record["serviceName"], span["name"], *span["attributes"]["k"]} == {"😀 cut \ufffd"}


def test_json_that_is_not_otlp_is_refused_with_the_reason(api):
    for body in b'{"batches": [{}]}', json_logs(json_record("wrong signal")):
        reply = api.post_otlp("traces", body, content_type=JSON)
        assert (reply.status_code, "no resourceSpans" in reply.text) == (400, True)
    assert "no resourceSpans" in api.call("GET", "/refusals")["refusals"][0]["reason"]
    for body in b"{}", b'{"resourceSpans": [], "new": 1}', b'\xef\xbb\xbf{"resourceSpans": null}':
        assert api.post_otlp("traces", body, content_type=JSON).json() == {}


def test_json_may_have_bare_nan_protobufs_names_and_millions_of_commas_in_text(api):
    body = json_traces(json_span({"doubleValue": float("nan")}), json_span({"stringValue": ",[" * 2_100_000}, LLM_SPAN))
    assert api.post_otlp("traces", body.replace(b"scopeSpans", b"scope_spans"), content_type=JSON).json() == {}
    assert len(api.call("GET", f"/traces/{TRACE}")["spans"]) == 2


def test_zstd_is_read_in_one_frame_or_several(api):
    frames = [zstandard.compress(wire.logs(wire.rating(name, 1, {COMMENT: "x" * 500_000}))) for name in "abc"]
    for body in frames[0], frames[1] + frames[2]:
        assert api.post_otlp("logs", body, content_encoding="zstd").status_code == 200
    assert api.total() == 3


def test_metrics_are_answered_with_success(api):
    body = b'{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "calls"}]}]}]}'
    assert api.post_otlp("metrics", body, content_type=JSON).json() == {}
    api.send("metrics", b"\x0a\x00")
    with grpc.insecure_channel(api.server.grpc_target) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export")
        assert export(b"\x0a\x00", metadata=list(api.headers.items()), timeout=30) == b""


@pytest.mark.parametrize("order", [1, -1], ids=["records first", "spans first"])
def test_messages_in_log_records_are_kept_and_deleted_with_their_trace(api, order):
    question = wire.log({"event.name": "gen_ai.user.message"}, TRACE, LLM_SPAN, event="")
    write_value(question.body, {"content": "Where is order 42?"})
    other = wire.log({"text": "not a message"}, TRACE, LLM_SPAN, event="app.started")
    logs, traces = wire.logs(question, other, wire.rating("f", trace_id=TRACE)), wire.traces(*wire.agent_run())
    for signal, body in [("logs", logs), ("traces", traces)][::order]:
        api.send(signal, body)
    shown = api.http.get(f"/traces/{TRACE}").text
    assert "Where is order 42?" in shown
    assert "not a message" not in shown
    api.call("POST", "/traces/delete", {"traceIds": [TRACE]})
    api.send("logs", wire.logs(question))
    api.send("traces", wire.traces(*wire.agent_run()))
    assert "order 42" not in api.http.get(f"/traces/{TRACE}").text


def test_a_message_that_names_no_trace_is_refused_with_the_reason(api):
    reply = api.send_grpc("logs", wire.logs(wire.log({}, event="gen_ai.choice"), wire.rating("f")))
    assert "span id" in ExportLogsServiceResponse.FromString(reply).partial_success.error_message
    assert api.total() == 1


def test_slices_hold_every_span_once_under_its_own_resource_and_scope():
    def placed(bodies):
        return [
            (group.resource, group.schema_url, scope.scope, scope.schema_url, span)
            for body in bodies
            for group in TracesData.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    chance, data = random.Random(1), TracesData()
    for n in range(9):
        group = data.resource_spans.add(
            resource={"attributes": wire.key_values({"n": n % 4})}, schema_url="r" * (n % 2)
        )
        for m in range(n % 3):
            spans = [wire.span(ROOT_SPAN, name="x" * chance.randrange(200_000)) for _ in range(chance.randrange(40))]
            group.scope_spans.add(scope={"name": str(m)}, schema_url="s", spans=spans)
    body = data.SerializeToString()
    pieces = list(request.slices("traces", body, request.Refusals()))
    assert len(pieces) > 2
    assert max(map(len, pieces)) < request.SLICE_BYTES + 250_000
    assert placed(pieces) == placed([body])
