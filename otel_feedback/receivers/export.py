"""The one export path behind both transports."""

from typing import Any, Literal, NamedTuple

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from otel_feedback.otlp.json import json_slices
from otel_feedback.otlp.request import Refusals, Signal, slices
from otel_feedback.service.core import Core
from otel_feedback.service.write import ingest

Received = Signal | Literal["metrics"]


class Receiver(NamedTuple):
    kind: str  # what its refusals are counted as
    service: str  # in gRPC
    reply: Any


_STORED = {"logs": (ingest.receive_logs, "rejected_log_records"), "traces": (ingest.receive_spans, "rejected_spans")}
RECEIVERS: dict[Received, Receiver] = {
    "logs": Receiver(
        "feedback",
        logs_service_pb2.DESCRIPTOR.services_by_name["LogsService"].full_name,
        logs_service_pb2.ExportLogsServiceResponse,
    ),
    "traces": Receiver(
        "spans",
        trace_service_pb2.DESCRIPTOR.services_by_name["TraceService"].full_name,
        trace_service_pb2.ExportTraceServiceResponse,
    ),
    "metrics": Receiver(
        "metrics",
        metrics_service_pb2.DESCRIPTOR.services_by_name["MetricsService"].full_name,
        metrics_service_pb2.ExportMetricsServiceResponse,
    ),
}


def export(core: Core, tenant: str, signal: Received, body: bytes, is_json: bool = False) -> Any:
    """Store a request, slice by slice, and return its reply message.

    A failure may leave the first slices stored, which the sender's retry repeats harmlessly.
    """
    kind, _, reply = RECEIVERS[signal]
    if signal == "metrics":  # an SDK sends all its signals to one endpoint, and would log an error every minute
        return reply()
    receive, count_field = _STORED[signal]
    unread, refusals = Refusals(), Refusals()
    for piece in (json_slices if is_json else slices)(signal, body, unread):
        refusals.reasons += receive(core, tenant, piece).reasons
    core.activity.refuse_all(tenant, kind, unread)
    refusals.reasons += unread.reasons
    if refusals.count:
        return reply(partial_success={count_field: refusals.count, "error_message": refusals.message})
    return reply()
