"""A jump of the server's clock sets off no pruning, and hides no arrival from what follows them."""

import time
from contextlib import closing

import pytest

from otel_feedback.service.core import Core
from otel_feedback.service.privacy import retention
from otel_feedback.service.privacy.clock import RetentionClock
from otel_feedback.service.privacy.policy import Retention
from otel_feedback.store import migration
from otel_feedback.store.clickhouse.address import parse_address
from otel_feedback.store.embedded import EmbeddedStore
from otel_feedback.store.opening import open_store
from tests.operations.test_retention import DAY, TRACES, listed, send, send_spans, stored
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER

HOUR = DAY // 24


class Host:
    """A server on a clock that the test sets."""

    def __init__(self, folder):
        self.folder, self.now = folder, time.time_ns()
        self.start()

    def start(self):
        ages = Retention(unrated_traces="3d", feedback="30d")
        self.core = Core(EmbeddedStore(self.folder), now_ns=lambda: self.now, retention=ages)
        self.clock = RetentionClock(self.core)
        self.core.doubted_ns = self.clock.doubted_ns
        self.clock.now_ns()

    def jump(self, length, restart=False):
        self.now += length
        if restart:
            self.core.store.close()
            self.start()
        retention.prune(self.core, "t", now_ns=self.clock.now_ns())

    def run(self, length):
        for _ in range(length // (HOUR // 6)):
            self.now += HOUR // 6
            self.clock.now_ns()
        self.jump(10**9)


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = Host(tmp_path)
    monkeypatch.setattr(time, "time_ns", lambda: host.now)
    yield host
    host.core.store.close()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("length", [400 * DAY, -400 * DAY], ids=["ahead", "behind"])
def test_a_jump_and_its_correction_prune_nothing_early_nothing_late_and_skip_no_arrival(host, length, restart):
    send(host.core, wire.rating("before"))
    cursor = ""
    for key, step in zip(TRACES, [0, length, -length], strict=False):
        host.jump(step + 10**9, restart)
        send_spans(host.core, key)
        with host.core.store.read("t") as reader:
            arrived, cursor = reader.arrivals(cursor, host.now // 10**6 + 60_000, 9)
        assert arrived == [key]
    host.run(2 * DAY)
    assert (stored(host.core), listed(host.core)) == (TRACES[:3], ["before"])
    host.run(DAY + HOUR)
    assert stored(host.core) == []


def test_a_vote_from_a_right_clock_is_not_too_old_during_a_jump(host):
    vote = wire.rating("vote")
    host.now += 400 * DAY
    assert (send(host.core, vote).count, listed(host.core)) == (0, ["vote"])


def test_a_long_stop_counts_towards_ages_after_a_day(host):
    send_spans(host.core, TRACES[0])
    host.jump(9 * DAY, restart=True)
    send_spans(host.core, TRACES[1])
    host.run(23 * HOUR)
    assert stored(host.core) == TRACES[:2]
    host.run(2 * HOUR)
    assert stored(host.core) == TRACES[1:2]


def test_a_change_made_during_a_jump_does_not_hold_up_the_expiry_of_later_ones(host):
    for name, step in ("during", 400 * DAY), ("after", -400 * DAY):
        host.jump(step)
        send(host.core, wire.rating(name, 1, {"feedback.version": host.now}, time_ns=host.now + 999 * DAY))
    for days, left in (29, ["after", "during"]), (2, []):
        host.now += days * DAY
        retention.prune(host.core, "t")
        assert listed(host.core) == left


def test_a_chunk_that_takes_a_deleted_ones_place_in_the_same_millisecond_still_arrives(host):
    send_spans(host.core, TRACES[0])
    with host.core.store.read("t") as reader:
        cursor = reader.last_arrival()
    host.core.store.write("t", lambda tx: tx.delete_spans(TRACES))
    send_spans(host.core, TRACES[1])
    with host.core.store.read("t") as reader:
        assert reader.arrivals(cursor, 2**62, 9)[0] == TRACES[1:2]


def test_arrivals_go_on_in_order_after_a_move_to_clickhouse(clickhouse, tmp_path, monkeypatch):
    url, ahead = clickhouse.new_url(**ONE_SERVER), time.time_ns() + 400 * DAY
    with closing(EmbeddedStore(tmp_path)) as source:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda: ahead)
            send_spans(Core(source), TRACES[0])
        with source.read("t") as reader:
            cursor = reader.last_arrival()
        migration.migrate(source, parse_address(url), lambda *_: None)
    with closing(open_store(url, None)) as store:
        send_spans(Core(store), TRACES[1])
        with store.read("t") as reader:
            assert reader.arrivals(cursor, time.time_ns() // 10**6 + 60_000, 9)[0] == TRACES[1:2]
