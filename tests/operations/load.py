"""A mixed load that keeps a ledger of what the server acknowledged."""

import itertools
import json
import random
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import httpx

from tests.support import wire


class Sender:
    """Repeats each request until it is acknowledged, as a Collector does, and only then writes it in its ledger."""

    def __init__(self, server, number, seed):
        self.api, self._chance = server.api(), random.Random(f"{seed} {number}")
        self._names = (f"{number + 1:02x}{n:030x}" for n in itertools.count())
        self.values, self.traces, self.deleted_traces = {}, set(), set()
        self.acknowledged = self.retried = 0
        self._answers, self._sent = deque(maxlen=50), deque(maxlen=200)

    def step(self):
        actions = [
            self._answer,
            self._create,
            self._change,
            self._delete,
            self._delete_trace,
            self._erase,
            self._replay,
        ]
        self._chance.choices(actions, [30, 10, 15, 10, 4, 1, 30])[0]() if self._answers else self._answer()

    def _answer(self):
        """A person's trace and its feedback, in either order."""
        trace_id, ids = next(self._names), [next(self._names) for _ in range(self._chance.choice([1, 2, 20]))]
        values = {key: self._chance.randint(1, 1000) for key in ids}
        spans = wire.agent_run(trace_id, attributes={"user.id": trace_id, "input": self._chance.randbytes(500).hex()})
        records = (wire.rating(key, value, trace_id=trace_id) for key, value in values.items())
        for request in self._chance.sample([("traces", wire.traces(*spans)), ("logs", wire.logs(*records))], 2):
            self._export(*request)
        self.values |= values
        self.traces.add(trace_id)
        self._answers.append((trace_id, ids))

    def _create(self):
        key = next(self._names)
        self._call("POST", "/feedback", {"feedback": {"feedbackId": key, "feedbackType": "rating", "value": 7}})
        self.values[key] = 7

    def _change(self):
        trace_id, ids = self._chance.choice(self._answers)
        key, value = self._chance.choice(ids), self._chance.randint(1, 1000)
        self._export("logs", wire.logs(wire.rating(key, value, {"feedback.action": "replace"}, trace_id=trace_id)))
        self.values[key] = value

    def _delete(self):
        key = self._chance.choice(self._chance.choice(self._answers)[1])
        self._call("DELETE", "/feedback", {"feedbackIds": [key]})
        self.values.pop(key, None)

    def _delete_trace(self):
        self._call("POST", "/traces/delete", {"traceIds": [self._forget_answer()]})

    def _erase(self):
        self._call("POST", "/erase", {"userId": self._forget_answer()})

    def _forget_answer(self):
        trace_id, ids = self._answers.pop()
        self.traces.remove(trace_id)
        self.deleted_traces.add(trace_id)
        for key in ids:
            self.values.pop(key, None)
        return trace_id

    def _replay(self):
        self._export(*self._chance.choice(self._sent))

    def _export(self, signal, body):
        def over_grpc():
            assert self.api.send_grpc(signal, body) == b""
            return True

        self._repeat(over_grpc if self._chance.random() < 0.3 else lambda: _accepted(self.api.post_otlp(signal, body)))
        self._sent.append((signal, body))

    def _call(self, method, path, body):
        self._repeat(lambda: _accepted(self.api.http.request(method, path, json=body)))

    def _repeat(self, attempt):
        deadline = time.monotonic() + 180
        while not _succeeds(attempt):
            assert time.monotonic() < deadline, "the server never took the request"
            self.retried += 1
            time.sleep(0.05)
        self.acknowledged += 1


def _accepted(reply):
    assert reply.status_code in (200, 503), f"{reply.status_code} would make a sender drop its data: {reply.text}"
    return reply.status_code == 200


def _succeeds(attempt):
    try:
        return attempt()
    except httpx.TransportError:
        return False
    except grpc.RpcError as error:
        assert error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED), error
        return False


class Load:
    def __init__(self, server, seed):
        self.senders = [Sender(server, number, seed) for number in range(4)]
        self._api, self._running = server.api(), []

    @property
    def acknowledged(self):
        for sender in self._running:
            if sender.done():
                sender.result()
        return sum(sender.acknowledged for sender in self.senders)

    @contextmanager
    def running(self):
        """On leaving, every request that was begun has been acknowledged, and the store must equal the ledger."""
        stop = threading.Event()

        def run(sender):
            while not stop.is_set():
                sender.step()

        with ThreadPoolExecutor(len(self.senders)) as pool:
            self._running = [pool.submit(run, sender) for sender in self.senders]
            try:
                yield
            finally:
                stop.set()
        assert self.acknowledged
        self.check()

    def check(self):
        expected = {key: value for sender in self.senders for key, value in sender.values.items()}
        records = list(map(json.loads, self._api.http.get("/export").raise_for_status().iter_lines()))
        found = {record["feedbackId"]: record["value"] for record in records}
        assert len(found) == len(records), "a record is doubled"
        assert not (lost := expected.keys() - found.keys()), f"acknowledged and lost: {sorted(lost)[:5]}"
        assert not (back := found.keys() - expected.keys()), f"deleted and returned: {sorted(back)[:5]}"
        assert found == expected, "a change was lost"
        assert not any(record.get("linkStatus") == "pending" for record in records), "a trace was lost"
        total = self._api.call("POST", "/feedback/aggregate", {"feedbackType": "rating", "aggregation": "sum"})
        assert (total["count"], total["value"]) == (len(expected), sum(expected.values())), "the index differs"
        for sender in self.senders:
            for ids, status in (sender.traces, 200), (sender.deleted_traces, 404):
                for trace_id in sorted(ids)[-100:]:
                    assert self._api.http.get(f"/traces/{trace_id}").status_code == status, trace_id
