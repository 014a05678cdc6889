import gzip
import json
import socket
import zlib

import grpc
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_feedback.model.limits import MAX_OTLP_BYTES, MAX_REQUEST_BYTES, MIB
from tests.support import wire
from tests.support.waiting import eventually
from tests.support.wire import ROOT_SPAN, TRACE

JSON = "application/json"


def json_record(feedback_id, **fields):
    attributes = {
        "feedback.id": {"stringValue": feedback_id},
        "gen_ai.evaluation.name": {"stringValue": "rating"},
        "gen_ai.evaluation.score.value": {"intValue": "4"},
    }
    listed = [{"key": key, "value": value} for key, value in attributes.items()]
    return {
        "eventName": "gen_ai.evaluation.result",
        "timeUnixNano": "1700000000123456789",
        "attributes": listed,
        **fields,
    }


def json_logs(*records):
    return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode()


def test_every_transport_and_encoding_is_read(api):
    def body(name):
        return wire.logs(wire.rating(name))

    api.send_grpc("logs", body("grpc"))
    api.send_grpc("logs", body("grpc-gzip"), compression=grpc.Compression.Gzip)
    halves = body("members")[:9], body("members")[9:]
    replies = [
        api.post_otlp("logs", gzip.compress(body("gzip")), content_encoding="gzip"),
        api.post_otlp("logs", zlib.compress(body("deflate")), content_encoding="deflate"),
        api.post_otlp("logs", b"".join(map(gzip.compress, halves)), content_encoding="gzip"),
        api.post_otlp("logs", (bytes([b]) for b in gzip.compress(body("chunked"))), content_encoding="gzip"),
        api.post_otlp("logs", json_logs(json_record("json")), content_type=f"{JSON}; charset=utf-8"),
        api.post_otlp("logs", b""),
    ]
    assert [reply.status_code for reply in replies] == [200] * 6
    assert {r["feedbackId"] for r in api.list()} == {
        "grpc",
        "grpc-gzip",
        "gzip",
        "deflate",
        "members",
        "chunked",
        "json",
    }


