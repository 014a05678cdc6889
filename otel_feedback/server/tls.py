"""The certificate that every port presents, which can be replaced while they listen."""

import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

from otel_feedback.errors import ConfigError
from otel_feedback.server.config import Tls


class Certificate(NamedTuple):
    http: ssl.SSLContext
    grpc: grpc.ServerCertificateConfiguration


def read_certificate(tls: Tls) -> Certificate:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        pair = Path(tls.key_file).read_bytes(), Path(tls.cert_file).read_bytes()
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # or OpenSSL would ask the terminal for one
    except OSError as error:
        raise ConfigError(f"cannot use tls.cert_file and tls.key_file: {error}") from None
    return Certificate(context, grpc.ssl_server_certificate_configuration([pair]))


class Credentials:
    """Each new connection gets the `certificate` of that moment. Open ones keep theirs."""

    def __init__(self, tls: Tls) -> None:
        self.certificate = read_certificate(tls)

    def for_http(self) -> ssl.SSLContext:
        def choose(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
            connection.context = self.certificate.http

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose  # called for clients that name no server too
        return context

    def for_grpc(self) -> grpc.ServerCredentials:
        given = self.certificate

        def if_changed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            before, given = given, self.certificate
            return None if given is before else given.grpc

        # The stubs leave out None, with which gRPC keeps what it has.
        return grpc.dynamic_ssl_server_credentials(given.grpc, if_changed)  # type: ignore[arg-type]
