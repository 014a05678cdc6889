"""The gRPC port."""

import asyncio

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from otel_feedback.api.grpc import add_feedback_service
from otel_feedback.edge.context import Edge
from otel_feedback.edge.grpc_intake import Intake
from otel_feedback.errors import ConfigError
from otel_feedback.model.limits import MAX_STALL_S, MIB
from otel_feedback.receivers.grpc import KIND_OF_METHOD, add_otlp_services
from otel_feedback.server.tls import Credentials

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server would silently take half the calls
    ("grpc.http2.bdp_probe", 0),  # it would widen the window until calls that wait their turn are buffered whole
    ("grpc.http2.max_frame_size", MIB),
    ("grpc.max_concurrent_streams", 256),
    ("grpc.server_handshake_timeout_ms", MAX_STALL_S * 1000),
    ("grpc.max_connection_idle_ms", 600_000),
]


class GrpcServer:
    def __init__(self, edge: Edge, address: str, tls: Credentials | None) -> None:
        options = [*_OPTIONS, ("grpc.max_receive_message_length", edge.gate.max_request_bytes)]
        self._server = grpc.aio.server(options=options, interceptors=[Intake(edge, KIND_OF_METHOD)])
        self._stopping = asyncio.Event()
        self._services = add_otlp_services(self._server, edge)
        self._services.append(add_feedback_service(self._server, edge, self._stopping))
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        try:
            if tls:
                self.port = self._server.add_secure_port(address, tls.for_grpc())
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise ConfigError(f"cannot listen on {address}; choose another port with --grpc-port") from None

    async def start(self) -> None:
        await self._server.start()
        await self._health.set("liveness", health_pb2.HealthCheckResponse.SERVING)
        await self.set_ready(True)

    async def set_ready(self, is_ready: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in "", *self._services:
            await self._health.set(service, statuses.SERVING if is_ready else statuses.NOT_SERVING)

    async def stop(self, grace_s: float) -> None:
        self._stopping.set()
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace_s)
