"""The embedded store's index, whose changes wait in memory before they are saved."""

import itertools
import random
import threading
from collections import Counter

import pytest

from otel_feedback.model.entry import Entry
from otel_feedback.model.record import Feedback
from otel_feedback.model.requests import BreakdownRequest
from otel_feedback.model.times import EPOCH
from otel_feedback.service.core import Core
from otel_feedback.service.query import analytics
from otel_feedback.service.write import ingest
from otel_feedback.store.embedded import EmbeddedStore
from otel_feedback.store.embedded.index import buffer, codes, indexer
from otel_feedback.store.embedded.reader import Row
from tests.support import wire

TENANTS = ("a", "b")


@pytest.fixture
def small_steps(monkeypatch):
    """Each limit is met within a few records, and only the test moves the index."""
    monkeypatch.setattr(EmbeddedStore, "_keep_indexed", lambda _: None)
    monkeypatch.setattr(codes, "_SMALL_CODES", 6)
    monkeypatch.setattr(buffer, "_ROWS_AT_ONCE", 4)
    monkeypatch.setattr(buffer, "_MOST_ROWS", 60)
    monkeypatch.setattr(indexer, "_EAGER_ROWS", 1)


def counted(core, tenant, dimension):
    request = BreakdownRequest(feedback_type="rating", aggregation="count", group_by=[dimension])
    return {group.dimensions[dimension]: group.value for group in analytics.breakdown(core, tenant, request).groups}


@pytest.mark.parametrize("seed", range(4))
def test_answers_hold_wherever_staging_saving_and_restarts_fall(tmp_path, small_steps, caplog, seed):
    rng, versions, core = random.Random(seed), itertools.count(1), Core(EmbeddedStore(tmp_path))
    live = {tenant: {} for tenant in TENANTS}

    def change(tenant):
        key, version = f"f{rng.randrange(25)}", {"feedback.version": next(versions)}
        if rng.random() < 0.2:
            live[tenant].pop(key, None)
            return wire.log({"feedback.id": key} | version, event="feedback.deleted")
        user, tag, plan = live[tenant][key] = [rng.choice([None, f"{kind}{rng.randrange(12)}"]) for kind in "utp"]
        fields = {"user.id": user, "feedback.tags": tag and [tag], "feedback.metadata": plan and {"plan": plan}}
        return wire.rating(key, 1, {k: v for k, v in fields.items() if v} | version | {"feedback.action": "replace"})

    for _ in range(120):
        tenant, dice = rng.choice(TENANTS), rng.random()
        assert not ingest.receive_logs(core, tenant, wire.logs(*(change(tenant) for _ in range(7)))).count
        if dice < 0.7:
            assert core.store.indexer().advance(tenant, flush=dice < 0.05)
        elif dice < 0.76:
            core.store.close()
            core = Core(EmbeddedStore(tmp_path))
        elif dice < 0.88:
            asked = rng.choice(TENANTS)
            for at, dimension in enumerate(["userId", "tags", "metadata.plan"]):
                assert counted(core, asked, dimension) == Counter(texts[at] for texts in live[asked].values())
    core.store.close()
    assert not caplog.records  # a rebuild would have hidden a fault


def test_wide_records_fill_the_stage_sooner():
    def is_full(keys):
        buffered = buffer.Buffer(codes.CodeBook(b"secret", ()))
        records = [Feedback(f"f{n}", EPOCH, "rating", 1, metadata=dict.fromkeys(keys, n)) for n in range(600)]
        buffered.add(1, [Row(n, 0, Entry(sent.feedback_id, 1, sent=sent), n) for n, sent in enumerate(records, 1)], 0)
        return buffered.is_full

    assert not is_full(["plan"])
    assert is_full([f"key-{n}" for n in range(250)])


def test_a_long_query_holds_up_no_batch(tmp_path, small_steps):
    core, running, done = Core(EmbeddedStore(tmp_path)), threading.Event(), threading.Event()
    query = threading.Thread(target=core.store.query, args=("a", lambda _: (running.set(), done.wait())))
    query.start()
    try:
        running.wait()
        batch = wire.logs(*(wire.rating(f"f{n}") for n in range(1000)))
        assert not ingest.receive_logs(core, "a", batch).count
        assert not core.store.indexer().advance("a", flush=False)
    finally:
        done.set()
        query.join()
    assert counted(core, "a", "userId") == {None: 1000}
    core.store.close()
