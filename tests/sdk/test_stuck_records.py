"""Failures that outlast a retry: a refused key, and a record that the receiver always fails on."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.support.waiting import eventually

POISON = "always-fails"


@pytest.fixture
def picky(receiver, monkeypatch):
    """Is busy for every request that holds POISON, until it is `cured`."""
    answer, receiver.cured = receiver._answer, False

    def fail_on_poison(request):
        return answer(request) if receiver.cured or POISON.encode() not in request.body else receiver.BUSY

    receiver.stop()
    receiver._answer = fail_on_poison
    receiver.start()
    monkeypatch.setattr("otel_feedback.sdk.backlog._FIRST_RETRY_S", 0.001)
    monkeypatch.setattr("otel_feedback.sdk.backlog._LONGEST_RETRY_S", 0.02)
    return receiver


def values(receiver):
    return sorted(entry.sent.value for entry in receiver.entries)


def test_votes_outlast_a_key_that_is_refused_for_a_while(recorder_for, receiver, caplog):
    codes = {"http": (401, 403), "grpc": (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)}
    receiver.script.extend((code, {}, b"") for code in codes[receiver.protocol])
    feedback = recorder_for(receiver)
    feedback.add("rating", 1)
    assert feedback.flush(30)
    assert (feedback.stats, values(receiver)) == ((0, 1, 0, 0), [1])
    assert [record.levelname for record in caplog.records if "is waiting" in record.msg] == ["ERROR"]


@pytest.mark.parametrize("bad", [[0], [57], [3, 4, 60, 99]], ids=str)
def test_records_that_always_fail_hold_up_no_others_and_are_kept(recorder_for, picky, bad):
    feedback = recorder_for(picky)
    for n in range(100):
        feedback.add("rating", n, comment=POISON if n in bad else None)
    eventually(lambda: feedback.stats.queued == len(bad))
    feedback.add("rating", 100)
    eventually(lambda: feedback.stats.queued == len(bad))
    assert values(picky) == [n for n in range(101) if n not in bad]
    assert not feedback.flush(0.05)
    picky.cured = True
    assert feedback.flush(30)
    assert (feedback.stats, values(picky)) == ((0, 101, 0, 0), list(range(101)))


def test_later_votes_do_not_satisfy_a_flush_that_waits_for_a_failing_record(recorder_for, picky):
    feedback = recorder_for(picky)
    feedback.add("rating", 0, comment=POISON)
    with ThreadPoolExecutor(1) as pool:
        flushed = pool.submit(feedback.flush, 1)
        while not flushed.done():
            feedback.add("rating", 1)
            eventually(lambda: feedback.stats.queued == 1)
    assert not flushed.result()


def test_failing_records_that_fill_the_queue_make_way_for_new_ones(recorder_for, picky):
    feedback = recorder_for(picky, max_queue_size=3)
    for _ in range(3):
        feedback.add("rating", 0, comment=POISON)
    eventually(lambda: feedback.add("rating", 1) and feedback.stats.acknowledged)
    assert set(values(picky)) == {1}
    assert feedback.stats.dropped
