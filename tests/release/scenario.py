"""What the release was sent to make the fixtures, and how a ClickHouse database is kept in a file."""

import zipfile
from contextlib import closing

import clickhouse_connect

from otel_feedback.model.ids import vote_id
from otel_feedback.store.clickhouse.address import parse_address
from tests.support import wire
from tests.support.tools import ROOT

DATA = ROOT / "tests" / "data" / "release-0.1.0"
THEN_NS = 1_750_000_000 * 10**9
MLFLOW_TRACE = "d4" * 16
TEXT = {"gen_ai.evaluation.name": "cause", "feedback.text": "Wrong CITY", "feedback.author.id": "ada"}
VOTE = {"feedback.action": "replace", "feedback.author.id": "ada", "feedback.message.id": "m1"}

SPANS = wire.traces(*wire.agent_run(message_id="m1", attributes={"user.id": "ada"}, start_ns=THEN_NS))
DELIVERED = wire.logs(
    wire.rating("linked", 4, {"feedback.message.id": "m1", "feedback.metadata": {"b": 1, "a": [2]}}, time_ns=THEN_NS),
    wire.rating(vote_id("rating", "ada", message_id="m1"), 1, VOTE | {"feedback.tags": ["beta"]}, time_ns=THEN_NS),
    wire.log(TEXT, wire.TRACE, time_ns=THEN_NS),  # its id is derived
    wire.rating("mlflow", 2, {"feedback.trace_id": f"tr-{MLFLOW_TRACE}"}, time_ns=THEN_NS),
    wire.rating("changed", 5, time_ns=THEN_NS),
    wire.rating("deleted", 5, time_ns=THEN_NS),
)
PARKED = wire.logs(wire.rating("parked", time_ns=THEN_NS))
UNDELIVERED = wire.logs(
    wire.rating("changed", 3, {"feedback.action": "replace"}, time_ns=THEN_NS + 1),
    wire.deletion("deleted", time_ns=THEN_NS + 1),
    wire.rating("new", time_ns=THEN_NS),
)


def config(receiver):
    return {"exporters": {"otlp_http": {"endpoint": receiver.endpoint, "rated_traces": True, "wait_for_trace_s": 0}}}


def dump(url, file):
    with _connect(url) as client, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        database = parse_address(url).database
        found = client.query(f"SELECT name, create_table_query FROM system.tables WHERE database = '{database}'")
        for name, statement in found.result_rows:
            archive.writestr(f"{name}.sql", statement.replace(database, "DATABASE_NAME"))
            if name != "origin":
                archive.writestr(f"{name}.native", client.raw_query(f"SELECT * FROM {database}.{name}", fmt="Native"))


def load(file, url):
    with _connect(url) as client, zipfile.ZipFile(file) as archive:
        client.command(f"CREATE DATABASE {(database := parse_address(url).database)}")
        for name in archive.namelist():
            table, content = name.partition(".")[0], archive.read(name)
            if name.endswith(".sql"):
                client.command(content.decode().replace("DATABASE_NAME", database))
            elif content:
                client.raw_insert(f"{database}.{table}", insert_block=content, fmt="Native")


def _connect(url):
    address = parse_address(url)
    place = {"host": address.host, "port": address.port, "secure": address.secure}
    return closing(
        clickhouse_connect.get_client(
            **place, username=address.user, password=address.password, autogenerate_session_id=False
        )
    )
