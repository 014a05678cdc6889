"""The tables' TTLs. ClickHouse's clock cannot be moved, so rows are made older instead."""

import re
import time

import pytest

from otel_feedback.model.requests import DeleteRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import listing
from otel_feedback.service.write import ingest
from otel_feedback.store.clickhouse.database import STAMP_SHIFT
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.statements import records
from tests.support.waiting import eventually

DAY_S = 86_400


@pytest.fixture
def core(clickhouse, open_core):
    return open_core(clickhouse.new_url(**ONE_SERVER))


def rate(core, *ids):
    ingest.receive_logs(core, "t", wire.logs(*(wire.rating(key, trace_id=wire.TRACE) for key in ids)))


def make_older(db, days):
    seconds = days * DAY_S
    for table, change in {
        "entries": f"written - {seconds} AS written",
        "feedback": f"written - {seconds} AS written",
        "changes": f"changed_ms - {seconds * 1000} AS changed_ms",
        "deletions": f"toUInt64(request - {seconds * 1000 << STAMP_SHIFT}) AS request",
    }.items():
        db.run(f"CREATE TABLE older ENGINE = Memory AS SELECT * REPLACE ({change}) FROM {table} FINAL")
        for statement in f"TRUNCATE TABLE {table}", f"INSERT INTO {table} SELECT * FROM older", "DROP TABLE older":
            db.run(statement)


def merge(db):
    eventually(lambda: not db.rows("SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"))
    for table in "entries", "feedback", "changes", "deletions":
        db.run(f"OPTIMIZE TABLE {table} FINAL")


def ttls(db):
    engines = db.rows("SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()")
    return {name: int(found[1]) // DAY_S for name, text in engines if (found := re.search(r"Second\((\d+)", text))}


def test_old_rows_go_and_a_reader_far_behind_gets_all_that_is_left(core):
    db = core.store.db
    rate(core, "old", "deleted", "changed")
    _, _, cursor = listing.changes(core, "t", (), 0, 10)
    deletes.delete_feedback(core, "t", DeleteRequest(["deleted"]))
    make_older(db, 34)
    rate(core, "new")
    ingest.receive_logs(core, "t", wire.logs(wire.rating("changed", 2, {"feedback.action": "replace"})))
    core.store.expire_after(30 * DAY_S, None, pruned_at_s=int(time.time()))
    merge(db)
    rate(core, "deleted")  # a replay
    assert sorted(records(core, "t")) == ["changed", "new"]
    assert [db.value(f"SELECT uniqExact(owner) FROM {table}") for table in ("feedback", "changes", "entries")] == [
        2,
        3,
        3,
    ]
    changes, _, _ = listing.changes(core, "t", (), cursor, 10)
    assert [(c.entry.id, bool(c.entry.sent)) for c in changes] == [("deleted", False), ("new", True), ("changed", True)]


def test_a_jump_of_clickhouses_clock_takes_nothing_that_the_pruner_has_not_passed(core):
    rate(core, "a")
    make_older(core.store.db, 400)
    core.store.expire_after(30 * DAY_S, None, pruned_at_s=int(time.time()) - 400 * DAY_S)
    merge(core.store.db)
    assert list(records(core, "t")) == ["a"]


@pytest.mark.parametrize("then", [60 * DAY_S, None, 999 * 365 * DAY_S])
def test_a_longer_age_or_none_replaces_a_shorter_one(core, then):
    db = core.store.db
    rate(core, "a")
    make_older(db, 29)
    core.store.expire_after(30 * DAY_S, None, pruned_at_s=int(time.time()))
    core.store.expire_after(then, None, pruned_at_s=None)
    make_older(db, 9)
    merge(db)
    assert list(records(core, "t")) == ["a"]


def test_deletion_requests_outlive_feedback_and_traces_and_stay_if_either_does(core):
    db = core.store.db
    deletes.delete_feedback(core, "t", DeleteRequest(["a"]))
    for days, traces_s, kept in (35, 3 * DAY_S, 1), (99, None, 1), (0, 3 * DAY_S, 0):
        core.store.expire_after(30 * DAY_S, traces_s, pruned_at_s=int(time.time()))
        make_older(db, days)
        merge(db)
        assert db.value("SELECT count() FROM deletions") == kept


def test_servers_set_the_ttls_from_their_configuration(clickhouse, start_server, open_core):
    url = clickhouse.new_url(**ONE_SERVER)
    db = open_core(url).store.db
    server = start_server(store_url=url, config={"retention": {"feedback": "30d", "unrated_traces": "1s"}})
    eventually(lambda: ttls(db) == {"changes": 31, "feedback": 31, "entries": 32, "deletions": 33})
    server.stop()
    for ages, at_start in ({"feedback": "40d"}, [41]), ({"feedback": "20d"}, [41]), ({}, []):
        start_server(store_url=url, config={"retention": ages}).stop()
        assert [days for name, days in ttls(db).items() if name in ("changes", "deletions")] == at_start
