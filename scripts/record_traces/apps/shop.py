"""What every application here shares: the question, the tools, and the request's span."""

from contextlib import contextmanager

from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

QUESTION = "Where is order A17 and how long do refunds take?"
SYSTEM, MODEL, USER, SESSION = "You are support.", "gpt-4o", "user-7", "session-3"
MESSAGE = {"feedback.message.id": "message-1"}


def search_docs(query: str) -> str:
    """Search the knowledge base."""
    return "Refunds take 30 days."


def lookup_order(order_id: str) -> str:
    """Find an order."""
    return "shipped Monday"


def set_up_tracing():
    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    trace.set_tracer_provider(traces)
    _logs.set_logger_provider(logs)


@contextmanager
def request(attributes=None):
    with trace.get_tracer("shop").start_as_current_span("POST /chat", attributes=MESSAGE | (attributes or {})):
        yield
