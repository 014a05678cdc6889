import subprocess
import sys
import time
from email.utils import formatdate

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from otel_feedback.errors import ConfigError
from otel_feedback.otlp.destination import Destination, destination_from_env
from otel_feedback.otlp.transports import open_sender
from otel_feedback.retry import MAX_RETRY_AFTER_S, backoff_s, parse_retry_after
from tests.support.otlp_receiver import PROTOBUF, GrpcReceiver, HttpReceiver, partial_success
from tests.support.tools import require

JSON, HTML = {"content-type": "application/json"}, {"content-type": "text/html"}


def send(receiver, *script, signal="logs", **settings):
    receiver.script.extend(script)
    with open_sender(Destination(endpoint=receiver.endpoint, protocol=receiver.protocol, **settings)) as sender:
        return sender.send(signal, b"\n\0")


def from_env(endpoint=None, protocol=None, **variables):
    environ = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}
    return destination_from_env(endpoint, protocol, environ=environ)


@pytest.mark.parametrize("compression", ["none", "gzip", "deflate"])
def test_a_request_arrives_whole_with_its_headers(receiver, compression):
    outcome = send(receiver, signal="traces", compression=compression, headers={"X-Key": "secret\n"})
    [request] = receiver.requests
    assert (outcome.status, request.body, request.headers["x-key"]) == ("accepted", b"\n\0", "secret")
    assert request.path.endswith(("/v1/traces", "TraceService/Export"))


def test_a_partial_success_gives_its_count_and_reason(receiver):
    assert send(receiver, receiver.reply(partial_success(2, "no type")))[:3] == ("partial", "no type", 2)
    assert send(receiver, receiver.reply(partial_success(0, "slow down")))[:2] == ("accepted", "slow down")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ((200, JSON, b"{}"), "accepted"),
        ((204, {}, b""), "accepted"),
        ((200, JSON, b'{"partialSuccess": {"rejectedLogRecords": "1"}}'), "partial"),
        ((200, JSON, b'{"ok": true}'), "accepted"),
        ((200, HTML, b"<h1>Sign in</h1>"), "misdirected"),
        ((200, PROTOBUF, b"<h1>Sign in</h1>"), "misdirected"),
        ((302, {"location": "/login"}, b""), "misdirected"),
        ((404, {}, b""), "misdirected"),
        ((401, {}, b""), "unauthorized"),
        ((413, {}, b""), "too_large"),
        ((429, {}, b""), "retryable"),
        ((500, {}, b""), "refused"),
    ],
)
def test_http_replies_are_classified(http, reply, status):
    assert send(http, reply).status == status
    assert len(http.requests) == 1


def test_retry_after_is_read_as_seconds_or_a_date(http):
    assert send(http, (503, {"retry-after": "7"}, b"")).retry_after_s == 7
    assert 50 < parse_retry_after(formatdate(time.time() + 60, usegmt=True)) <= 60
    assert [parse_retry_after(text) for text in ("soon", "-1", "nan", "1e99")] == [
        None,
        0,
        0,
        MAX_RETRY_AFTER_S,
    ]


def test_back_off_grows_to_its_limit_and_respects_the_server():
    assert 0.5 <= backoff_s(1) <= 1 < backoff_s(3) <= 4 < backoff_s(10**6) <= 30
    assert backoff_s(1, 90) == 90


def test_grpc_exhaustion_is_retried_only_with_retry_info():
    info, status = error_details_pb2.RetryInfo(retry_delay={"seconds": 2}), status_pb2.Status(code=8)
    status.details.add().Pack(info)
    with GrpcReceiver() as receiver:
        assert send(receiver, receiver.TOO_LARGE).status == "too_large"
        for name, trailer in ("grpc-status-details-bin", status), ("google.rpc.retryinfo-bin", info):
            reply = (grpc.StatusCode.RESOURCE_EXHAUSTED, {name: trailer.SerializeToString()}, b"")
            outcome = send(receiver, reply)
            assert (outcome.status, outcome.retry_after_s) == ("retryable", 2)


def test_no_answer_is_retryable(receiver):
    receiver.answering.clear()
    assert send(receiver, timeout_s=0.1).status == "retryable"


def test_header_values_reach_no_message(http):
    echo = (401, {"content-type": "text/plain"}, b"unknown key hunter2")
    settings = {"headers": {"authorization": "Bearer hunter2"}}
    assert send(http, echo, **settings).message == "HTTP 401: unknown key [hidden]"
    assert "hunter2" not in repr(Destination(endpoint="http://me:hunter2@127.0.0.1:1", **settings))
    for malformed in "Bearer hunter2", "key=hunter2%0Amore", "Bearer hunter2=":
        with pytest.raises(ConfigError) as error:
            from_env(HEADERS=malformed)
        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("kind", [HttpReceiver, GrpcReceiver])
def test_tls_variables_give_mutual_tls(kind, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require("openssl"), *request.split(), "-out", cert, "-keyout", key], check=True)
    files = {"CERTIFICATE": str(cert), "CLIENT_CERTIFICATE": str(cert), "CLIENT_KEY": str(key)}
    with kind((cert, key)) as receiver:
        assert send(receiver).status == "retryable"
        with open_sender(from_env(ENDPOINT=receiver.endpoint, PROTOCOL=receiver.protocol, **files)) as sender:
            assert sender.send("logs", b"").status == "accepted"
        with pytest.raises(ConfigError, match=r"missing\.pem"):
            send(receiver, ca_file=str(tmp_path / "missing.pem"))


@pytest.mark.parametrize(
    ("settings", "protocol", "url"),
    [
        ({}, "http", "http://localhost:4318/v1/logs"),
        ({"PROTOCOL": "grpc"}, "grpc", "http://localhost:4317/v1/logs"),
        ({"ENDPOINT": "http://a/otlp/"}, "http", "http://a/otlp/v1/logs"),
        ({"ENDPOINT": "http://a", "LOGS_ENDPOINT": "http://b/in"}, "http", "http://b/in"),
        ({"PROTOCOL": "grpc", "LOGS_PROTOCOL": "http/protobuf"}, "http", "http://localhost:4318/v1/logs"),
        ({"endpoint": "http://a:4318/v1/logs", "PROTOCOL": "grpc"}, "http", "http://a:4318/v1/logs"),
        ({"endpoint": "http://a:4317"}, "grpc", "http://a:4317/v1/logs"),
        ({"endpoint": "http://a:9", "PROTOCOL": "grpc"}, "grpc", "http://a:9/v1/logs"),
        ({"endpoint": "a:9"}, "grpc", "https://a:9/v1/logs"),
        ({"endpoint": "a:9", "INSECURE": "true"}, "grpc", "http://a:9/v1/logs"),
        ({"endpoint": "localhost:9"}, "grpc", "http://localhost:9/v1/logs"),
    ],
)
def test_arguments_and_variables_choose_the_destination(settings, protocol, url):
    destination = from_env(**settings)
    assert (destination.protocol, destination.url("logs")) == (protocol, url)


def test_a_vendors_key_is_not_sent_to_another_endpoint():
    vendor = {"ENDPOINT": "https://vendor.example", "HEADERS": "x-key=a%20b"}
    assert from_env(**vendor).headers == {"x-key": "a b"}
    assert from_env("http://feedback.example", HEADERS="x-key=k").headers == {"x-key": "k"}
    assert from_env("http://feedback.example", **vendor).headers == {}


def test_importing_the_package_loads_no_transport():
    code = "import sys, otel_feedback; assert 'opentelemetry' not in sys.modules; otel_feedback.FeedbackRecorder"
    code += "; assert not {'grpc', 'httpx', 'jwt'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
