"""The one export path behind both transports."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_feedback.errors import FeedbackError
from otel_feedback.otlp.json import json_to_protobuf
from otel_feedback.otlp.request import Refusals, Signal
from otel_feedback.service.core import Core
from otel_feedback.service.write import ingest

_SIGNALS: dict[Signal, tuple[Any, str, Any, str]] = {
    "logs": (ingest.receive_logs, "feedback", ExportLogsServiceResponse, "rejected_log_records"),
    "traces": (ingest.receive_spans, "spans", ExportTraceServiceResponse, "rejected_spans"),
}


def export(core: Core, tenant: str, signal: Signal, body: bytes, is_json: bool = False) -> Any:
    """Store a request and return its reply message."""
    receive, kind, reply, count_field = _SIGNALS[signal]
    refusals = Refusals()
    with counting_refusal(core, tenant, signal):
        if is_json:
            body, refusals = json_to_protobuf(signal, body)
            core.activity.refuse_all(tenant, kind, refusals)
        refusals.reasons += receive(core, tenant, body).reasons
    if refusals.count:
        return reply(partial_success={count_field: refusals.count, "error_message": refusals.message})
    return reply()


@contextmanager
def counting_refusal(core: Core, tenant: str, signal: Signal) -> Iterator[None]:
    try:
        yield
    except FeedbackError as error:
        core.activity.refuse(tenant, _SIGNALS[signal][1], f"a whole request: {str(error).partition(':')[0]}")
        raise
