"""Senders' default batches at real sizes, and senders that stall."""

import base64
import gzip
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_feedback.model.limits import MIB
from otel_feedback.otlp.request import frame
from tests.operations.process import memory_mib
from tests.support import wire
from tests.support.server import EXPORT_METHODS
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def texts(count, size):
    """They hardly compress."""
    chance = random.Random(count)
    return (base64.b64encode(chance.randbytes(size * 3 // 4)).decode() for _ in range(count))


def batch(count, size):
    spans = (wire.span(f"{n + 1:016x}", {"k": text}, f"{n // 8 + 1:032x}") for n, text in enumerate(texts(count, size)))
    return wire.traces(*spans)


def counted(server):
    return server.api().http.get(f"{server.url}/metrics").text


def check_stored(server, spans, most_mb=500):
    assert f'accepted_total{{kind="spans",tenant="default"}} {spans}.0' in counted(server)
    print("peak MiB:", peak := memory_mib(server, "VmHWM"))
    assert peak * MIB < most_mb * 1e6


def test_the_stock_sdks_batch_of_long_prompts_is_stored(server):
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", timeout=120)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
    for text in texts(512, 100_000):
        provider.get_tracer("app").start_span("chat", attributes={"k": text}).end()
    provider.shutdown()
    check_stored(server, 512)


def test_a_collectors_batch_is_stored(server, start_collector, tmp_path):
    """Whole, as a Collector sends it that does not split by bytes."""
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "${env:COLLECTOR_HTTP_ENDPOINT}"}}}},
        "exporters": {
            "otlp_grpc": {
                "endpoint": server.grpc_target,
                "tls": {"insecure": True},
                "timeout": "120s",
                "sending_queue": {"batch": {"flush_timeout": "120s"}},
            }
        },
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["otlp_grpc"]}}},
    }
    (tmp_path / "collector.yaml").write_text(json.dumps(config))
    collector, body = start_collector(tmp_path / "collector.yaml"), batch(1024, 10_000)
    for _ in range(8):
        server.api().http.post(
            f"{collector.url}/v1/traces", content=body, headers={"content-type": "application/x-protobuf"}
        )
    eventually(lambda: "} 8192.0" in counted(server), 120)
    check_stored(server, 8192)


@pytest.mark.parametrize(("transport", "most_mb"), [("http", 500), ("grpc", 700)])  # gRPC makes three copies
def test_several_requests_near_the_limit_are_all_stored(server, transport, most_mb):
    body = batch(1320, 100_000)

    def is_taken():
        if transport == "http":
            return server.api().post_otlp("traces", body).status_code == 200
        with suppress(grpc.RpcError):
            return server.api().send_grpc("traces", body) == b""
        return False

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(eventually, [is_taken] * 3, [120] * 3))
    check_stored(server, 3 * 1320, most_mb)


def test_json_near_the_limit_is_stored(server):
    spans = [
        {"traceId": f"{n + 1:032x}", "spanId": wire.ROOT_SPAN, "name": f"😀{text}"}
        for n, text in enumerate(texts(1320, 100_000))
    ]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).replace("\\ude00", "", 1)
    assert server.api().post_otlp("traces", body, content_type="application/json").json() == {}
    check_stored(server, 1320, most_mb=600)  # mending the half character takes a second copy of the body


def test_a_span_of_millions_of_empty_values_or_of_too_many_bytes_is_refused_alone(server):
    start = wire.span(wire.LLM_SPAN).SerializeToString()
    floods = [frame(field, b"") * 2_000_000 for field in (9, 11, 13)]  # attributes, events, links
    floods += [frame(9, frame(2, frame(5, frame(1, b"") * 2_000_000))), frame(5, bytes(33 * MIB))]  # a list, a name
    for flood in floods:
        body = wire.traces(wire.span(wire.ROOT_SPAN)) + frame(1, frame(2, frame(2, start + flood)))
        reply = server.api().post_otlp("traces", gzip.compress(body), content_encoding="gzip")
        assert "at most" in ExportTraceServiceResponse.FromString(reply.content).partial_success.error_message
    check_stored(server, len(floods))


def test_the_limit_can_be_set_and_refusals_are_counted_and_logged_once(start_server):
    server = start_server(config={"max_request_mib": 1})
    api, body = server.api(), batch(11, 100_000)
    for _ in range(3):
        assert api.post_otlp("traces", body).status_code == 413
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            api.send_grpc("traces", body)
    eventually(lambda: counted(server).count('tenant="default"} 3.0') == 2)
    assert server.log.count("at most 1 MiB") == server.log.count("over 1 MiB") == 1


def test_grpc_calls_that_stall_hold_up_no_others(server):
    released = threading.Event()

    def nothing():
        released.wait()
        yield from ()

    with grpc.insecure_channel(server.grpc_target) as channel:
        stalled = [channel.stream_unary(EXPORT_METHODS["logs"]).future(nothing()) for _ in range(12)]
        try:
            for name in "abc":
                channel.unary_unary(EXPORT_METHODS["logs"])(wire.logs(wire.rating(name)), timeout=25)
            assert not any(call.done() for call in stalled)
        finally:
            released.set()
