"""Real server processes."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_feedback.errors import ConfigError
from otel_feedback.store.clickhouse import schema
from otel_feedback.store.clickhouse.address import parse_address
from tests.support import wire
from tests.support.clickhouse import ClickHouse
from tests.support.server import COMMAND
from tests.support.waiting import eventually


def stream(rng):
    requests = []
    for number in range(12):
        trace_id, message = f"{number + 1:032x}", f"m{number % 10}"
        run = wire.agent_run(trace_id, f"agent-{number}", message, {"user.id": f"u{number}"}, start_ns=1)
        requests += [("traces", wire.traces(span)) for span in run]
        for second in range(1, 4):
            target = {"trace_id": trace_id} if number % 2 else {}
            attributes = {"feedback.action": rng.choice(["create", "replace"]), "feedback.message.id": message}
            attributes["feedback.review.status"] = rng.choice([None, "reviewed"])
            event = wire.rating(f"f{number}", second, attributes, time_ns=second * 10**9, **target)
            if rng.random() < 0.15:
                event = wire.deletion(f"f{number}", time_ns=second * 10**9)
            requests.append(("logs", wire.logs(event)))
    return requests


def by_id(records):
    return sorted(records, key=lambda record: record["feedbackId"])


def test_two_servers_given_a_shuffled_repeated_stream_converge_on_the_embedded_result(clickhouse, start_server):
    rng, url = random.Random(8), clickhouse.new_url()
    requests, embedded = stream(rng), start_server().api()
    for request in requests:
        embedded.send(*request)
    servers = [start_server(store_url=url) for _ in range(2)]
    apis, polled, cursor = [server.api() for server in servers], {}, "0"

    def poll():
        nonlocal cursor
        delta = apis[1].call("GET", "/feedback", mode="delta", after=cursor, limit=100)
        cursor = delta["deltaCursor"]
        polled.update({record["feedbackId"]: record for record in delta["feedback"]})
        for gone in delta.get("deleted", []):
            polled.pop(gone["feedbackId"], None)
        return by_id(polled.values())

    sends = [(api, request) for api in apis for request in requests]
    with ThreadPoolExecutor(8) as pool:
        for _ in pool.map(lambda send: send[0].send(*send[1]), rng.sample(sends, len(sends))):
            poll()
    expected = by_id(embedded.list())
    assert {record["linkStatus"] for record in expected} == {"linked", "ambiguous"}
    servers[0].kill()
    assert by_id(apis[1].list()) == expected
    eventually(lambda: poll() == expected)


def test_writes_that_wait_together_share_their_inserts(clickhouse, start_server, open_core):
    url = clickhouse.new_url(batch_ms=500)
    api, db = start_server(store_url=url).api(), open_core(url).store.db
    with ThreadPoolExecutor(30) as pool:
        list(pool.map(lambda _: api.create(), range(30)))
    assert api.total() == 30
    assert db.value(f"SELECT max(max_block_number) {schema.OWN_PARTS} AND table = 'feedback'") <= 15


def test_while_clickhouse_is_down_writes_are_refused_retryably(tmp_path, start_server):
    clickhouse = ClickHouse(tmp_path / "clickhouse", real=False)
    try:
        server = start_server(store_url=clickhouse.new_url(fsync="true"))
        api, body = server.api(), wire.logs(wire.rating("during"))
        api.create(feedbackId="before")
        clickhouse.kill()
        refusal = api.post_otlp("logs", body)
        assert (refusal.status_code, "retry-after" in refusal.headers) == (503, True)
        assert api.http.get("/feedback").status_code == 503
        eventually(lambda: api.http.get(f"{server.url}/readyz").status_code == 503)
        clickhouse.start()
        api.send("logs", body)
        assert {record["feedbackId"] for record in api.list()} == {"before", "during"}
        assert "s3cret" not in server.log + refusal.text
    finally:
        clickhouse.close()


def test_a_chdb_folder_keeps_its_data_across_a_kill(tmp_path, start_server):
    server = start_server(store_url=f"chdb://{tmp_path}/chdb")
    server.api().send("traces", wire.traces(*wire.agent_run()))
    server.api().create(traceId=wire.TRACE, comment="Straße 100%")
    server.kill()
    assert [record["entityName"] for record in server.start().api().list(comment="SSE 100%")] == ["helper"]
    assert server.stop() == 0


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(clickhouse):
    url = "clickhouse://tests:hunter2@" + clickhouse.new_url().rpartition("@")[2].removeprefix("clickhouse://")
    command = [*COMMAND, "serve", "--store", url, "--http-port", "0", "--grpc-port", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "AUTHENTICATION_FAILED" in result.stderr) == (1, True)
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgres://u:hunter2@db", "must be clickhouse://"),
        ("clickhouse://u:hunter2/x@db", "percent-encode"),
        ("clickhouse://u:12?hunter2=@db", "percent-encode"),
        ("clickhouse://u:12#hunter2@db", "percent-encode"),
        ("clickhouse://u:hunter2@db/a;b", "database's name"),
        ("clickhouse://u@db?password=hunter2", "no option password"),
        ("clickhouse://u:hunter2@db?settle_ms=soon", "settle_ms"),
        ("clickhouse://u:hunter2@db?cluster=a'b", "cluster"),
        ("chdb://relative", "chdb:///FOLDER"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        parse_address(url)
    assert "hunter2" not in str(refusal.value)


def test_servers_that_start_together_share_one_secret(clickhouse, open_core):
    with ThreadPoolExecutor(3) as pool:
        assert len({core.store.secret for core in pool.map(open_core, [clickhouse.new_url()] * 3)}) == 1


def test_a_newer_schema_is_refused(clickhouse, open_core):
    url = clickhouse.new_url()
    open_core(url).store.db.run("CREATE OR REPLACE VIEW origin AS SELECT 99 AS version, '00' AS secret")
    with pytest.raises(ConfigError, match="schema 99"):
        open_core(url)


def test_a_cluster_gets_replicated_tables_in_statements_that_parse(clickhouse, open_core):
    db = open_core(clickhouse.new_url()).store.db
    for statement in schema.create_statements(parse_address("clickhouse://db?cluster=main")).values():
        parsed = db.value("SELECT formatQuerySingleLine({sql:String})", {"sql": statement})
        assert "ON CLUSTER main" in parsed
        assert "ENGINE = ReplicatedReplacingMergeTree(" in parsed
