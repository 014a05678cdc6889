"""Whole servers, the command line and the real Collector."""

import json
import subprocess

from tests.support.collector import CONFIGS, free_port
from tests.support.server import ALL_SCOPES, COMMAND
from tests.support.waiting import eventually
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE, agent_run, logs, rating, span, traces


def statuses(api):
    return {status["name"]: status for status in api.call("GET", "/exporters")["exporters"]}


def test_a_second_server_fed_through_the_collector_ends_the_same_and_the_loop_back_dies_out(
    start_server, start_collector, backend
):
    first = start_server()
    loop = {"otlp_http/back": {"endpoint": first.url, "rated_traces": True, "wait_for_trace_s": 0}}
    second = start_server(config={"exporters": loop})
    targets = {"BACKEND_ENDPOINT": backend.endpoint, "OTEL_FEEDBACK_ENDPOINT": second.grpc_target}
    collector = start_collector(CONFIGS / "collector.yaml", **targets)
    onward = {"endpoint": f"http://127.0.0.1:{collector.grpc_port}", "rated_traces": True, "wait_for_trace_s": 0}
    first.stop()
    first.config = {"exporters": {"otlp_grpc": onward}}
    ours, theirs = first.start().api(), second.api()

    def agree():
        return eventually(lambda: ours.list() == theirs.list() and ours.list())

    ours.create(feedbackId="api", comment="Größe", metadata={"a": [1, {"b": None}]}, tags=["x"], traceId="trace-123")
    votes = [rating("span", trace_id=TRACE, span_id=LLM_SPAN), rating("message", 1, {"feedback.message.id": "m-1"})]
    ours.send("logs", logs(*votes, rating("changed"), rating("gone"), resource={"service.name": "web"}))
    assert len(agree()) == 5
    ours.send("traces", traces(*agent_run(message_id="m-1", attributes={"user.id": "user-7"})))
    ours.send("logs", logs(rating("changed", 2, {"feedback.action": "replace"})))
    ours.call("PATCH", "/feedback/api/review-status", {"reviewStatus": "reviewed"})
    ours.call("DELETE", "/feedback", {"feedbackIds": ["gone"]})
    records = agree()
    assert len(records) == 4 and theirs.get("message")["userId"] == "user-7"
    eventually(lambda: theirs.http.get(f"/traces/{TRACE}").status_code == 200)

    def sent_after_a_lap(name):
        """How many requests reached the Collector by the time that a marker had gone all the way round."""
        theirs.create(feedbackId=name)
        eventually(lambda: name in backend.ids)
        return len(backend.entries), len(backend.span_ids)

    laps = [sent_after_a_lap(f"lap-{n}") for n in range(4)]
    assert laps[3] == (laps[2][0] + 1, 2)
    assert [record for record in agree() if not record["feedbackId"].startswith("lap-")] == records


def test_the_shipped_collector_config_keeps_rated_traces_past_the_sampler(start_server, start_collector, backend):
    rated = f"127.0.0.1:{free_port()}"
    server = start_server(config={"exporters": {"otlp_grpc": {"endpoint": f"http://{rated}", "rated_traces": True}}})
    collector = start_collector(
        CONFIGS / "rated-traces.yaml",
        BACKEND_ENDPOINT=backend.endpoint,
        OTEL_FEEDBACK_ENDPOINT=server.grpc_target,
        COLLECTOR_RATED_ENDPOINT=rated,
        SAMPLING_PERCENTAGE="0",
        SAMPLING_WAIT="1s",
    )
    app, failed = server.api(), span("f1" * 8, trace_id="e2" * 16)
    app.url, failed.status.code = collector.url, 2
    app.post_otlp("traces", traces(*agent_run(), span("d1" * 8, trace_id="e1" * 16), failed)).raise_for_status()
    eventually(lambda: backend.span_ids == ["f1" * 8])
    backend.script.append(backend.BUSY)
    app.post_otlp("logs", logs(rating("a", trace_id=TRACE))).raise_for_status()
    [entry] = eventually(lambda: backend.entries)
    assert entry.record().entity_name == "helper"
    app.post_otlp("traces", traces(span("b3" * 8, parent=ROOT_SPAN))).raise_for_status()
    eventually(lambda: backend.span_ids == [ROOT_SPAN, LLM_SPAN, "b3" * 8, "f1" * 8])


def test_a_hanging_destination_delays_no_other_and_tenants_stay_apart(start_server, backend, posthog):
    keys = [{"name": name, "key": f"key-{name}", "scopes": ALL_SCOPES, "tenant": name} for name in "ab"]
    keys.append({"name": "app", "key": "key-app", "scopes": ["write", "read"], "tenant": "a"})
    exporters = {"posthog": posthog.config(tenant="a", timeout_s=300), "otlp_http/x": backend.config(tenant="a")}
    server = start_server(config={"auth": {"keys": keys}, "exporters": exporters})
    a, b = server.api("key-a"), server.api("key-b")
    posthog.answering.clear()
    b.create(feedbackId="of-b")
    a.create(feedbackId="first")
    eventually(lambda: posthog.requests)
    a.create(feedbackId="second")
    eventually(lambda: backend.ids == ["first", "second"])
    assert (statuses(a)["posthog"]["backlog"], statuses(b)) == (2, {})
    assert b.http.post("/exporters/otlp_http/x/backfill", json={}).status_code == 404
    assert server.api("key-app").http.post("/exporters/otlp_http/x/backfill", json={}).status_code == 403
    assert server.stop() == 0
    posthog.answering.set()
    server.start()
    eventually(lambda: len(posthog.rows) == 4)


def test_the_command_shows_replays_and_backfills_without_secrets(start_server, backend):
    server = start_server()
    server.api().create(feedbackId="old")
    server.stop()
    server.config = {"exporters": {"otlp_http/vendor": backend.config(headers={"x-key": "s3cret-key"})}}
    api = server.start().api()
    backend.trouble = lambda _: (400, {"content-type": "text/plain"}, b"s3cret-key is over its limit")

    def run(*args):
        done = subprocess.run([*COMMAND, "exporters", *args, "--url", server.url], capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else done.stderr

    api.create(feedbackId="refused")
    eventually(lambda: statuses(api)["otlp_http/vendor"]["parked"])
    assert run().splitlines()[1].split()[:10] == "otlp_http/vendor ok 0 0s 0 1 0 HTTP 400: [hidden]".split()  # noqa: SIM905
    assert json.loads(run("otlp_http/vendor", "--parked", "--json"))["feedbackId"] == "refused"
    assert "name one of the exporters: otlp_http/vendor" in run("vendor", "--replay")
    backend.trouble = lambda _: None
    run("otlp_http/vendor", "--replay")
    eventually(lambda: backend.ids == ["refused"])
    run("otlp_http/vendor", "--backfill")
    eventually(lambda: backend.ids == ["refused", "old"])
    assert "over its limit" in server.log and "s3cret" not in server.log
