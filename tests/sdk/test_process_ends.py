"""SIGTERM and fork in a plain process. Servers are in tests/browser/test_app_servers.py."""

import signal
import subprocess
import sys

import pytest

from tests.support.waiting import eventually

APP = """
import multiprocessing, os, signal, sys, threading, time
from otel_feedback import FeedbackRecorder
from otel_feedback.sdk import delivery, outbox

outbox._LINGER_S = 600  # so that only a flush sends anything

def recorder():
    return FeedbackRecorder(endpoint=sys.argv[1], protocol=sys.argv[2])

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)
"""


def command(receiver, script):
    return [sys.executable, "-c", APP + script, receiver.endpoint, receiver.protocol]


def run(receiver, script):
    return subprocess.run(command(receiver, script), capture_output=True, text=True, timeout=120)


def test_sigterm_flushes_every_recorder_and_then_kills(receiver):
    ended = run(receiver, "recorder().add('a', 1); recorder().add('b', 1); terminate(); print('alive')")
    assert (ended.returncode, ended.stdout, len(receiver.entries)) == (-signal.SIGTERM, "", 2)


def test_what_sigterm_cannot_deliver_is_told(http):
    http.answering.clear()
    ended = run(http, "delivery.EXIT_TIMEOUT_S = 0.1; recorder().add('a', 1); terminate()")
    assert (ended.returncode, "1 feedback records were not acknowledged" in ended.stderr) == (-signal.SIGTERM, True)


@pytest.mark.parametrize(
    "setup",
    [
        "signal.signal(signal.SIGTERM, lambda *_: None); feedback = recorder()",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); feedback = recorder()",
        "feedback = recorder(); found = signal.signal(signal.SIGTERM, lambda *args: callable(found) and found(*args))",
    ],
    ids=["handled", "ignored", "chained"],
)
def test_an_application_that_handles_sigterm_lives_on(http, setup):
    ended = run(http, f"{setup}; terminate(); feedback.add('a', 1)")
    assert (ended.returncode, len(http.entries)) == (0, 1)


def test_a_recorder_can_be_made_in_a_thread(http):
    ended = run(http, "t = threading.Thread(target=lambda: recorder().add('a', 1)); t.start(); t.join()")
    assert (ended.returncode, ended.stderr, len(http.entries)) == (0, "", 1)


def test_a_worker_that_is_terminated_flushes_and_dies_however_young(http):
    script = """
feedback, context = recorder(), multiprocessing.get_context("fork")
workers = [context.Process(target=lambda: (feedback.add("a", 1), terminate()))]
workers[0].start()
for _ in range(20):
    workers.append(context.Process(target=time.sleep, args=(5,)))
    workers[-1].start()
    workers[-1].terminate()
print({worker.join() or worker.exitcode for worker in workers})
"""
    assert (run(http, script).stdout, len(http.entries)) == ("{-15}\n", 1)


def test_a_fork_does_not_wait_for_a_stalled_request_and_the_child_can_send(receiver):
    script = """
feedback = recorder()
feedback.add("parent", 1)
feedback.flush(0.5)
input()
time.sleep(outbox._FORK_WAIT_S)
waits = []

class Watched:
    def __init__(self, lock): self.lock = lock
    def acquire(self, timeout): return waits.append(timeout) or self.lock.acquire(timeout=timeout)
    def __getattr__(self, name): return getattr(self.lock, name)

box = feedback._delivery.outbox
box._sending = Watched(lock := box._sending)
for _ in range(3):
    if not os.fork():
        feedback.add("child", 1)
        os._exit(not feedback.flush(60))
box._sending = lock
print(waits, flush=True)
assert [os.wait()[1] for _ in range(3)] == [0] * 3
"""
    receiver.answering.clear()
    script = "outbox._LINGER_S = 0" + script
    with subprocess.Popen(command(receiver, script), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:
        eventually(lambda: receiver.requests)
        print(file=app.stdin, flush=True)
        assert app.stdout.readline() == "[0.0, 0.0, 0.0]\n"
        receiver.answering.set()
    assert app.returncode == 0
    assert sorted({entry.id: entry.sent.feedback_type for entry in receiver.entries}.values()) == [
        *["child"] * 3,
        "parent",
    ]
