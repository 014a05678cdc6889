"""Pollers with a settle window."""

import time

import pytest

from otel_feedback.errors import Unavailable
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.filters import parse_filter
from otel_feedback.model.requests import PageRequest
from otel_feedback.service.privacy import erasure
from otel_feedback.service.query import export, listing
from otel_feedback.service.write import ingest
from tests.support import wire
from tests.support.statements import at_write, before_each_write
from tests.support.waiting import eventually


def rate(core, *ids, **fields):
    ingest.receive_logs(core, "t", wire.logs(*(wire.rating(key, **fields) for key in ids)))


class Poller:
    def __init__(self, core):
        self.core, self.cursor, self.ids = core, 0, []

    def poll(self):
        changes, _, self.cursor = listing.changes(self.core, "t", (), self.cursor, 100)
        self.ids += [change.entry.id for change in changes]
        return self.ids


@pytest.fixture
def pair(clickhouse, open_core):
    url = clickhouse.new_url(settle_ms=1000)
    return open_core(url), open_core(url)


def test_lists_and_exports_show_a_write_while_the_feed_still_waits(clickhouse, open_core):
    core = open_core(clickhouse.new_url(settle_ms=60_000))
    rate(core, "a")
    page = listing.page(core, "t", (), PageRequest())
    assert (page.pagination.total, page.delta_cursor, Poller(core).poll()) == (1, "0", [])
    for conditions in (), parse_filter({"feedbackType": "rating"}):
        assert len(b"".join(export.export(core, "t", conditions, "jsonl")).splitlines()) == 1


def test_inserts_that_commit_out_of_order_are_not_skipped_whatever_the_servers_clocks_say(pair):
    (slow, quick), poller = pair, Poller(pair[1])
    quick.now_ns = lambda: time.time_ns() + 3600 * 10**9
    with at_write(slow, "changes", lambda: (rate(quick, "second"), poller.poll())):
        rate(slow, "first")
    eventually(lambda: set(poller.poll()) == {"first", "second"})


def test_an_insert_that_outlasts_the_window_is_written_again(pair):
    (slow, quick), poller = pair, Poller(pair[1])
    with at_write(slow, "changes", lambda: (rate(quick, "passer"), eventually(poller.poll))):
        rate(slow, "late")
    eventually(lambda: "late" in poller.poll())


def test_spans_that_outlast_the_window_still_come_among_the_arrivals(pair):
    slow, quick = pair
    cursor = ""

    def arrivals():
        nonlocal cursor
        with quick.store.read("t") as reader:
            traces, cursor = reader.arrivals(cursor, 2**62, 10)
        return traces

    def overtake():
        ingest.receive_spans(quick, "t", wire.traces(*wire.agent_run("c2" * 16)))
        eventually(arrivals)

    with at_write(slow, "spans", overtake):
        ingest.receive_spans(slow, "t", wire.traces(*wire.agent_run()))
    eventually(lambda: wire.TRACE in arrivals())


def test_a_write_that_never_fits_the_window_is_refused_retryably(clickhouse, open_core):
    core = open_core(clickhouse.new_url(settle_ms=1))
    with before_each_write(core, lambda _: time.sleep(0.002)), pytest.raises(Unavailable, match="raise settle_ms"):
        rate(core, "a")


def test_erasure_reaches_spans_acknowledged_a_moment_before(pair):
    ingest.receive_spans(pair[0], "t", wire.traces(*wire.agent_run(attributes={"user.id": "ada"})))
    assert erasure.erase(pair[1], "t", EraseRequest("ada"), lambda *_: []).traces_deleted == 1
