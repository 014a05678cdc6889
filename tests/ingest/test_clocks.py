"""Senders' clocks that run ahead, and a server's that jumps."""

import time

import pytest

from otel_feedback.errors import InvalidInput
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest, WriteRequest
from otel_feedback.service.privacy import deletes, erasure
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.query import listing
from otel_feedback.service.write import api_writes, ingest
from otel_feedback.service.write.apply import ON_DELETED
from tests.support import wire

SECOND, HOUR, DAY = 10**9, 3600 * 10**9, 86_400 * 10**9


@pytest.fixture
def clock(core):
    now = [time.time_ns()]
    core.now_ns = lambda: now[0]
    return now


def vote(core, value, at_ns, key="a"):
    attributes = {"feedback.action": "replace", "feedback.author.id": "ada"}
    return ingest.receive_logs(core, "t", wire.logs(wire.rating(key, value, attributes, time_ns=at_ns))).count


def retract(core, at_ns):
    ingest.receive_logs(core, "t", wire.logs(wire.deletion("a", time_ns=at_ns)))


def value(core, key="a"):
    record = listing.get(core, "t", key)
    return record and record.value


@pytest.mark.parametrize("own_lead", [0, SECOND // 100])
def test_a_vote_from_a_fast_clock_can_be_retracted_and_its_replay_is_known_for_good(core, clock, own_lead):
    ahead = clock[0] + HOUR
    vote(core, 1, ahead)
    clock[0] += SECOND
    retract(core, clock[0] + own_lead)
    for wait in SECOND, 2 * HOUR:
        clock[0] += wait
        vote(core, 1, ahead)
        assert value(core) is None


def test_a_fresh_vote_follows_the_deletion_of_one_from_a_fast_clock(core, clock):
    ahead = clock[0] + HOUR
    vote(core, 1, ahead)
    deletes.delete_feedback(core, "t", DeleteRequest(["a"]))
    clock[0] += SECOND
    vote(core, 2, clock[0])
    vote(core, 1, ahead)
    assert value(core) == 2


def test_a_fast_clocks_votes_keep_their_order(core, clock):
    ahead = clock[0] + HOUR
    vote(core, 2, ahead + SECOND)
    clock[0] += SECOND
    vote(core, 1, ahead)
    assert value(core) == 2


@pytest.mark.parametrize("lead", [2 * DAY, 2**63])
def test_a_deleted_trace_dated_far_ahead_stays_deleted(core, clock, lead):
    spans = wire.traces(*wire.agent_run(start_ns=clock[0] + lead))
    ingest.receive_spans(core, "t", spans)
    deletes.delete_traces(core, "t", DeleteTracesRequest([wire.TRACE]))
    for wait in 0, 3 * DAY:
        clock[0] += wait
        ingest.receive_spans(core, "t", spans)
        with core.store.read("t") as reader:
            assert not reader.trace_sizes([wire.TRACE])
    assert core.activity.totals("t")[1]["spans", ON_DELETED] == 4


@pytest.mark.parametrize("jump", [HOUR, 400 * DAY])
def test_an_erasure_under_a_clock_that_jumped_ahead_stops_replays_and_not_later_votes(core, clock, jump):
    first = clock[0] - SECOND
    vote(core, 1, first)
    clock[0] += jump
    erasure.erase(core, "t", EraseRequest("ada"), lambda *_: [])
    clock[0] += SECOND - jump
    vote(core, 1, first)
    assert value(core) is None
    later = clock[0]
    vote(core, 2, later)
    assert value(core) == 2
    clock[0] += 2 * jump  # past the wrong time, a late arrival is judged by the corrected one
    vote(core, 3, later, "b")
    vote(core, 4, first - HOUR, "c")
    assert (value(core, "b"), value(core, "c")) == (3, None)
    erasure.erase(core, "t", EraseRequest("ada"), lambda *_: [])
    vote(core, 3, later, "d")
    assert value(core, "d") is None


def raise_floor(core, version):
    core.store.write("t", lambda tx: Markers(tx, core.store.secret).raise_floor(tx, version))


def test_a_floor_left_in_the_future_refuses_nothing_new(core, clock):
    raise_floor(core, clock[0] + 300 * DAY)
    assert (vote(core, 1, clock[0] - SECOND), vote(core, 1, clock[0] - DAY, "old")) == (0, 1)
    written = api_writes.create(core, "t", WriteRequest({"feedbackType": "rating", "value": 2}))
    assert (value(core), value(core, written.data.feedback_id)) == (1, 2)


def test_a_create_that_is_not_stored_is_not_answered_with_success(core, clock):
    raise_floor(core, clock[0] + SECOND)
    with pytest.raises(InvalidInput, match="older than"):
        api_writes.create(core, "t", WriteRequest({"feedbackType": "rating", "value": 2}))


def test_feedback_that_is_acknowledged_and_discarded_is_counted(core, clock):
    deletes.delete_traces(core, "t", DeleteTracesRequest([wire.TRACE]))
    deletes.delete_feedback(core, "t", DeleteRequest(["a"]))
    vote(core, 1, clock[0] - SECOND)
    ingest.receive_logs(core, "t", wire.logs(wire.rating("b", trace_id=wire.TRACE, time_ns=clock[0] - SECOND)))
    api_writes.create(core, "t", WriteRequest({"feedbackId": "a", "feedbackType": "rating", "value": 2}))
    assert [(r.reason, r.count) for r in core.activity.recent_refusals("t")] == [(ON_DELETED, 1)] * 3


def test_a_fast_clocks_writes_keep_their_order_within_one_request(core, clock):
    ahead, replace = clock[0] + 2 * SECOND, {"feedback.action": "replace"}
    writes = [wire.rating("a", 5, replace, time_ns=ahead), wire.deletion("a", time_ns=ahead + 1)]
    ingest.receive_logs(core, "t", wire.logs(*writes, wire.rating("a", 1, replace, time_ns=ahead + 2)))
    assert value(core) == 1
