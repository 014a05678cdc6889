"""A store restored from a backup."""

import subprocess

import pytest

from otel_feedback.exporters.engine import requests
from otel_feedback.exporters.engine.status import destinations_holding
from otel_feedback.store.base import RESTORED
from tests.exporters.conftest import TENANT
from tests.support.cli import Cli
from tests.support.server import COMMAND
from tests.support.waiting import eventually
from tests.support.wire import rating


def test_a_restored_store_sends_nothing_until_it_is_resumed(rig, backend):
    rig.start("otlp_http", backend.config())
    rig.send(rating("erased-since"), rating("kept"))
    rig.core.store.write(TENANT, lambda tx: tx.put_notes(RESTORED, {"mark": b"1"}))
    requests.backfill(rig.core, TENANT, "otlp_http", requests.BackfillRequest())
    rig.run(rig.start("otlp_http", backend.config()), after_s=3600)
    assert (backend.requests, rig.status().state) == ([], "held")
    assert destinations_holding(rig.core, TENANT, ["erased-since"]) == ["otlp_http"]
    rig.delete("erased-since")
    requests.resume(rig.core, TENANT)
    rig.run()
    assert [(entry.id, entry.action) for entry in backend.entries] == [("kept", "create"), ("erased-since", "delete")]
    assert rig.status().state == "ok"


@pytest.mark.slow
def test_deleting_what_was_exported_after_the_backup_reaches_the_destination(start_server, backend, tmp_path):
    server = start_server(config={"exporters": {"otlp_http": backend.config()}})
    api, backup, restored = server.api(), tmp_path / "backup.sqlite", tmp_path / "restored"
    backend.trouble = lambda _: (401, {}, b"")
    api.create(feedbackId="in-backup", comment="private")
    eventually(lambda: api.call("GET", "/exporters")["exporters"][0]["state"] == "paused")
    subprocess.run([*COMMAND, "backup", backup, "--data", server.data], check=True)
    backend.trouble = lambda _: None
    api.create(feedbackId="after-backup")
    eventually(lambda: len(backend.ids) == 2)
    server.stop()

    subprocess.run([*COMMAND, "restore", backup, "--data", restored], check=True)
    server.args = ["--data", str(restored)]
    cli = Cli(server.start().api())
    eventually(lambda: "exporters --resume" in server.log)
    server.kill()
    server.start()
    assert all(word in cli("exporters").stdout for word in (" held ", "exporters --resume"))
    server.api().call("DELETE", "/feedback", {"feedbackIds": ["in-backup", "after-backup"]})
    assert "Resumed otlp_http" in cli("exporters", "--resume").stderr
    eventually(lambda: len(backend.ids) == 4)
    assert {(entry.id, entry.action) for entry in backend.entries[2:]} == {
        ("in-backup", "delete"),
        ("after-backup", "delete"),
    }