def test_json_ids_are_hex_and_unknown_keys_are_ignored(api):
    span = {"traceId": TRACE, "spanId": ROOT_SPAN, "name": "run", "kind": 2, "startTimeUnixNano": 5, "new": {}}
    span["attributes"] = [{"key": "user.id", "value": {"stringValue": "ada"}}]
    spans = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    assert api.post_otlp("traces", spans, content_type=JSON).json() == {}
    api.post_otlp(
        "logs", json_logs(json_record("f", traceId=TRACE.upper(), spanId=ROOT_SPAN, new=1)), content_type=JSON
    )
    record = api.get("f")
    assert (record["traceId"], record["userId"], record["value"]) == (TRACE, "ada", 4)
    assert record["timestamp"] == "2023-11-14T22:13:20.123Z"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (wire.rating("bad", None), "value is missing"),
        (wire.rating("bad", float("nan")), "finite"),
        (wire.rating("bad", "five"), "score.value must be a number"),
        (wire.rating("bad", 5, {"gen_ai.evaluation.name": None}), "gen_ai.evaluation.name"),
        (wire.rating(None, time_ns=0), "feedback.id or a time"),
        (wire.rating("bad", 5, {"feedback.action": "replace"}, time_ns=0), "needs feedback.version"),
        (wire.rating("bad", 5, {"feedback.context.entity_type": "robot"}), "entity_type must be one of"),
        (wire.rating("bad", 5, {"feedback.version": 1}, time_ns=2**64 - 1), "timestamp"),
        (wire.rating("bad", 5, {"gen_ai.evaluation.explanation": "x" * 2**21}), "larger than 1 MiB"),
        (wire.deletion(None), "needs feedback.id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_alone_with_its_cause(api, bad, cause):
    body = wire.logs(wire.rating("good"), bad, wire.log({"gen_ai.evaluation.name": []}, event="other.event"))
    for reply in api.send_grpc("logs", body), api.post_otlp("logs", body).content:
        partial = ExportLogsServiceResponse.FromString(reply).partial_success
        assert partial.rejected_log_records == 1
        assert cause in partial.error_message
    assert [record["feedbackId"] for record in api.list()] == ["good"]
    assert cause in api.call("GET", "/refusals")["refusals"][0]["reason"]


def test_broken_text_costs_only_its_own_record(api):
    body = json_logs(json_record("XXXX"), json_record("json")).replace(b"XXXX", b"\xff" * 4)
    reply = api.post_otlp("logs", body, content_type=JSON).json()
    assert reply["partialSuccess"]["rejectedLogRecords"] == "1"
    assert "UTF-8" in reply["partialSuccess"]["errorMessage"]
    body = wire.logs(wire.rating("XXXX"), wire.rating("protobuf")).replace(b"XXXX", b"\xff" * 4)
    assert "UTF-8" in ExportLogsServiceResponse.FromString(api.send_grpc("logs", body)).partial_success.error_message
    assert {record["feedbackId"] for record in api.list()} == {"json", "protobuf"}


def test_a_bad_span_is_refused_alone(api):
    reply = api.send_grpc("traces", wire.traces(wire.span(ROOT_SPAN), wire.span("00" * 8)))
    assert ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans == 1
    assert len(api.call("GET", f"/traces/{TRACE}")["spans"]) == 1


def test_a_resend_without_an_id_is_still_one_record(api):
    first, second = wire.rating(None, time_ns=10**18), wire.rating(None, time_ns=10**18 + 1)
    for _ in range(2):
        api.send("logs", wire.logs(first, second))
    assert api.total() == 2


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff\xff", {}, 400),
        (b"not gzip", {"content_encoding": "gzip"}, 400),
        (gzip.compress(wire.logs(wire.rating("f")))[:-12], {"content_encoding": "gzip"}, 400),
        (b"", {"content_encoding": "br"}, 415),
        (gzip.compress(bytes(MIB)) * (MAX_OTLP_BYTES // MIB + 1), {"content_encoding": "gzip"}, 413),
        (b"not zstd", {"content_encoding": "zstd"}, 400),
        (zstandard.compress(wire.logs(wire.rating("f")))[:-4], {"content_encoding": "zstd"}, 400),
        (zstandard.compress(bytes(MIB)) * 10_000, {"content_encoding": "zstd"}, 413),
    ],
    ids=["garbage", "not gzip", "cut short", "brotli", "bomb", "not zstd", "zstd cut short", "zstd bomb"],
)
def test_a_request_that_can_never_be_read_gets_a_final_status(api, body, headers, status):
    reply = api.post_otlp("logs", body, **headers)
    assert reply.status_code == status
    assert Status.FromString(reply.content).message


def test_grpc_takes_large_requests_up_to_the_limit_even_when_compressed(api):
    api.send_grpc("traces", wire.traces(wire.span(ROOT_SPAN, {"text": "x" * 6_000_000})))
    with pytest.raises(grpc.RpcError) as refusal:
        api.send_grpc("traces", bytes(MAX_OTLP_BYTES + 1), compression=grpc.Compression.Gzip)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def begin_upload(server, size, sent):
    connection = socket.create_connection(("127.0.0.1", server.http_port))
    head = (
        f"POST /v1/logs HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/x-protobuf\r\ncontent-length: {size}"
    )
    connection.sendall(f"{head}\r\n\r\n".encode() + sent)
    return connection


def test_a_full_server_asks_senders_to_retry_and_recovers(server):
    api, body = server.api(), wire.logs(wire.rating("f", 5, {"ignored": "x" * 500_000}))
    uploads = [begin_upload(server, MAX_REQUEST_BYTES, bytes(MAX_REQUEST_BYTES - 1_000_000)) for _ in range(3)]

    def fill_further():
        uploads.append(begin_upload(server, MAX_REQUEST_BYTES, bytes(100_000)))
        reply = api.post_otlp("logs", body)
        return reply.status_code == 503 and reply

    busy = eventually(fill_further)
    assert busy.headers["retry-after"] == "1"
    with pytest.raises(grpc.RpcError) as refusal:
        api.send_grpc("logs", body)
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert {"google.rpc.retryinfo-bin", "grpc-status-details-bin"} <= dict(refusal.value.trailing_metadata()).keys()
    for upload in uploads:
        upload.close()
    eventually(lambda: api.post_otlp("logs", body).status_code == 200)


def test_a_graceful_stop_finishes_what_was_accepted(server):
    body = wire.logs(wire.rating("f"))
    with begin_upload(server, len(body), body[:5]) as upload:
        server.api().total()  # by now the server has seen the upload begin
        server.process.terminate()
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", server.http_port)))
        upload.sendall(body[5:])
        assert upload.recv(100).startswith(b"HTTP/1.1 200")
    assert server.process.wait(30) == 0
    assert server.start().api().total() == 1
