"""The gRPC port."""

from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from otel_feedback.edge.context import Edge
from otel_feedback.errors import ConfigError
from otel_feedback.model.limits import MAX_REQUEST_BYTES
from otel_feedback.receivers.grpc import add_otlp_services
from otel_feedback.server.config import Tls

_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.so_reuseport", 0),  # or a second server would silently take half the calls
]


class GrpcServer:
    def __init__(self, edge: Edge, address: str, tls: Tls | None) -> None:
        self._server = grpc.aio.server(options=_OPTIONS)
        self._services = add_otlp_services(self._server, edge)
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        try:
            if tls:
                pair = Path(tls.key_file).read_bytes(), Path(tls.cert_file).read_bytes()
                self.port = self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise ConfigError(f"cannot listen on {address}; choose another port with --grpc-port") from None

    async def start(self) -> None:
        await self._server.start()
        for service in self._services:
            await self._health.set(service, health_pb2.HealthCheckResponse.SERVING)

    async def stop(self, grace_s: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace_s)
