import pytest

from otel_feedback.errors import Unavailable
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest, ReviewRequest
from otel_feedback.service.privacy import deletes, erasure
from otel_feedback.service.query import listing
from otel_feedback.service.write import api_writes, ingest
from otel_feedback.store.clickhouse.deletions import unapplied
from otel_feedback.store.clickhouse.schema import create_statements
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.statements import at_write, die, records
from tests.support.waiting import eventually
from tests.support.wire import TRACE


@pytest.fixture
def core(clickhouse, open_core):
    core = open_core(clickhouse.new_url(**ONE_SERVER))
    ingest.receive_spans(core, "t", wire.traces(*wire.agent_run(attributes={"user.id": "SPAN-TEXT"})))
    vote(core, "a", "FIRST-TEXT", trace_id=TRACE)
    return core


def vote(core, key, comment, **fields):
    attributes = {"feedback.action": "replace", "gen_ai.evaluation.explanation": comment}
    ingest.receive_logs(core, "t", wire.logs(wire.rating(key, 1, attributes, **fields)))


def delete_feedback(core):
    deletes.delete_feedback(core, "t", DeleteRequest(["a"]))


def delete_trace(core):
    deletes.delete_traces(core, "t", DeleteTracesRequest([TRACE]))


def is_stored(core, text):
    """In any column of any row, hidden ones included."""
    db = core.store.db
    scans = (
        f"SELECT 1 FROM {table} WHERE position(toString(tuple(*)), '{text}')" for table in create_statements(db.address)
    )
    return any(db.rows(sql, apply_deleted_mask=0) for sql in scans)


def stop_merges(core):
    for table in create_statements(core.store.db.address):
        core.store.db.run(f"ALTER TABLE {table} MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")


RETRIES = {
    "calling again": lambda core, delete: delete(core),
    "a review": lambda core, _: api_writes.review(core, "t", "a", ReviewRequest("reviewed")),
    "the reconciler": lambda core, _: core.store.reconciler.tick(grace_s=0),
}


@pytest.mark.parametrize("retry", RETRIES)
@pytest.mark.parametrize(("delete", "failing"), [(delete_feedback, "entries"), (delete_trace, "DELETE")])
def test_a_failed_deletion_leaves_the_feedback_visible_until_it_is_retried(core, delete, failing, retry):
    with pytest.raises(Unavailable), at_write(core, failing, die):
        delete(core)
    assert (list(records(core, "t")), len(unapplied(core.store.db))) == (["a"], 1)
    RETRIES[retry](core, delete)
    assert records(core, "t") == {}
    core.store.reconciler.tick(grace_s=0)
    with core.store.read("t") as reader:
        assert (bool(reader.existing_traces([TRACE])), unapplied(core.store.db)) == (delete is delete_feedback, [])


def test_a_retried_deletion_spares_a_vote_cast_since(core):
    with pytest.raises(Unavailable), at_write(core, "entries", die):
        delete_feedback(core)
    vote(core, "a", "again")
    core.store.reconciler.tick(grace_s=0)
    assert (records(core, "t")["a"].comment, unapplied(core.store.db)) == ("again", [])


def test_the_purge_removes_old_text_and_changes_no_answer(core):
    stop_merges(core)
    vote(core, "b", "CHANGED-TEXT")
    vote(core, "b", "KEPT-TEXT")
    erasure.erase(core, "t", EraseRequest("SPAN-TEXT"), lambda *_: [])
    removed, before = ["FIRST-TEXT", "first-text", "SPAN-TEXT", "CHANGED-TEXT"], records(core, "t")
    assert list(before) == ["b"]
    assert all(is_stored(core, text) for text in removed)
    core.store.reconciler.tick()
    eventually(lambda: not any(is_stored(core, text) for text in removed))
    assert is_stored(core, "KEPT-TEXT")
    assert records(core, "t") == before


def test_after_a_purge_the_feed_holds_each_id_once_and_a_reader_far_behind_misses_nothing(core):
    _, _, cursor = listing.changes(core, "t", (), 0, 10)
    for comment in "one", "two", "three":
        vote(core, "b", comment)
    delete_feedback(core)
    core.store.reconciler.tick()
    eventually(lambda: core.store.db.value("SELECT count() FROM changes") == 2)
    changes, _, _ = listing.changes(core, "t", (), cursor, 10)
    assert [(c.entry.id, c.entry.sent and c.entry.sent.comment) for c in changes] == [("b", "three"), ("a", None)]
