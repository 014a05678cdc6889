"""Spans stored with one redaction pattern, against none: `python -m benchmarks.redaction`.

The traces are the frameworks' recorded ones under new ids, and one in ten has an e-mail address in a question.
"""

import json
import random
import tempfile
import time
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.server import Server
from tests.support.wire import SAMPLES

_EMAIL = r"[\w.+-]+@[\w-]+(\.[\w-]+)+"
_REQUESTS, _TRACES_A_REQUEST, _REPEATS = 100, 70, 3


def _requests() -> tuple[list[bytes], int]:
    """The bodies, and the spans in them."""
    chance, samples = random.Random(1), [path.read_bytes() for path in sorted(SAMPLES.glob("*.pb"))]
    question = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Write to\nada@example.com"}]}])
    traces, span_count = [], 0
    for n in range(_REQUESTS * _TRACES_A_REQUEST):
        trace, trace_id = TracesData.FromString(chance.choice(samples)), chance.randbytes(16)
        spans = [span for group in trace.resource_spans for scope in group.scope_spans for span in scope.spans]
        for span in spans:
            span.trace_id = trace_id
        if n % 10 == 0:
            spans[0].attributes.add(key="app.question").value.string_value = question
        traces.append(trace.SerializeToString())
        span_count += len(spans)
    return [
        b"".join(traces[at : at + _TRACES_A_REQUEST]) for at in range(0, len(traces), _TRACES_A_REQUEST)
    ], span_count


def _seconds(bodies: list[bytes], config: dict[str, object]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), config=config).start()
        try:
            api, start = server.api(), time.perf_counter()
            for body in bodies:
                api.send("traces", body)
            return time.perf_counter() - start
        finally:
            server.kill()


def main() -> None:
    bodies, span_count = _requests()
    for _ in range(_REPEATS):
        plain_s, redacted_s = _seconds(bodies, {}), _seconds(bodies, {"redaction": {"patterns": [_EMAIL]}})
        print(f"spans/s: {span_count / plain_s:.0f} plain, and {plain_s / redacted_s:.2f} of that with redaction")


if __name__ == "__main__":
    main()
