import pytest

from otel_feedback.model.filters import parse_filter
from otel_feedback.model.requests import AggregateRequest, BatchRequest, BreakdownRequest, PageRequest
from otel_feedback.service import analytics, discovery, ingest, listing, writes
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER

TEXTS = [
    *("a\0b", "it's", '"q"', "100%", "%s", "%(p1)s", "back\\slash", "end\\", "\\N", "NULL", "{tenant:String}"),
    *("tab\t", "line\r\nbreak", "`", "') OR 1 --", "Straße", "İ", "ΣΊΣΥΦΟΣ", "😀", "_", "'😀\\" * 15_000),
]


@pytest.fixture
def core(clickhouse, open_core):
    return open_core(clickhouse.new_url(**ONE_SERVER))


def create(core, tenant, *fields):
    batch = BatchRequest([{"feedbackType": "rating", "value": 1} | own for own in fields])
    assert writes.create_batch(core, tenant, batch).rejected == []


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
