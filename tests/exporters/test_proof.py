"""Everything arrives, each version under one identity, through failures, hangs, rate limits and kill -9.

EXPORT_PROOF_RECORDS=100000 pytest -s tests/exporters/test_proof.py
"""

import itertools
import os
import threading
import time
from collections import Counter, defaultdict

import pytest

from otel_feedback.model.entry import merge
from tests.support.waiting import eventually
from tests.support.wire import agent_run, deletion, logs, rating, traces

RECORDS = int(os.environ.get("EXPORT_PROOF_RECORDS", 2000))
REPLACE = {"feedback.action": "replace"}
PATIENCE_S = 120 + RECORDS / 100


def misbehave(standin, released):
    """Of every 16 requests four go wrong, two of them after the data was taken."""

    def hang(request):
        standin.take(request)
        released.wait(5)
        return standin.BUSY

    faults = {
        0: lambda request: standin.take(request) and (500, {}, b""),
        2: lambda request: (429, {"retry-after": "1"}, b""),
        4: hang,
        9: lambda request: standin.BUSY,
    }
    numbers = itertools.count()
    standin.trouble = lambda request: faults.get(next(numbers) % 16, lambda _: None)(request)


@pytest.mark.timeout(5 * PATIENCE_S)
def test_all_arrive_and_no_version_under_a_second_identity(start_server, new_store_url, backend, posthog, mastra):
    standins, released = {"otlp_http": backend, "posthog": posthog, "mastra_platform": mastra}, threading.Event()
    for standin in standins.values():
        misbehave(standin, released)
    exporters = {name: standin.config(timeout_s=2, wait_for_trace_s=0) for name, standin in standins.items()}
    server = start_server(store_url=new_store_url(), config={"exporters": exporters})
    api, everyone = server.api(), range(RECORDS)

    def send(signal, make, numbers):
        for start in range(0, len(numbers), 1000):
            items = [item for n in numbers[start : start + 1000] for item in make(n)]
            api.send(signal, (logs if signal == "logs" else traces)(*items))

    def crash_in_mid_delivery(share):
        eventually(lambda: len(posthog.events) >= share * RECORDS, PATIENCE_S)
        eventually(lambda: any(status["backlog"] for status in api.call("GET", "/exporters")["exporters"]))
        server.kill()
        server.start()

    def trace(n):
        return f"{n + 1:032x}"

    # Many leave without context. Then a third get a user from their trace, and some change, and some are deleted.
    send("logs", lambda n: [rating(f"f{n}", 1, trace_id=trace(n))], everyone)
    crash_in_mid_delivery(0.5)
    send("traces", lambda n: agent_run(trace(n), attributes={"user.id": f"user-{n}"}), everyone[::3])
    send("logs", lambda n: [rating(f"f{n}", 2, REPLACE, trace_id=trace(n))], everyone[::10])
    send("logs", lambda n: [deletion(f"f{n}")], everyone[::25])
    crash_in_mid_delivery(1)
    expected = {f"f{n}": 1 if n % 10 else 2 for n in everyone if n % 25}
    last = api.create(feedbackId="last", value=0)
    expected[last] = 0

    def is_done():
        time.sleep(0.2)
        shown = api.call("GET", "/exporters")["exporters"]
        idle = not any(status["backlog"] or status["waiting"] or status["parked"] for status in shown)
        return idle and any(item["feedbackId"] == last for item in mastra.published["feedback"])

    eventually(is_done, PATIENCE_S)
    released.set()

    merged = {}
    for entry in backend.entries:
        merged[entry.id] = merge(merged.get(entry.id), entry)
    assert {key: entry.sent.value for key, entry in merged.items() if entry.sent} == expected
    assert all(merged[f"f{n}"].record().user_id == f"user-{n}" for n in everyone[::3] if n % 25)

    at_mastra = {item["feedbackId"]: item["value"] for item in mastra.published["feedback"]}
    assert at_mastra.items() >= expected.items()

    identities, current = defaultdict(set), {}
    for event in sorted(posthog.events, key=lambda event: event["properties"]["feedback_rank"]):
        own = event["properties"]
        identity = event["uuid"], event["distinct_id"], event["timestamp"]
        identities[own["feedback_id"], own["feedback_rank"], event["event"]].add(identity)
        current[own["feedback_id"]] = own.get("feedback_value")
    assert {key: value for key, value in current.items() if value is not None} == expected
    assert any("user_id" in e["properties"] and not e["distinct_id"].startswith("user-") for e in posthog.events)
    assert max(map(len, identities.values())) == 1
    metrics = Counter(row["properties"]["feedback_id"] for row in posthog.rows if row["event"] == "$ai_metric")
    assert max(metrics.values()) == 1 and metrics.keys() >= {key for key, value in expected.items() if value != 2}
    requests = {name: len(standin.requests) for name, standin in standins.items()}
    print(
        f"\n{len(expected)} live records; requests {requests}; {len(posthog.events)} events, {len(identities)} distinct"
    )
