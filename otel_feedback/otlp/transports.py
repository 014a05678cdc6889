"""Choosing a sender. Each loads its library only when it is used."""

from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.sender import Sender


def open_sender(destination: Destination) -> Sender:
    """A sender that connects on first use. Raises ConfigError if a TLS file cannot be read."""
    if destination.protocol == "grpc":
        from otel_feedback.otlp.grpc_sender import GrpcSender

        return GrpcSender(destination)
    from otel_feedback.otlp.http_sender import HttpSender

    return HttpSender(destination)
