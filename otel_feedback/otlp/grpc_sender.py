"""OTLP over gRPC."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from otel_feedback.errors import ConfigError
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.request import Signal
from otel_feedback.otlp.sender import Outcome, Sender, Status, read_reply

_METHODS = {
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
}
_COMPRESSION = {
    "none": grpc.Compression.NoCompression,
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
}
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(
        ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"), "retryable"
    ),
    **dict.fromkeys(("UNAUTHENTICATED", "PERMISSION_DENIED"), "unauthorized"),
    "RESOURCE_EXHAUSTED": "too_large",
    "UNIMPLEMENTED": "misdirected",
}
# A connection of its own, so that a new channel inherits neither a back-off nor a parent process's socket.
_OPTIONS = (("grpc.use_local_subchannel_pool", 1), ("grpc.primary_user_agent", "otel-feedback"))


class GrpcSender(Sender):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        files = (destination.ca_file, destination.key_file, destination.cert_file) if destination.tls else ()
        try:
            self._tls_files = [Path(file).read_bytes() if file else None for file in files]
        except OSError as error:
            raise ConfigError(f"cannot load a TLS file: {error}") from None
        self._channel: grpc.Channel | None = None

    def _attempt(self, signal: Signal, request: bytes) -> Outcome:
        destination = self.destination
        self._channel = self._channel or self._connect()
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_METHODS[signal])
        try:
            reply = export(
                request,
                timeout=destination.timeout_s,
                metadata=tuple(destination.headers.items()),
                compression=_COMPRESSION[destination.compression],
            )
            return read_reply(reply)
        except DecodeError:
            return Outcome("misdirected", "the answer is not an OTLP reply")
        except grpc.RpcError as error:
            outcome = _classify(error)
            if outcome.status == "retryable":
                self.close()  # The channel's own back-off grows to minutes, and would outlast the outage.
            return outcome

    def _connect(self) -> grpc.Channel:
        address = self.destination.address
        if self.destination.tls:
            return grpc.secure_channel(address, grpc.ssl_channel_credentials(*self._tls_files), _OPTIONS)
        return grpc.insecure_channel(address if self.destination.parts.port else f"{address}:80", _OPTIONS)

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()


def _classify(error: Any) -> Outcome:
    code, delay_s = error.code().name, _retry_delay_s(dict(error.trailing_metadata() or ()))
    throttled = code == "RESOURCE_EXHAUSTED" and delay_s is not None
    status = "retryable" if throttled else _STATUSES.get(code, "refused")
    # gRPC tells a refused connection from a lost one only in words. Missing them errs on the safe side.
    connected = not (error.details() or "").startswith("failed to connect to all addresses")
    return Outcome(status, f"{code}: {error.details()}", retry_after_s=delay_s, code=code, connected=connected)


def _retry_delay_s(trailers: dict[str, bytes]) -> float | None:
    """RetryInfo from the status details, as the Collector sends it, or from its own trailer."""
    info = error_details_pb2.RetryInfo()
    with suppress(DecodeError):
        details = status_pb2.Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        if not any(detail.Unpack(info) for detail in details):
            if "google.rpc.retryinfo-bin" not in trailers:
                return None
            info.ParseFromString(trailers["google.rpc.retryinfo-bin"])
        return float(info.retry_delay.ToNanoseconds() / 1e9)
    return None
