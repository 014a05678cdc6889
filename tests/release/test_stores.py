"""Stores that the release wrote, each with an exporter in mid-feed, open whole and send nothing again."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest

from otel_feedback.model.ids import own_vote_id
from otel_feedback.model.record import FIELDS_BY_JSON_NAME
from otel_feedback.store.clickhouse import history, schema
from otel_feedback.store.opening import open_store
from tests.release import scenario
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.otlp_receiver import HttpReceiver
from tests.support.waiting import eventually

SHOWN = json.loads((scenario.DATA / "shown.json").read_text())


@pytest.fixture
def receiver():
    with HttpReceiver() as own:
        yield own


@pytest.fixture
def upgraded(new_store_url, start_server, receiver, tmp_path):
    """Today's server on the release's store, and what the release showed."""
    if url := new_store_url():
        scenario.load(scenario.DATA / "clickhouse.zip", url)
        return start_server(store_url=url, config=scenario.config(receiver)).api(), SHOWN["clickhouse"]
    shutil.unpack_archive(scenario.DATA / "embedded.zip", tmp_path / "old")
    return start_server(args=["--data", str(tmp_path / "old")], config=scenario.config(receiver)).api(), SHOWN[
        "embedded"
    ]


def test_it_opens_whole_and_sends_only_what_was_still_to_go(upgraded, receiver):
    api, shown = upgraded
    records = sorted(api.list(), key=lambda record: record["feedbackId"])
    assert [{name: new[name] for name in old} for new, old in zip(records, shown["records"], strict=True)] == shown[
        "records"
    ]
    assert (api.total(tags="beta"), api.total(search="city"), api.total(reviewStatus="reviewed")) == (1, 1, 1)
    delta = api.call("GET", "/feedback", mode="delta", after=shown["cursor"])
    assert sorted(change["feedbackId"] for change in delta["feedback"] + delta["deleted"]) == [
        "changed",
        "deleted",
        "new",
    ]

    head = api.call("GET", "/feedback")["deltaCursor"]
    api.send("logs", wire.logs(wire.log(scenario.TEXT, wire.TRACE, time_ns=scenario.THEN_NS)))
    api.send("logs", scenario.UNDELIVERED)
    assert api.total() == len(records)
    assert api.call("GET", "/feedback", mode="delta", after=head, feedbackType="rating")["feedback"] == []

    eventually(lambda: len(receiver.entries) >= 3)
    assert api.call("GET", "/exporters/otlp_http/parked")["parked"][0]["feedbackId"] == "parked"
    api.create(feedbackId="marker", inputTokens=7, tools=["search"])
    eventually(lambda: "marker" in [entry.id for entry in receiver.entries])
    assert sorted(entry.id for entry in receiver.entries) == ["changed", "deleted", "marker", "new"]
    assert {request.path for request in receiver.requests} == {"/v1/logs"}
    assert api.total(inputTokens=7, tools="search") == 1


def test_its_feedback_gains_from_todays_rules(upgraded):
    api, _ = upgraded
    name = {"message_id": "m1", "trace_id": wire.TRACE}
    retraction = {"feedback.id": own_vote_id("rating", "ada", **name), "feedback.trace_id": wire.TRACE}
    api.send("logs", wire.logs(wire.log(retraction, event="feedback.deleted")))
    assert api.total(tags="beta") == 0
    api.send("traces", wire.traces(*wire.agent_run(scenario.MLFLOW_TRACE)))
    assert api.call("POST", "/rehydrate", {})["changed"]
    assert [record["entityName"] for record in api.list(traceId=f"tr-{scenario.MLFLOW_TRACE}")] == ["helper"]


@pytest.fixture
def old_database(clickhouse):
    scenario.load(scenario.DATA / "clickhouse.zip", url := clickhouse.new_url(**ONE_SERVER))
    return url


@pytest.mark.slow
def test_several_servers_upgrade_one_database_at_once(old_database):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(lambda _: open_store(old_database, None), range(4)))
    db = stores[0].db
    columns = {name for (name,) in db.rows("SELECT name FROM system.columns WHERE database = currentDatabase()")}
    assert (db.value("SELECT version FROM origin"), columns >= schema.FEEDBACK.keys()) == (schema.VERSION, True)
    assert len({store.secret for store in stores}) == 1
    for store in stores:
        store.close()


@pytest.mark.slow
def test_a_finished_write_stays_finished_when_the_fields_move(old_database, monkeypatch):
    monkeypatch.setattr(history, "_encode", msgspec.json.Encoder(order="sorted").encode)
    with closing(open_store(old_database, None)) as store, store.read("default") as reader:
        found = reader.histories(reader.keys.id.many(["linked", "changed", "deleted"])).values()
    assert [(len(own.states) > 1, own.is_finished) for own in found] == [(True, True)] * 3


def test_no_field_of_the_release_is_gone():
    assert SHOWN["embedded"]["records"][0].keys() <= FIELDS_BY_JSON_NAME.keys()
