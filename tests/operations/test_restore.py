import subprocess
import sys
from contextlib import closing

import pytest

from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.model.requests import DeltaRequest
from otel_feedback.service.core import Core
from otel_feedback.service.query import listing
from otel_feedback.service.write import ingest
from otel_feedback.store.base import RESTORED
from otel_feedback.store.embedded import EmbeddedStore, backup
from otel_feedback.store.opening import open_store
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.server import COMMAND


def rate(store, *ids, tenant="t"):
    """Gives the cursor after them."""
    ingest.receive_logs(Core(store), tenant, wire.logs(*map(wire.rating, ids)))
    return listing.delta(Core(store), tenant, (), DeltaRequest()).delta_cursor


def poll(store, cursor, tenant="t"):
    return [record.feedback_id for record in listing.delta(Core(store), tenant, (), DeltaRequest(cursor)).feedback]


def test_only_cursors_from_after_the_backup_are_refused_however_far_the_restored_feed_has_come(tmp_path):
    with closing(EmbeddedStore(tmp_path / "first")) as store:
        good = rate(store, "a")
        backup.back_up(tmp_path / "first", tmp_path / "backup")
        lost = [("t", rate(store, "b", "c")), ("new", rate(store, "b", tenant="new"))]
    for name in "second", "third":
        backup.restore(tmp_path / "backup", tmp_path / name)
        with closing(EmbeddedStore(tmp_path / name)) as store:
            own = rate(store, "x")
            rate(store, "y", "z")
            rate(store, "y", "z", tenant="new")
            assert (poll(store, good), poll(store, own)) == (["x", "y", "z"], ["y", "z"])
            for tenant, cursor in lost:
                with pytest.raises(InvalidInput, match="list again"):
                    poll(store, cursor, tenant)
            assert store.tenants(RESTORED) == ["t"]
            lost.append(("t", own))


@pytest.mark.slow
@pytest.mark.parametrize("step", ["shutil.copyfile", "_mark_restored"])
def test_a_killed_restore_leaves_a_folder_that_is_refused_until_the_restore_is_run_again(tmp_path, step):
    file, folder = tmp_path / "backup", tmp_path / "restored"
    with closing(EmbeddedStore(tmp_path / "first")) as store:
        rate(store, "a")
        backup.back_up(tmp_path / "first", file)
    dying = f"""
import os, pathlib, sys
from otel_feedback.store.embedded import backup
backup.{step} = lambda *_: os._exit(9)
backup.restore(*map(pathlib.Path, sys.argv[1:]))
"""
    assert subprocess.run([sys.executable, "-c", dying, file, folder]).returncode == 9
    with pytest.raises(ConfigError, match="run otel-feedback restore again"):
        EmbeddedStore(folder)
    backup.restore(file, folder)
    with closing(EmbeddedStore(folder)) as store:
        assert poll(store, "0") == ["a"]


def test_a_restored_clickhouse_database_is_marked_likewise(clickhouse):
    url = clickhouse.new_url(**ONE_SERVER)
    with closing(open_store(url, None)) as store:
        good = rate(store, "a")
        lost = str(store.db.stamps(1)[0])
        done = subprocess.run([*COMMAND, "restore", "--store", url], capture_output=True, text=True)
        assert "exporters --resume" in done.stdout, done.stderr
        assert (poll(store, rate(store, "x")), poll(store, good), store.tenants(RESTORED)) == ([], ["x"], ["t"])
        with pytest.raises(InvalidInput, match="list again"):
            poll(store, lost)
