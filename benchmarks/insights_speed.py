"""The time and the server's peak memory of each insight: `python -m benchmarks.insights_speed --votes 1000000`."""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path
from random import Random

import msgspec

from otel_feedback.model.limits import MAX_BATCH
from tests.insights import traffic
from tests.insights.traffic import DAY_MS, NOW_MS
from tests.support.server import Api, Server

_DISTINCT_VOTES = 50_000  # repeated with other ids, voters and values: generating takes longer than storing
_THUMBS = {"feedbackType": "thumbs"}
_LATELY = {"timestamp": {"start": NOW_MS - 7 * DAY_MS // 2, "end": NOW_MS}}
_REQUESTS = {
    "Drivers": ("drivers", _THUMBS),
    "Drivers of a change": ("drivers", _THUMBS | {"filters": _LATELY, "comparePeriod": "previous_period"}),
    "Compare": ("compare", _THUMBS | {"a": {"entityVersionId": "v1"}, "b": {"entityVersionId": "v2"}}),
    "Agreement": ("agreement", {"a": _THUMBS, "b": {"feedbackType": "score"}}),
}


def fill(api: Api, size: int) -> None:
    """Votes with two causes, and a judge's score for one in twenty."""
    random = Random(0)
    votes, causes = traffic.support_desk(random, _DISTINCT_VOTES)
    records = traffic.cast(random, votes, [causes[0], causes[4]], base=1e-9, raised=1 - 1e-9)  # down under a cause
    for start in range(0, size, MAX_BATCH):
        batch = []
        for n in range(start, min(start + MAX_BATCH, size)):
            record = records[n % _DISTINCT_VOTES]
            voter = f"{record['userId']}-{n // _DISTINCT_VOTES}"
            record = record | {"value": -1 if random.random() < (0.4 if record["value"] < 0 else 0.12) else 1}
            batch.append(record | {"feedbackId": str(n), "traceId": f"t{n}", "userId": voter, "feedbackUserId": voter})
        judged = {"feedbackType": "score", "feedbackSource": "evaluator"}
        scores = [judged | {"traceId": own["traceId"], "value": random.random()} for own in batch[::20]]
        for feedback in batch, scores:
            body, headers = msgspec.json.encode({"feedback": feedback}), {"content-type": "application/json"}
            api.http.post("/feedback/batch", content=body, headers=headers).raise_for_status()


def measure(server: Server) -> None:
    for name, (route, body) in _REQUESTS.items():
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            server.api().call("POST", f"/feedback/{route}", body)
            seconds.append(time.perf_counter() - started)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]
        print(f"{name}: {statistics.median(seconds):.2f} s; peak memory so far {int(peak) / 1024:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=100_000)
    parser.add_argument("--store", help="the URL of an empty ClickHouse database; by default the embedded store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), options.store).start()
        try:
            fill(server.api(), options.votes)
            measure(server)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
