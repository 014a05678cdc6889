import os
import re
import subprocess

import pytest
import yaml

from tests.context.test_frameworks import DATA
from tests.support.server import ALL_SCOPES, COMMAND

KEYS = [
    {"name": "all", "key": "key-all", "scopes": ALL_SCOPES},
    {"name": "reader", "key": "key-reader", "scopes": ["read"]},
]


def doctor(server, *options):
    """Its exit code, its output, and the steps that failed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    done = subprocess.run([*COMMAND, "doctor", "--url", server.url, *options], capture_output=True, text=True, env=env)
    assert not done.stderr
    return done.returncode, done.stdout, re.findall(r"^FAIL +(.*?)(?: by http.*)?$", done.stdout, re.M)


def left_behind(api, output):
    trace_id = re.search(r"trace ([0-9a-f]{32})", output)[1]
    return api.list() or api.http.get(f"/traces/{trace_id}").status_code != 404


def test_a_healthy_server_passes_is_left_clean_and_tells_its_refusals(start_server):
    server = start_server(config={"auth": {"keys": KEYS}})
    api = server.api("key-all")
    api.http.post("/feedback", json={"feedback": {"feedbackType": "rating"}})
    code, output, failed = doctor(server, "--key", "key-all")
    assert (code, failed) == (0, [])
    assert "1 × feedback: invalid value" in output
    assert not left_behind(api, output)


def test_a_rated_trace_without_content_gets_its_librarys_setting(start_server):
    server = start_server()
    api = server.api()
    api.send("traces", (DATA / "frameworks" / "haystack-no-content.traces.pb").read_bytes())
    api.create(messageId="message-1")
    for number in range(1, 21):  # later records that are no vote, or have no trace
        api.create(traceId=f"{number:032x}", feedbackSource="evaluator")
        api.create(traceId=f"{number:032x}")
    code, output, _ = doctor(server)
    assert (code, "set HAYSTACK_CONTENT_TRACING_ENABLED=true" in output) == (0, True)


def test_a_wrong_key_a_missing_scope_and_a_stopped_server_are_named(start_server):
    server = start_server(config={"auth": {"keys": KEYS}})
    code, output, _ = doctor(server, "--key", "key-wrong")
    assert (code, "send a known key" in output, "key-wrong" in output) == (1, True, False)
    code, output, failed = doctor(server, "--key", "key-reader")
    assert (code, failed) == (1, ["a span is accepted", "a vote is accepted"])
    assert "lacks the write scope" in output
    server.kill()
    code, output, _ = doctor(server)
    assert (code, "is the server running" in output) == (1, True)


@pytest.mark.parametrize(
    ("dropped", "step"),
    [
        ({"log_conditions": ['log.event_name == "unrelated"']}, None),
        ({"log_conditions": ['log.event_name == "feedback.deleted"']}, "a retraction removes the vote"),
        ({"log_conditions": ['log.event_name != "unrelated"']}, "the vote is stored"),
        ({"trace_conditions": ['span.name != "unrelated"']}, "the span is stored"),
    ],
    ids=["nothing", "deletions", "feedback", "spans"],
)
def test_it_finds_what_a_collector_drops(server, start_collector, tmp_path, dropped, step):
    pipeline = {"receivers": ["otlp"], "processors": ["filter"], "exporters": ["otlp_http"]}
    config = {
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": "${env:COLLECTOR_GRPC_ENDPOINT}"}}}},
        "processors": {"filter": dropped},
        "exporters": {"otlp_http": {"endpoint": server.url, "sending_queue": {"enabled": False}}},
        "service": {"pipelines": {"traces": pipeline, "logs": pipeline}},
    }
    (tmp_path / "collector.yaml").write_text(yaml.safe_dump(config))
    collector = start_collector(tmp_path / "collector.yaml")
    code, output, failed = doctor(server, "--via", f"127.0.0.1:{collector.grpc_port}", "--timeout", "3")
    assert (code, failed) == ((1, [step]) if step else (0, []))
    assert not left_behind(server.api(), output)
