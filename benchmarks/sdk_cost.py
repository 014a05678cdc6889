"""What the SDK costs an application: per span, per call and at import. Run: python benchmarks/sdk_cost.py"""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from otel_feedback import FeedbackRecorder, FeedbackSpanProcessor

ROUNDS, CALLS = 15, 1000
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", "user.id": "user-7"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small-1"}


class Acknowledge(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def round_us(call: Callable[[], object]) -> float:
    """CPU time of the calling thread, which is what the application's request pays."""
    start = time.thread_time()
    for _ in range(CALLS):
        call()
    return (time.thread_time() - start) / CALLS * 1e6


def report(label: str, figures: list[float], unit: str = "µs") -> None:
    print(f"{label:<42}{statistics.median(figures):8.1f} {unit}")


def tracing(processor: SpanProcessor, children: int) -> Callable[[], None]:
    provider = TracerProvider()
    provider.add_span_processor(processor)
    tracer = provider.get_tracer("benchmark")

    def one_trace() -> None:
        with tracer.start_as_current_span("agent", attributes=AGENT):
            for _ in range(children):
                tracer.start_span("chat", attributes=CHAT).end()

    return one_trace


def measure_processor() -> None:
    for spans in 1, 5:
        ours, idle = tracing(FeedbackSpanProcessor(), spans - 1), tracing(SpanProcessor(), spans - 1)
        added = [(round_us(ours) - round_us(idle)) / spans for _ in range(ROUNDS)]
        report(f"processor, per span, {spans} to a trace", added)


def measure_calls() -> None:
    server = HTTPServer(("127.0.0.1", 0), Acknowledge)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    provider = TracerProvider()
    feedback = FeedbackRecorder(
        provider, endpoint=f"http://127.0.0.1:{server.server_port}", protocol="http", signing_key="k" * 32
    )
    tracer = provider.get_tracer("benchmark")
    with tracer.start_as_current_span("agent", attributes=AGENT):
        tracer.start_span("chat", attributes=CHAT).end()
        ids, context = feedback.message_metadata("msg-41"), feedback.current_context()
        calls: dict[str, Callable[[], object]] = {
            "add, by trace id": lambda: feedback.add("rating", 5, trace_id=ids["traceId"]),
            "add, with context and comment": lambda: feedback.add("rating", 5, context=context, comment="Good"),
            "vote, by message id": lambda: feedback.vote("thumbs", 1, author="user-7", message_id="msg-41"),
            "current_context, 2 spans": feedback.current_context,
            "token, with context": lambda: feedback.token("thumbs", author="user-7", context=context),
        }
        for label, call in calls.items():
            figures = []
            for _ in range(ROUNDS):
                figures.append(round_us(call))
                if not feedback.flush(60):
                    sys.exit(f"feedback was not delivered: {feedback.stats}")
            report(label, figures)


def measure_import() -> None:
    for label, before in (
        ("import", ""),
        ("import, after OpenTelemetry's SDK", "import opentelemetry.sdk.trace"),
    ):
        code = f"import time\n{before}\nstart = time.perf_counter()\n"
        code += "from otel_feedback import FeedbackRecorder\nprint((time.perf_counter() - start) * 1000)"
        report(label, [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)], "ms")


if __name__ == "__main__":
    measure_processor()
    measure_calls()
    measure_import()
