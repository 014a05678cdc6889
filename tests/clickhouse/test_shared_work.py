"""Work that one of several servers does, and ClickHouse under strain."""

import os
import tracemalloc
from dataclasses import replace

import pytest

from otel_feedback.errors import Unavailable
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.requests import DeleteTracesRequest
from otel_feedback.model.spans import TraceChunk
from otel_feedback.service.privacy import deletes, erasure, sweep
from otel_feedback.service.summaries import follower
from otel_feedback.service.write import ingest
from otel_feedback.store.clickhouse import database, rows, schema
from otel_feedback.store.clickhouse.address import parse_address
from tests.operations.test_summaries import notes
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.statements import at_write, die


def no_holders(*_):
    return []


@pytest.fixture
def servers(clickhouse, open_core, monkeypatch):
    """Two, with 12 records by Ada, which take several steps to erase."""
    monkeypatch.setattr(sweep, "RECORDS_AT_ONCE", 4)
    url = clickhouse.new_url(**ONE_SERVER)
    first, second = open_core(url), open_core(url)
    first.store.settle_s = second.store.settle_s = 0.01  # or each would take the other for its former self
    ratings = (wire.rating(f"f{n}", 1, {"feedback.author.id": "ada"}) for n in range(12))
    ingest.receive_logs(first, "t", wire.logs(*ratings))
    return first, second


def test_a_receipt_counts_all_though_another_server_looks_for_erasures_to_finish(servers):
    first, second = servers

    def meddle():
        erasure.resume(second, "t", no_holders)
        with pytest.raises(Unavailable, match="under way"):
            erasure.erase(second, "t", EraseRequest("ada"), no_holders)

    with at_write(first, "changes", meddle) as meddled:
        assert erasure.erase(first, "t", EraseRequest("ada"), no_holders).feedback_deleted == 12
    assert meddled


def test_another_server_finishes_an_erasure_once_its_lease_has_run_out(servers):
    first, second = servers
    with at_write(first, "deletions", die), pytest.raises(Unavailable):
        erasure.erase(first, "t", EraseRequest("ada"), no_holders)
    later = replace(second, now_ns=lambda: second.now_ns() + 61 * 10**9)
    assert erasure.erase(later, "t", EraseRequest("ada"), no_holders).feedback_deleted == 12


def test_no_summary_outlives_a_trace_that_is_deleted_as_it_is_written(servers):
    first, second = servers
    ingest.receive_spans(first, "t", wire.traces(*wire.agent_run(attributes={"user.id": "ada"})))
    own = follower.Follower(first, "t")
    own._lease.acquire()
    with at_write(first, "notes", lambda: deletes.delete_traces(second, "t", DeleteTracesRequest([wire.TRACE]))):
        assert own.step(follower.EVER_MS)
    assert notes(first) == {}


def test_with_too_many_parts_a_write_is_refused_and_adds_none(clickhouse, open_core, monkeypatch):
    monkeypatch.setattr(database, "MOST_PARTS", 3)
    core = open_core(clickhouse.new_url(**ONE_SERVER))
    core.store.db.run("SYSTEM STOP MERGES spans")
    for _ in range(3):
        ingest.receive_spans(core, "t", wire.traces(*wire.agent_run()))
    with pytest.raises(Unavailable, match="TOO_MANY_PARTS"):
        ingest.receive_spans(core, "t", wire.traces(*wire.agent_run()))
    assert core.store.db.value(f"SELECT count() {schema.OWN_PARTS} AND table = 'spans'") == 3


@pytest.mark.parametrize(
    ("engine", "options"),
    [("SharedReplacingMergeTree", ""), ("ReplicatedReplacingMergeTree", "?cluster=main&quorum=majority")],
)
def test_where_replicas_may_lag_every_statement_asks_for_sequential_consistency(clickhouse, open_core, engine, options):
    db = open_core(clickhouse.new_url(**ONE_SERVER)).store.db
    db.configure(schema.consistency_settings(engine, parse_address(f"clickhouse://localhost{options}")))
    assert db.value("SELECT getSetting('select_sequential_consistency')")
    assert db.value("SELECT getSetting('lightweight_deletes_sync')") != 2  # which waits for replicas that are down


def test_a_large_chunk_is_stored_whole_in_a_few_times_its_size(clickhouse, open_core):
    store = open_core(clickhouse.new_url(**ONE_SERVER)).store
    chunk = TraceChunk("large", os.urandom(2_000_000) + bytes(9), 1, 2**63 + 1, ("m",), ("thread",))
    tracemalloc.start()
    with store.read("t") as reader:
        rows.add_chunks(reader, [chunk])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (dict(reader.traces(["large"])), reader.arrivals("", 2**62, 9)[0]) == ({"large": chunk.data}, ["large"])
        assert reader.traces_with("message", ["m"]) == {"m": {"large": 2**63 + 1}}
    assert peak < 10 * len(chunk.data)
