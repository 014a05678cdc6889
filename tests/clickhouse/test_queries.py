import time

import pytest

from otel_feedback.model.filters import parse_filter
from otel_feedback.model.requests import AggregateRequest, BatchRequest, BreakdownRequest, DeleteRequest, PageRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import analytics, discovery, listing
from otel_feedback.service.write import api_writes, ingest
from otel_feedback.store.clickhouse import reconciler, replaced
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.statements import records
from tests.support.waiting import eventually

TEXTS = [
    *("a\0b", "it's", '"q"', "100%", "%s", "%(p1)s", "back\\slash", "end\\", "\\N", "NULL", "{tenant:String}"),
    *("tab\t", "line\r\nbreak", "`", "') OR 1 --", "Straße", "İ", "ΣΊΣΥΦΟΣ", "😀", "_", "'😀\\" * 15_000),
]


@pytest.fixture
def core(clickhouse, open_core):
    return open_core(clickhouse.new_url(**ONE_SERVER))


def create(core, tenant, *fields):
    batch = BatchRequest([{"feedbackType": "rating", "value": 1} | own for own in fields])
    assert api_writes.create_batch(core, tenant, batch).rejected == []


def found(core, tenant, **filters):
    page = listing.page(core, tenant, parse_filter(filters), PageRequest(per_page=100))
    return {record.comment for record in page.feedback}


def test_any_text_stays_text(core):
    tenant = "o'brien\\%s"
    create(core, tenant, *({"comment": t, "value": t, "tags": [t[:50]], "metadata": {t[:50]: t}} for t in TEXTS))
    for text in TEXTS:
        assert found(core, tenant, label=text, tags=text[:50], metadata={text[:50]: text}) == {text}
        assert found(core, tenant, comment=text.upper()) == {
            t for t in TEXTS if text.upper().casefold() in t.casefold()
        }
    assert found(core, tenant, label=TEXTS + [f"{n:01000}" for n in range(900)]) == set(TEXTS)
    assert discovery.values(core, tenant, "label") == sorted(TEXTS)
    assert found(core, "o") == set()


def test_a_changed_vote_counts_once_before_any_merge(core):
    core.store.db.run("SYSTEM STOP MERGES feedback")
    create(core, "t", {"value": 3})
    for second, value in (1, 100), (1, 200), (2, 1), (3, 5):
        attributes = {"feedback.action": "replace", "feedback.version": second * 10**9 + value}
        ingest.receive_logs(core, "t", wire.logs(wire.rating("a", value, attributes, time_ns=second * 10**9)))
        assert core.store.query("t", lambda table: table.number_range("rating")) == (min(value, 3), max(value, 3))
    assert core.store.db.value("SELECT count() FROM feedback WHERE live") == 5
    mean = analytics.aggregate(core, "t", AggregateRequest("avg", feedback_type="rating"))
    assert (mean.value, mean.count) == (4, 2)
    groups = analytics.breakdown(core, "t", BreakdownRequest("count", ["value"], feedback_type="rating")).groups
    assert [(group.dimensions["value"], group.value) for group in groups] == [("3", 1), ("5", 1)]
    assert [summary.scale for summary in discovery.types(core, "t")] == [(1, 5)]


@pytest.fixture
def eager_reconciler(monkeypatch):
    """It trusts all that was written up to its purge, however few rows that is."""
    monkeypatch.setattr(replaced, "WORTH_ROWS", 1)
    monkeypatch.setattr(reconciler, "_OVERLAP_S", 0)


def next_second(core):
    began = core.store.db.now_ms() // 1000
    eventually(lambda: core.store.db.now_ms() // 1000 > began)


def vote(core, key, value, minute=0):
    attributes = {"feedback.action": "replace", "feedback.version": time.time_ns()}
    ingest.receive_logs(core, "t", wire.logs(wire.rating(key, value, attributes, time_ns=(1 + 60 * minute) * 10**9)))


def test_changes_to_rows_that_are_read_without_final_count_once(core, eager_reconciler):
    core.store.db.run("ALTER TABLE feedback MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
    for minute, key in enumerate(("a", "b", "moved", "untouched")):
        vote(core, key, 1, minute)
    vote(core, "a", 2)
    next_second(core)
    eventually(lambda: core.store.reconciler.tick(grace_s=0) or core.store.reconciler.clean_s)
    assert "UNION" in core.store.query("t", lambda table: table.source)
    vote(core, "a", 3)
    vote(core, "moved", 4, minute=9)
    deletes.delete_feedback(core, "t", DeleteRequest(["b"]))
    assert {key: record.value for key, record in records(core, "t").items()} == {"a": 3, "moved": 4, "untouched": 1}
    groups = analytics.breakdown(core, "t", BreakdownRequest("sum", ["tags"], feedback_type="rating")).groups
    assert [(group.value, group.count) for group in groups] == [(8, 3)]


def test_rows_are_not_read_without_final_while_an_insert_that_was_repeated_is_unmerged(core, eager_reconciler):
    db = core.store.db
    db.run("ALTER TABLE feedback MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
    vote(core, "a", 1)
    next_second(core)
    until_s = db.now_ms() // 1000
    assert replaced.can_advance(db, 0, until_s)
    db.run("INSERT INTO feedback SELECT * FROM feedback")
    assert not replaced.can_advance(db, 0, until_s)


def test_lookups_read_few_granules(core):
    for start in range(1, 3000, 1000):
        create(core, "t", *({"feedbackId": f"f{n}", "traceId": f"{n:032x}"} for n in range(start, start + 1000)))
    db, plans = core.store.db, []
    db.run("OPTIMIZE TABLE entries FINAL")
    with core.store.read("t") as reader:
        select = reader.select
        reader.select = lambda sql: plans.extend(select(f"EXPLAIN ESTIMATE {sql}")) or select(sql)
        assert len(reader.get(["f7"])) == len(reader.feedback_on(trace_ids=[f"{7:032x}"])) == 1
    assert (
        db.value(
            "SELECT sum(marks) FROM system.parts WHERE database = currentDatabase() AND table = 'entries' AND active"
        )
        > 20
    )
    assert len(plans) == 3
    assert all(marks <= 2 for *_, marks in plans)
