"""What the embedded index keeps in memory, each day's figures and the labels of groups, against plain scans."""

import itertools
import random

import pytest

from otel_feedback.model import filters
from otel_feedback.model.entry import Entry, deletion
from otel_feedback.model.record import Feedback
from otel_feedback.model.times import from_ms
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension
from otel_feedback.store.embedded import EmbeddedStore
from otel_feedback.store.embedded.index import codes, days, labels
from otel_feedback.store.embedded.index.table import IndexTable
from otel_feedback.store.scan import DAY_MS

TENANTS, DAYS, FIRST_MS = ("a", "b"), 12, 20_000 * DAY_MS
CONDITIONS = [
    (),
    (filters.Equals("feedback_type", ("rating",)),),
    (filters.Equals("model", ("m1", "m5", None)), filters.NumberBetween(low=2)),
    (filters.Contains("tags", "t1"),),
    (filters.Not(filters.HasMetadata("plan", "p2")),),
    (filters.Search("late"),),
    (filters.Search("wrong"),),
]
FIGURES = [
    ["count(number)", "sum(number)", "min(number)", "max(ts)", sql.count_of("number < 3")],
    ["count(number)", "count(DISTINCT number)"],
    ["count(*)", "sum(number) / (count(*))"],
]
DIMENSIONS = [[], [Dimension("model")], [Dimension("tags"), Dimension("value")], [Dimension("metadata", "plan")]]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(EmbeddedStore, "_keep_indexed", lambda _: None)
    store = EmbeddedStore(tmp_path)
    yield store
    store.close()


def put(store, tenant, *entries):
    store.write(tenant, lambda tx: tx.put(entries))


def moment(rng):
    """Often at the very edge of a day."""
    return FIRST_MS + rng.randrange(DAYS) * DAY_MS + rng.choice([-1, 0, 1, rng.randrange(DAY_MS)])


def random_entry(rng, version):
    key = f"f{rng.randrange(150)}"
    if rng.random() < 0.2:
        return deletion(key, version)
    model, tag, plan = (rng.choice([None, f"{kind}{rng.randrange(6)}"]) for kind in "mtp")
    record = Feedback(key, from_ms(moment(rng)), rng.choice(["rating", "thumbs"]), rng.choice([1, 2.5, 4, "text"]))
    record.model, record.tags, record.metadata = model, tag and [tag, "all"], plan and {"plan": plan}
    record.comment = rng.choice([None, "late", "wrong"])
    return Entry(key, version, "replace", record)


def random_query(rng):
    conditions, figures, dimensions = map(rng.choice, (CONDITIONS, FIGURES, DIMENSIONS))
    bucket_ms, skip_empty = rng.choice([None, None, DAY_MS // 4, DAY_MS, 5 * DAY_MS // 2]), rng.random() < 0.5

    only_largest = rng.random() < 0.4

    def ask(table, during):
        if dimensions and only_largest:
            key, join = sql.group_key(table, dimensions[0], "own")
            scan = sql.scan(table, conditions + during, [key], figures, most=4, join=join)
            return table.groups(scan._replace(highest_first=True))[:4]
        if not (dimensions or bucket_ms):
            return sql.aggregate(table, conditions + during, figures)
        options = {"dimensions": dimensions, "bucket_ms": bucket_ms, "skip_empty": skip_empty, "limit": 10_000}
        return sorted(map(repr, sql.grouped(table, conditions + during, figures, **options)))

    return ask


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "limits"),
    [
        (0, {}),
        (1, {"_MOST_STRETCHES": 1}),
        (2, {"_MOST_ROWS": 25, "_MOST_ROWS_ADDED": 15}),
        (3, {"_MOST_BYTES": 4000, "_MOST_QUERIES": 5}),
    ],
)
def test_answers_are_those_of_plain_scans(store, monkeypatch, caplog, seed, limits):
    for name, limit in limits.items():
        monkeypatch.setattr(days, name, limit)
    monkeypatch.setattr(codes, "_SMALL_CODES", 8)
    monkeypatch.setattr(labels, "_MOST_LABELS", 20)
    rng, versions = random.Random(seed), itertools.count(1)
    queries = [random_query(rng) for _ in range(12)]

    def plainly(table, ask, during):
        with monkeypatch.context() as patch:
            patch.setattr(IndexTable, "groups", lambda self, scan: self.rows(scan.sql()))
            patch.setattr(table._index, "labels", labels.Labels())
            return ask(table, during)

    def check(tenant):
        ends = sorted([moment(rng), moment(rng)])
        during = tuple(
            filters.During(*(rng.choice([end, end, None]) for end in ends), rng.random() < 0.5, rng.random() < 0.5)
            for _ in range(rng.choice([0, 1, 1, 1, 2]))
        )
        ask = rng.choice(queries)
        found, expected = store.query(tenant, lambda table: (ask(table, during), plainly(table, ask, during)))
        assert found == expected

    for size in [100, 100, *(rng.randrange(1, 4) for _ in range(15))]:
        for tenant in rng.sample(TENANTS, 2 if size > 3 else 1):
            put(store, tenant, *(random_entry(rng, next(versions)) for _ in range(size)))
        for _ in range(12):
            check(rng.choice(TENANTS))
    assert not caplog.records  # a rebuild would have hidden a fault


def vote(number, day, **fields):
    return Entry(f"f{number}", 1, sent=Feedback(f"f{number}", from_ms(FIRST_MS + day * DAY_MS), "rating", 1, **fields))


def test_only_days_that_have_changed_are_read_again(store, monkeypatch):
    asked, rows = [], IndexTable.rows
    monkeypatch.setattr(IndexTable, "rows", lambda self, query: asked.append(query) or rows(self, query))

    def count():
        asked.clear()
        return store.query("a", lambda table: sql.aggregate(table, (), ["count(*)"]))[0]

    put(store, "a", *(vote(day, day) for day in range(5)))
    assert count() == 5
    put(store, "b", vote(0, 1))
    assert (store.query("b", lambda _: None), count(), asked) == (None, 5, [])
    put(store, "a", vote(9, 2))
    assert count() == 6
    [query] = asked
    assert f"ts >= {FIRST_MS + 2 * DAY_MS} AND ts <= {FIRST_MS + 3 * DAY_MS - 1}" in query


@pytest.mark.parametrize("dimension", [Dimension("user_id"), Dimension("tags"), Dimension("metadata", "owner")])
def test_a_deleted_records_text_leaves_memory_without_a_query(store, dimension):
    people = enumerate(["ada", "bob"])
    put(store, "a", *(vote(n, 0, user_id=name, tags=[name], metadata={"owner": name}) for n, name in people))
    store.query("a", lambda table: sql.grouped(table, (), [], dimensions=[dimension], limit=10))
    index = store.indexer()._index
    assert sorted(index.labels.known(index.tenant_code("a"), dimension).values()) == ["ada", "bob"]
    assert not index.labels.known(index.tenant_code("b"), dimension)
    put(store, "a", deletion("f0", 2))
    store.indexer().advance("a", flush=True)
    assert [*index.labels.known(index.tenant_code("a"), dimension).values()] == ["bob"]
