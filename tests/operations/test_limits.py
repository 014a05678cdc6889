"""Input past the limits, and odd input within them."""

import gzip
import json
import resource
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
import uvloop
from starlette.responses import Response

from otel_feedback.model.limits import MAX_OTLP_BYTES, MAX_REQUEST_BYTES, MIB
from otel_feedback.server import connections
from otel_feedback.server.http import HttpServer, listen
from tests.operations.process import memory_mib
from tests.support import wire
from tests.support.server import ALL_SCOPES, EXPORT_METHODS, Server
from tests.support.waiting import eventually

CAP_MIB = 1536


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the memory cap needs Linux")
    keys = [{"name": "tests", "key": "key", "scopes": ALL_SCOPES}]
    server = Server(tmp_path_factory.mktemp("capped"), config={"auth": {"keys": keys}}).start()
    assert server.api("key").total() == 0
    cap = (memory_mib(server, "VmData") + CAP_MIB) * MIB
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
    yield server
    server.kill()


@pytest.fixture
def limited(capped):
    """Afterwards the server must still take votes, and must have stayed well under the cap."""
    api = capped.api("key")
    yield api
    assert api.get(api.create())
    assert memory_mib(capped, "VmHWM") < CAP_MIB * 3 / 4
    assert "unexpected" not in capped.log


