import re
import subprocess

import grpc
import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_feedback import FeedbackRecorder
from otel_feedback.otlp.spans import CONTENT_EVENTS
from tests.support import wire
from tests.support.collector import CONFIGS, Collector, collector_binary, free_port
from tests.support.server import EXPORT_METHODS
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]  # the first test builds the Collector


@pytest.mark.parametrize("name", sorted(p.name for p in CONFIGS.glob("*.yaml") if p.name != "builder.yaml"))
def test_every_shipped_config_is_valid(name, tmp_path):
    required = re.findall(r"\$\{env:(\w+)\}", (CONFIGS / name).read_text())
    env = Collector(tmp_path, name, **dict.fromkeys(required, "http://127.0.0.1:9")).env
    done = subprocess.run([collector_binary(), "validate", "--config", CONFIGS / name], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def pipeline(start_server, start_collector):
    server, backend = start_server(), start_server()
    env = {"OTEL_FEEDBACK_ENDPOINT": server.grpc_target, "BACKEND_ENDPOINT": backend.url}
    return start_collector(CONFIGS / "collector.yaml", **env), server, backend


def test_nothing_is_lost_while_the_server_is_down_and_the_collector_is_killed(pipeline):
    collector, server, backend = pipeline
    provider = TracerProvider(resource=Resource({"service.name": "support-app"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{collector.url}/v1/traces")))
    feedback, tracer = FeedbackRecorder(provider, endpoint=collector.url), provider.get_tracer("app")

    def answer_and_rate(users):
        for user in users:
            attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper", "user.id": user}
            with tracer.start_as_current_span("run", attributes=attributes | {"feedback.message.id": f"to-{user}"}):
                pass
            feedback.vote("thumbs", 1, author=user, message_id=f"to-{user}")
        assert feedback.flush(timeout_s=30)
        provider.force_flush()

    answer_and_rate(["u0", "u1"])
    eventually(lambda: server.api().total(linkStatus="linked") == 2)
    server.kill()
    feedback.retract("thumbs", author="u0", message_id="to-u0")
    answer_and_rate(f"u{n}" for n in range(2, 20))
    eventually(lambda: backend.api().total(linkStatus="linked") == 19)
    collector.stop()
    collector.start()
    api = server.start().api()

    expected = {(f"u{n}", "helper", "support-app") for n in range(1, 20)}
    eventually(lambda: {(r["userId"], r["entityName"], r["serviceName"]) for r in api.list()} == expected, 60)
    assert api.total() == 19
    provider.shutdown()


def test_the_filter_passes_feedback_however_its_event_is_named_and_nothing_else(pipeline):
    collector, server, _ = pipeline
    named = [
        wire.rating(key, 5, {key: "gen_ai.evaluation.result"}, event="") for key in ("otel.event.name", "event.name")
    ]
    other = wire.log({"text": "XXXX"}, event="app.started")
    body = wire.logs(wire.rating("field"), *named, other)
    httpx.post(f"{collector.url}/v1/logs", content=body, headers={"content-type": "application/x-protobuf"})
    eventually(lambda: server.api().total() == 3)
    [queue] = (collector.log_file.parent / "queue").glob("*_logs")
    assert b"otel.event.name" in queue.read_bytes()
    assert b"app.started" not in queue.read_bytes()


@pytest.mark.parametrize("name", ["collector.yaml", "rated-traces.yaml"])
def test_messages_metrics_and_large_batches_pass(name, start_server, start_collector):
    server, backend = start_server(), start_server()
    env = {"OTEL_FEEDBACK_ENDPOINT": server.grpc_target, "BACKEND_ENDPOINT": backend.url}
    collector = start_collector(CONFIGS / name, COLLECTOR_RATED_ENDPOINT=f"127.0.0.1:{free_port()}", **env)

    def post(signal, body):
        headers = {"content-type": "application/x-protobuf"}
        httpx.post(f"{collector.url}/v1/{signal}", content=body, headers=headers, timeout=120).raise_for_status()

    metric = {"name": "calls", "sum": {"data_points": [{"as_int": 1}]}}
    metrics = ExportMetricsServiceRequest(resource_metrics=[{"scope_metrics": [{"metrics": [metric]}]}])
    post("metrics", metrics.SerializeToString())

    # Without ids they are refused, which shows that each came.
    named = [wire.log({"event.name": event}, event="") for event in CONTENT_EVENTS]
    post("logs", wire.logs(*named, *(wire.log({}, event=event) for event in CONTENT_EVENTS)))
    refusals = eventually(lambda: server.api().call("GET", "/refusals")["refusals"])
    assert refusals[0]["count"] == 2 * len(CONTENT_EVENTS)

    spans = [wire.span(f"{n + 1:016x}", {"text": "x" * 100_000}, f"{n + 1:032x}") for n in range(400)]
    post("traces", wire.traces(*spans))
    with grpc.insecure_channel(f"127.0.0.1:{collector.grpc_port}") as channel:
        image = wire.span(wire.ROOT_SPAN, {"image": "x" * 25_000_000})
        channel.unary_unary(EXPORT_METHODS["traces"])(wire.traces(image), timeout=120)
    eventually(lambda: 'kind="spans",tenant="default"} 401' in httpx.get(f"{server.url}/metrics").text, 120)
