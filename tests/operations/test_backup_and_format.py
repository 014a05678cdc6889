import gzip
import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from otel_feedback.errors import ConfigError
from otel_feedback.model.requests import DeleteRequest
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import listing
from otel_feedback.store.embedded import EmbeddedStore, backup, schema, upgrade
from tests.operations.make_fixture import FIXTURE, RECORDS
from tests.support import wire
from tests.support.server import COMMAND


@pytest.fixture
def folder(tmp_path):
    """A data folder in format 1."""
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "feedback.sqlite").write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    return tmp_path / "old"


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=60)


def format_of(path):
    with closing(apsw.Connection(str(path))) as db:
        return db.pragma("user_version")


def test_a_backup_taken_under_load_restores_all_that_was_acknowledged_before_it(server, start_server, tmp_path):
    api, file = server.api(), tmp_path / "backup"
    api.send("traces", wire.traces(*wire.agent_run()))
    api.send("logs", wire.logs(*(wire.rating(f"f{n}", trace_id=wire.TRACE) for n in range(50)), wire.deletion("f0")))
    before = api.list()
    with ThreadPoolExecutor(1) as pool:
        backing_up = pool.submit(run, "backup", file, "--data", server.data)
        for _ in itertools.takewhile(lambda _: not backing_up.done(), itertools.count()):
            api.create(feedbackType="meanwhile")
    assert backing_up.result().returncode == 0, backing_up.result().stderr
    assert file.stat().st_mode & 0o077 == 0
    assert run("restore", file, "--data", tmp_path / "restored").returncode == 0
    restored = start_server(args=["--data", str(tmp_path / "restored")]).api()
    restored.send("logs", wire.logs(wire.rating("f0")))
    assert restored.list(feedbackType="rating") == before
    assert restored.call("GET", f"/traces/{wire.TRACE}") == api.call("GET", f"/traces/{wire.TRACE}")


def test_backup_and_restore_overwrite_nothing_and_refuse_damage(folder, tmp_path):
    good, cut, new = tmp_path / "good", tmp_path / "cut", tmp_path / "new"
    backup.back_up(folder, good)
    cut.write_bytes(good.read_bytes()[:-5000])
    for action, source, target, cause in [
        (backup.back_up, folder, good, "exists already"),
        (backup.back_up, folder, folder / "copy", "outside the data folder"),
        (backup.back_up, folder, new / "copy", "No such file"),
        (backup.back_up, new, tmp_path / "copy", "there is no"),
        (backup.restore, good, folder, "not empty"),
        (backup.restore, cut, new, "damaged"),
        (backup.restore, FIXTURE, new, "not an otel-feedback store"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            action(source, target)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut", "good", "old"]


def test_format_1_opens_with_its_records_traces_and_markers(folder, start_server):
    api = start_server(args=["--data", str(folder)]).api()
    api.send("logs", RECORDS)
    shown = {r["feedbackId"]: (r["value"], r["entityName"], r["reviewStatus"], r["comment"]) for r in api.list()}
    assert shown == {"linked": (4, "helper", "reviewed", "Très bien"), "pending": (2, None, "needs-review", None)}
    assert api.total(comment="TRÈS") == api.total(tags="beta") == 1
    assert api.get(api.create(messageId="m1"))["model"] == "model-1"
    api.send("traces", wire.traces(*wire.agent_run("c1" * 16)))
    assert api.get("pending")["linkStatus"] == "linked"


def test_the_fixture_has_todays_tables_or_the_format_number_has_risen(folder, tmp_path):
    def tables(data):
        EmbeddedStore(data).close()
        with closing(apsw.Connection(str(data / "feedback.sqlite"))) as db:
            return sorted(
                (name, "".join(sql.split()))
                for name, sql in db.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL")
            )

    assert tables(folder) == tables(tmp_path / "new")


def test_a_newer_format_is_refused_untouched(folder):
    with closing(apsw.Connection(str(folder / "feedback.sqlite"))) as db:
        db.pragma("user_version", schema.FORMAT_VERSION + 1)
    before = (folder / "feedback.sqlite").read_bytes()
    with pytest.raises(ConfigError, match="upgrade otel-feedback"):
        EmbeddedStore(folder)
    assert (folder / "feedback.sqlite").read_bytes() == before


@pytest.fixture
def next_format(monkeypatch):
    monkeypatch.setattr(schema, "FORMAT_VERSION", 2)
    monkeypatch.setitem(upgrade.STEPS, 1, lambda db: db.execute("CREATE TABLE added (x)"))


def test_a_format_change_makes_a_backup_first_which_the_next_deletion_removes(folder, next_format):
    core = Core(EmbeddedStore(folder))
    assert (format_of(folder / "format-1.backup"), format_of(folder / "feedback.sqlite")) == (1, 2)
    assert listing.get(core, "default", "linked")
    deletes.delete_feedback(core, "default", DeleteRequest(["linked"]))
    core.store.close()
    assert not (folder / "format-1.backup").exists()


@pytest.mark.parametrize("failing", ["backup", "step"])
def test_the_format_stays_if_the_backup_or_the_step_fails(folder, next_format, monkeypatch, failing):
    if failing == "backup":
        (folder / "format-1.backup.partial").mkdir()
    else:
        monkeypatch.setitem(upgrade.STEPS, 1, lambda db: db.execute("DELETE FROM entries; SELECT nonsense"))
    with pytest.raises(ConfigError):
        EmbeddedStore(folder)
    with closing(apsw.Connection(str(folder / "feedback.sqlite"))) as db:
        assert (db.pragma("user_version"), db.execute("SELECT count(*) FROM entries").get) == (1, 7)
