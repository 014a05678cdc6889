"""OTLP/gRPC. Requests stay bytes until a worker thread reads them."""

import grpc

from otel_feedback.edge.context import Edge
from otel_feedback.edge.grpc import CallContext, run_call
from otel_feedback.receivers.export import RECEIVERS, Received, export

KIND_OF_METHOD = {f"/{receiver.service}/Export": receiver.kind for receiver in RECEIVERS.values()}


def add_otlp_services(server: grpc.aio.Server, edge: Edge) -> list[str]:
    """Returns the services' names."""
    server.add_generic_rpc_handlers([_handler(edge, signal) for signal in RECEIVERS])
    return [receiver.service for receiver in RECEIVERS.values()]


def _handler(edge: Edge, signal: Received) -> grpc.GenericRpcHandler:
    kind, service, _ = RECEIVERS[signal]

    async def receive(body: bytes, context: CallContext) -> bytes:
        reply = await run_call(
            edge, context, "write", lambda who: export(edge, who.tenant, signal, body), len(body), kind
        )
        return bytes(reply.SerializeToString())

    return grpc.method_handlers_generic_handler(service, {"Export": grpc.unary_unary_rpc_method_handler(receive)})
