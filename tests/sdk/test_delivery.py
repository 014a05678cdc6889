import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.otlp_receiver import partial_success


def test_flush_is_true_once_all_is_acknowledged(recorder_for, receiver):
    feedback = recorder_for(receiver, api_key="key-1", headers={"X-Team": "a"})
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda n: feedback.add("rating", n), range(1500)))
    assert feedback.flush(30)
    assert sorted(entry.id for entry in receiver.entries) == sorted(ids)
    assert len({entry.version for entry in receiver.entries}) == 1500
    assert feedback.stats == (0, 1500, 0, 0)
    assert receiver.requests[0].headers.items() >= {"authorization": "Bearer key-1", "x-team": "a"}.items()


def test_the_standard_variables_are_enough(recorder_for, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.endpoint)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", receiver.protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k")
    feedback = recorder_for(receiver, endpoint=None, protocol=None)
    feedback.add("rating", 1)
    assert feedback.flush(30)
    assert receiver.requests[0].headers["x-key"] == "k"


def test_a_refusal_is_logged_counted_and_not_resent(recorder_for, receiver, caplog):
    feedback = recorder_for(receiver)
    for reply in receiver.reply(partial_success(1, "out of range")), receiver.INVALID:
        receiver.script.append(reply)
        feedback.add("rating", 9)
        assert not feedback.flush(30)
    assert "refused 1 feedback records: out of range" in caplog.text
    feedback.add("rating", 1)
    assert feedback.flush(30)
    assert (feedback.stats, len(receiver.requests)) == ((0, 1, 2, 0), 3)


def test_another_threads_flush_does_not_hide_a_loss(feedback, http):
    http.script.append(http.INVALID)
    feedback.add("rating", 1)
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(feedback.flush, 30).result()
    assert not feedback.flush(30)


def test_feedback_outlasts_an_outage(recorder_for, receiver, caplog):
    feedback = recorder_for(receiver)
    receiver.stop()
    feedback_id = feedback.add("rating", 1)
    assert not feedback.flush(0.3)
    receiver.script.append(receiver.BUSY)
    receiver.start()
    assert feedback.flush(30)
    assert [entry.id for entry in receiver.entries] == [feedback_id]
    assert "feedback is waiting" in caplog.text


def test_a_flush_does_not_cut_short_the_wait_that_the_server_asked_for(feedback, http):
    http.script.append((429, {"retry-after": "600"}, b""))
    feedback.add("rating", 1)
    assert not feedback.flush(1)
    assert len(http.requests) == 1


def test_a_stalled_server_blocks_neither_add_nor_flush_and_overflow_is_told(recorder_for, http, caplog):
    feedback = recorder_for(http, max_queue_size=10)
    http.answering.clear()
    for n in range(25):
        feedback.add("rating", n)
    assert not feedback.flush(0.05)
    assert feedback.stats == (10, 0, 0, 15)
    assert sum(record.args[0] for record in caplog.records if "dropped" in record.msg) == 15
    http.answering.set()
    feedback.flush(30)
    assert [entry.sent.value for entry in http.entries] == list(range(10))


def test_a_batch_that_is_too_large_is_split_and_only_the_oversized_record_is_lost(recorder_for, receiver):
    feedback, receiver.max_bytes = recorder_for(receiver), 2000
    for n in range(20):
        feedback.add("rating", n, comment="x" * (3000 if n == 7 else 300))
    assert not feedback.flush(30)
    assert [entry.sent.value for entry in receiver.entries] == [n for n in range(20) if n != 7]


def test_what_shutdown_cannot_deliver_is_told(feedback, http, caplog):
    http.answering.clear()
    feedback.add("rating", 1)
    assert not feedback.shutdown(0.05)
    feedback.add("rating", 2)
    assert not feedback.flush(30)
    assert feedback.stats == (0, 0, 0, 2)
    assert "1 feedback records were not acknowledged" in caplog.text


def test_versions_increase_when_the_clock_is_set_back(feedback, http, monkeypatch):
    feedback.vote("thumbs", 1, author="ann", message_id="m")
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    feedback.retract("thumbs", author="ann", message_id="m")
    feedback.vote("thumbs", -1, author="ann", message_id="m")
    assert feedback.flush(30)
    version = {entry.sent and entry.sent.value: entry.version for entry in http.entries}
    assert version[1] < version[None] < version[-1]


APP = """
import multiprocessing, os, sys
from otel_feedback import FeedbackRecorder

feedback = FeedbackRecorder(endpoint=sys.argv[1], protocol=sys.argv[2])

def work(worker):
    for n in range(10):
        feedback.vote("thumbs", 1, author=f"user-{n}", message_id=f"message-{worker}")

feedback.add("warm", 1)
assert feedback.flush(30)
feedback.vote("thumbs", 1, author="early", message_id="before-the-fork")
"""
FORK = """
for worker in range(4):
    if not os.fork():
        sys.exit(work(worker))
assert [os.wait()[1] for _ in range(4)] == [0] * 4
"""
MULTIPROCESSING = """
for worker in range(4):
    multiprocessing.get_context("fork").Process(target=work, args=(worker,)).start()
"""


@pytest.mark.parametrize("workers", [FORK, MULTIPROCESSING], ids=["fork", "multiprocessing"])
def test_forked_workers_send_their_own_votes_once_and_flush_at_exit(receiver, workers):
    subprocess.run([sys.executable, "-c", APP + workers, receiver.endpoint, receiver.protocol], check=True)
    votes = [entry.id for entry in receiver.entries if entry.action == "replace"]
    assert len(votes) == len(set(votes)) == 41
