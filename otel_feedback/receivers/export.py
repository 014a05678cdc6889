"""The one export path behind both transports."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, NamedTuple

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from otel_feedback.edge.context import Edge
from otel_feedback.edge.gate import INLINE_BYTES
from otel_feedback.otlp.json import json_slices
from otel_feedback.otlp.request import Refusals, Signal, slices
from otel_feedback.otlp.spans import may_hold_content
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


async def export(edge: Edge, tenant: str, signal: Received, body: bytes, is_json: bool = False) -> Any:
    """Store a request, and return its reply message."""
    kind, _, reply = RECEIVERS[signal]
    if signal == "metrics":  # an SDK sends all its signals to one endpoint, and would log an error every minute
        return reply()
    (receive, count_field), unread = _STORED[signal], Refusals()
    read = partial(json_slices if is_json else slices, signal, body, unread)

    def store(pieces: Callable[[], Iterable[bytes]]) -> Refusals:
        """A failure may leave the first slices stored, which the sender's retry repeats harmlessly."""
        refusals = Refusals()
        for piece in pieces():
            refusals.reasons += receive(edge.core, tenant, piece).reasons
        return refusals

    if signal != "logs" or len(body) > INLINE_BYTES:
        refusals = await edge.gate.run(store, read, writes=True)
    elif may_hold_content(logs := b"".join(read())):
        refusals = await edge.gate.run(store, lambda: [logs], writes=True)
    else:
        refusals = await edge.gate.write(partial(ingest.prepare_feedback, edge.core, tenant, logs), len(body))
    edge.core.activity.refuse_all(tenant, kind, unread)
    refusals.reasons.update(unread.reasons)
    if refusals.reasons:
        return reply(partial_success={count_field: refusals.count, "error_message": refusals.message})
    return reply()
