"""OTLP/gRPC. Requests stay bytes until a worker thread reads them."""

import grpc
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from otel_feedback.edge.context import Edge
from otel_feedback.edge.grpc import CallContext, run_call
from otel_feedback.otlp.request import Signal
from otel_feedback.receivers.export import export

_SERVICES: dict[Signal, str] = {
    "logs": logs_service_pb2.DESCRIPTOR.services_by_name["LogsService"].full_name,
    "traces": trace_service_pb2.DESCRIPTOR.services_by_name["TraceService"].full_name,
}


def add_otlp_services(server: grpc.aio.Server, edge: Edge) -> list[str]:
    """Returns the services' names."""
    server.add_generic_rpc_handlers([_handler(edge, signal, name) for signal, name in _SERVICES.items()])
    return list(_SERVICES.values())


def _handler(edge: Edge, signal: Signal, service: str) -> grpc.GenericRpcHandler:
    async def receive(body: bytes, context: CallContext) -> bytes:
        reply = await run_call(
            edge, context, "write", lambda who: export(edge.core, who.tenant, signal, body), len(body)
        )
        return bytes(reply.SerializeToString())

    return grpc.method_handlers_generic_handler(service, {"Export": grpc.unary_unary_rpc_method_handler(receive)})
