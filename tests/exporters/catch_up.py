"""How fast each exporter works off a backlog of linked feedback, sending to a stand-in on loopback.

python -m tests.exporters.catch_up [RECORDS]
"""

import re
import sys
import tempfile
import time
import uuid
from collections import deque
from pathlib import Path

from tests.exporters.standins import Backend, Mastra, PostHog, json_reply
from tests.support.server import Server
from tests.support.waiting import eventually
from tests.support.wire import LLM_SPAN, agent_run, logs, rating, traces

SENT = {"feedback.source": "user", "feedback.author.id": "user-7", "gen_ai.evaluation.explanation": "Solved it, thanks"}
CONTEXT = {"user.id": "user-7", "session.id": "session-1"}


def just_acknowledge(request):
    """The stand-ins' own checks would cost more than the export."""
    if request.path.startswith("/i/"):
        uuids = re.findall(rb'"uuid":"([^"]+)"', request.body)
        return json_reply({"results": {key.decode(): {"result": "ok"} for key in uuids}})
    return json_reply({})


def fill(api, records):
    for start in range(0, records, 1000):
        ids = [uuid.uuid4().hex for _ in range(min(1000, records - start))]
        api.send("traces", traces(*(span for key in ids for span in agent_run(key, attributes=CONTEXT))))
        api.send("logs", logs(*(rating(key, 5, SENT, trace_id=key, span_id=LLM_SPAN) for key in ids)))
    api.total()  # lets the index catch up first, and then the summaries
    eventually(
        lambda: re.search(r"^otel_feedback_summary_backlog\S* 0", api.http.get(f"{api.url}/metrics").text, re.M), 300
    )


def measure(server, name, standin, records):
    server.stop()
    standin.trouble, standin.requests = just_acknowledge, deque(maxlen=1)
    server.config = {"exporters": {name: standin.config(backfill=True)}}
    api = server.start().api()
    eventually(lambda: standin.requests)
    started = time.monotonic()
    while api.call("GET", "/exporters")["exporters"][0]["delivered"] < records:
        time.sleep(0.1)
    return records / (time.monotonic() - started)


def main(records):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder)).start()
        try:
            fill(server.api(), records)
            for name, kind in ("otlp_http", Backend), ("mastra_platform", Mastra), ("posthog", PostHog):
                with kind() as standin:
                    print(f"{name:16}{measure(server, name, standin, records):8,.0f} records/s", flush=True)
        finally:
            server.kill()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