@pytest.mark.parametrize("path", ["/v1/logs", "/v1/traces", "/api/observability/feedback/batch"])
def test_bombs_and_floods_of_tiny_values_are_refused(limited, path):
    def post(body, **headers):
        return limited.http.post(
            limited.url + path, content=body, headers={"content-type": "application/json"} | headers
        )

    assert post(gzip.compress(bytes(MIB)) * 4096, **{"content-encoding": "gzip"}).status_code == 413
    for item in b"{},", b"[],", b'"ab",':
        body = b'{"feedback":[{"metadata":[%s0]}]}' % (item * (30 * MIB // len(item)))
        assert post(body).status_code == 413
    assert post(b'{"feedback":[{"metadata":' + b"[" * 500_000).status_code == 400


@pytest.mark.parametrize("signal", ["logs", "traces"])
def test_a_flood_of_empty_protobuf_messages_is_refused(limited, signal):
    assert limited.post_otlp(signal, b"\x0a\x00" * (15 * MIB)).status_code == 413


def test_a_grpc_bomb_is_refused(limited):
    with pytest.raises(grpc.RpcError) as refusal:
        limited.send_grpc("logs", bytes(2 * MAX_OTLP_BYTES), compression=grpc.Compression.Gzip)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize(("key", "answers"), [("unknown", {"UNAUTHENTICATED"}), ("key", {"OK", "UNAVAILABLE"})])
def test_many_large_grpc_messages_at_once_are_not_all_held(limited, key, answers):
    body = wire.logs(wire.log({"padding": "x" * (30 * MIB)}, event="not feedback"))

    def send(_):
        with grpc.insecure_channel(limited.server.grpc_target, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            export = channel.unary_unary(EXPORT_METHODS["logs"])
            calls = [export.future(body, metadata=[("authorization", f"Bearer {key}")]) for _ in range(5)]
            return {call.code().name for call in calls}

    with ThreadPoolExecutor(8) as pool:
        assert set().union(*pool.map(send, range(8))) <= answers


def test_stalled_uploads_that_fill_the_server_leave_room_for_votes(limited):
    head = b"POST /v1/logs HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer key\r\n"
    head += b"content-type: application/x-protobuf\r\n"
    upload = head + b"content-length: %d\r\n\r\n" % MAX_REQUEST_BYTES + bytes(MAX_REQUEST_BYTES - 32 * 1024)
    senders = []

    def is_full_after_one_more():
        """Three fill it, unless the probe takes the last room first and one of them is turned away."""
        senders.append(socket.create_connection(("127.0.0.1", limited.server.http_port)))
        with suppress(ConnectionError):
            senders[-1].sendall(upload)
        return limited.post_otlp("logs", bytes(300 * 1024)).status_code == 503

    eventually(is_full_after_one_more)
    limited.create()
    for sender in senders:
        sender.close()


def test_an_answer_with_too_much_text_or_too_many_groups_is_refused(api):
    api.send(
        "logs",
        wire.logs(*(wire.rating(f"c{n}", 1, {"gen_ai.evaluation.explanation": f"{n:>900000}"}) for n in range(20))),
    )
    tagged = (wire.rating(f"t{n}", 1, {"feedback.tags": list(map(str, range(256)))}) for n in range(400))
    api.send("logs", wire.logs(*tagged))

    def breakdown(*dimensions):
        return api.http.post(
            "/feedback/breakdown", json={"feedbackType": "rating", "aggregation": "count", "groupBy": dimensions}
        )

    assert "labels exceed" in breakdown("comment").text
    assert "more than 100000 groups" in breakdown("tags", "feedbackId").text
    assert len(breakdown(*["tags"] * 8).json()["groups"]) == 257
    assert len(api.list(comment=" ")) == 20


ODD_TEXT = [r'"a\u0000b"', r'"\u0000"', r'"\ud800"', r'"\uffff\u202e"', '"\'); DROP TABLE x; --"']
ODD_NUMBERS = ["1e400", "-1e308", "1e100", "5e-324", "9" * 400, str(2**63), "NaN", "-0.0"]
ODD_TIMES = [
    '"0001-01-01T00:00:00Z"',
    '"9999-12-31T23:59:59-23:59"',
    '"1970-01-01T00:00:00Z"',
    '"2261-12-31T00:00:00Z"',
]


def test_odd_text_numbers_and_times_give_no_500_and_break_no_later_read(api):
    texts = ["feedbackId", "feedbackType", "traceId", "messageId", "comment", "userId", "value", "timestamp"]
    statuses = set()
    for odd in *ODD_TEXT, *ODD_NUMBERS, *ODD_TIMES:
        fields = [{name: "ODD"} for name in texts] + [{"tags": ["ODD"]}, {"metadata": {"k": "ODD"}}]
        for field in fields:
            body = json.dumps({"feedback": {"feedbackType": "rating", "value": 1} | field}).replace('"ODD"', odd)
            statuses.add(api.http.post("/feedback", content=body).status_code)
        statuses.add(api.http.post("/erase", content=f'{{"userId": "x", "organizationId": {odd}}}').status_code)
    for instant in 1, 2**63 - 1, 2**64 - 2000:
        api.post_otlp(
            "logs", wire.logs(wire.rating("t", float("inf"), time_ns=instant), wire.rating("u", time_ns=instant))
        )
        api.send(
            "traces", wire.traces(wire.span(f"{instant:016x}", {"user.id": "\0", "n": float("nan")}, start_ns=instant))
        )
    assert statuses == {200, 400}
    assert api.get(api.create(traceId=wire.TRACE))["userId"] == "\0"
    assert len(api.list()) == api.total() > 50
    assert api.call("GET", f"/traces/{wire.TRACE}")["spans"]
    query = {"feedbackType": "rating", "aggregation": "avg", "interval": "1m", "percentiles": [0.5]}
    for name in "aggregate", "breakdown", "timeseries", "percentiles":
        assert api.call(
            "POST", f"/feedback/{name}", query | {"groupBy": ["comment", "tags", "metadata.k", "timestamp"]}
        )
    for kind in "jsonl", "csv", "dataset":
        assert api.http.get("/export", params={"format": kind}).status_code == 200


@pytest.fixture
def connect(monkeypatch):
    """Connects to an HTTP port in this process that has little patience, and a large answer to everything."""
    monkeypatch.setattr(connections, "MAX_STALL_S", 0.1)
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 6)
    listening, server = listen("127.0.0.1", 0, ""), HttpServer(Response(bytes(32 * MIB)), None)
    thread = threading.Thread(target=uvloop.run, args=[server.serve([listening])])
    thread.start()
    yield lambda: socket.create_connection(listening.getsockname(), timeout=30), server.server_state.connections
    server.should_exit = True
    thread.join()


def test_connections_that_stall_are_dropped_and_their_number_is_bounded(connect):
    connect, held = connect
    silent, half_a_head, not_reading, *_others = (connect() for _ in range(6))
    eventually(lambda: len(held) == 6)
    assert connect().recv(1) == b""
    half_a_head.sendall(b"GET / HTTP/1.1\r\nhost: ")
    not_reading.sendall(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n")
    eventually(lambda: not held)
    assert silent.recv(1) == b""


def test_an_endless_head_is_cut_off(limited):
    with socket.create_connection(("127.0.0.1", limited.server.http_port), timeout=30) as sender:
        sender.sendall(b"GET /healthz HTTP/1.1\r\nx: ")
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                sender.sendall(b"x" * 65536)
