import subprocess

import pytest

from otel_feedback.errors import ConfigError
from otel_feedback.model.requests import DeleteTracesRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import listing
from otel_feedback.service.write import ingest
from otel_feedback.store import migration
from otel_feedback.store.clickhouse.address import parse_address
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.otlp_receiver import HttpReceiver
from tests.support.server import COMMAND
from tests.support.statements import records
from tests.support.waiting import eventually
from tests.support.wire import TRACE

GONE = "c2" * 16
ON_GONE = wire.logs(wire.rating("gone", trace_id=GONE), wire.rating("never stored", trace_id=GONE))


@pytest.fixture
def source(open_core):
    core = open_core(None)
    for tenant in "one", "two":
        run = wire.agent_run(message_id="m", attributes={"gen_ai.conversation.id": "chat"})
        ingest.receive_spans(core, tenant, wire.traces(*run, *wire.agent_run(GONE)))
        ingest.receive_logs(
            core, tenant, wire.logs(wire.rating("a", trace_id=TRACE), wire.rating("gone", trace_id=GONE))
        )
        deletes.delete_traces(core, tenant, DeleteTracesRequest([GONE]))
        core.store.write(tenant, lambda tx: tx.put_notes("any", {"key": b"\0\xff"}))
    return core


def contents(core, tenant):
    with core.store.read(tenant) as reader:
        return (
            [(change.seq, change.changed_ms, change.entry) for change in reader.changes(0, 100)],
            (dict(reader.traces([TRACE, GONE])), reader.arrivals("", 2**62, 100)),
            (reader.traces_with("message", ["m"]), reader.traces_with("thread", ["chat"])),
            (reader.scan_notes("markers", "", 100), reader.scan_notes("any", "", 100)),
            records(core, tenant),
        )


def interrupt(done, total):
    raise KeyboardInterrupt


def test_an_interrupted_migration_goes_on_and_moves_everything(source, clickhouse, open_core, monkeypatch):
    monkeypatch.setattr(migration, "BATCH_BYTES", 3000)
    url, reports = clickhouse.new_url(**ONE_SERVER), []
    with pytest.raises(KeyboardInterrupt):
        migration.migrate(source.store, parse_address(url), interrupt)
    with pytest.raises(ConfigError, match="unfinished"):
        open_core(url)
    counts = migration.migrate(source.store, parse_address(url), lambda *report: reports.append(report))
    assert reports[0][0] > 2
    assert reports[-1] == (sum(counts.values()),) * 2
    target = open_core(url)
    assert target.store.tenants() == ["one", "two"]
    for tenant in "one", "two":
        assert contents(target, tenant) == contents(source, tenant)

    _, _, cursor = listing.changes(source, "one", (), 0, 1)
    ingest.receive_logs(target, "one", ON_GONE)
    ingest.receive_logs(target, "one", wire.logs(wire.rating("b", 5, {"feedback.message.id": "m"})))
    changes, _, _ = listing.changes(target, "one", (), cursor, 10)
    assert [(change.entry.id, change.entry.trace_id) for change in changes] == [("gone", None), ("b", TRACE)]


def test_a_source_that_changed_between_runs_and_a_database_in_use_are_refused(source, clickhouse, open_core):
    address, used = parse_address(clickhouse.new_url()), clickhouse.new_url()
    with pytest.raises(KeyboardInterrupt):
        migration.migrate(source.store, address, interrupt)
    ingest.receive_logs(source, "one", wire.logs(wire.deletion("a")))
    with pytest.raises(ConfigError, match="has changed"):
        migration.migrate(source.store, address, interrupt)
    open_core(used)
    with pytest.raises(ConfigError, match="in use"):
        migration.migrate(source.store, parse_address(used), interrupt)


def test_after_the_command_an_exporter_sends_what_was_pending_and_nothing_else(clickhouse, start_server):
    with HttpReceiver() as backend:
        config = {"exporters": {"otlp_http": {"endpoint": backend.endpoint}}}
        old, url = start_server(config=config), clickhouse.new_url()
        old.api().create(feedbackId="sent")
        eventually(lambda: old.api().call("GET", "/exporters")["exporters"][0]["delivered"])
        old.stop()
        old.config = {}
        old.start().api().create(feedbackId="pending")
        command = [*COMMAND, "migrate", "--data", old.data, "--store", url]
        assert "another otel-feedback server" in subprocess.run(command, capture_output=True, text=True).stderr
        old.stop()
        assert "Copied 2 records" in subprocess.run(command, capture_output=True, text=True, check=True).stdout

        start_server(store_url=url, config=config)
        receiver = start_server(store_url=url)
        receiver.api().create(feedbackId="from a server that died")
        receiver.kill()
        eventually(lambda: len(backend.entries) >= 3)
        assert [entry.id for entry in backend.entries] == ["sent", "pending", "from a server that died"]
