"""Where and how to send OTLP, given outright or by the standard OTEL_EXPORTER_OTLP_* variables."""

import base64
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args
from urllib.parse import SplitResult, unquote, urlsplit

from otel_feedback.errors import ConfigError
from otel_feedback.otlp.request import Signal

Protocol = Literal["grpc", "http"]
Compression = Literal["none", "gzip", "deflate"]

_PREFIX = "OTEL_EXPORTER_OTLP_"
# Every OTLP/HTTP receiver reads protobuf, so an app set up for JSON needs no second setting.
_PROTOCOLS: dict[str, Protocol] = {
    "grpc": "grpc",
    "http": "http",
    "http/protobuf": "http",
    "http/json": "http",
}
_PROTOCOL_OF_PORT: dict[int | None, Protocol] = {4317: "grpc", 4318: "http"}
_LOOPBACK = frozenset(("localhost", "127.0.0.1", "::1"))
_SHORTEST_URL_TOKEN = 8  # shorter pieces of a path are ordinary words
_HEADER_NAME = re.compile(r"[0-9A-Za-z_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


@dataclass(frozen=True, kw_only=True, repr=False)
class Destination:
    """A receiver, mostly of OTLP. Raises ConfigError for settings that can never work, without quoting a secret."""

    endpoint: str  # http://host:port or https://host:port; over HTTP, /v1/logs or /v1/traces is added
    protocol: Protocol = "http"
    headers: Mapping[str, str] = field(default_factory=dict)
    compression: Compression = "none"
    timeout_s: float = 10.0
    ca_file: str | None = None
    cert_file: str | None = None  # with key_file, for mutual TLS
    key_file: str | None = None
    exact_url: bool = False  # add no path to the endpoint
    login: tuple[str, str] | None = None  # a user and password for HTTP, in place of any in the endpoint
    is_secret: bool = False  # the URL is itself a credential, as a webhook's is

    def __post_init__(self) -> None:
        if self.parts.scheme not in ("http", "https") or not self.parts.hostname:
            raise ConfigError("the OTLP endpoint must be a URL such as http://127.0.0.1:4318")
        if self.protocol not in get_args(Protocol):
            raise ConfigError(f"the OTLP protocol must be grpc or http/protobuf, not {self.protocol!r}")
        if self.compression not in get_args(Compression):
            raise ConfigError(f"the OTLP compression must be gzip, deflate or none, not {self.compression!r}")
        if not 0 < self.timeout_s < math.inf:
            raise ConfigError("the OTLP timeout must be a number above zero")
        # Keys read from a file tend to end in a newline; gRPC takes only lower-case names.
        headers = {name.strip().lower(): str(value).strip() for name, value in self.headers.items()}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError("an OTLP header's name may hold only letters, digits, '_', '.' and '-'")
            if not _HEADER_VALUE.fullmatch(value):
                raise ConfigError(f"the value of the OTLP header {name} may hold only printable ASCII")
        object.__setattr__(self, "headers", headers)

    @property
    def parts(self) -> SplitResult:
        return _split(self.endpoint)

    @property
    def tls(self) -> bool:
        return self.parts.scheme == "https"

    @property
    def address(self) -> str:
        """The host and any port, without credentials."""
        return self.parts.netloc.rpartition("@")[2]

    @property
    def shown(self) -> str:
        """What output may say of the endpoint."""
        return "a secret URL" if self.is_secret else self.address

    @property
    def base_url(self) -> str:
        """The endpoint, ready for a path to be added."""
        return f"{self.parts.scheme}://{self.address}{self.parts.path.rstrip('/')}"

    @property
    def bare_url(self) -> str:
        """The endpoint without a user and password."""
        return self.parts._replace(netloc=self.address).geturl()

    @property
    def basic_auth(self) -> tuple[str, str] | None:
        user, password = self.parts.username, self.parts.password
        return self.login or ((unquote(user), unquote(password or "")) if user else None)

    @property
    def trusted_roots(self) -> str | None:
        """A file or folder of certificates. Without one, the library's own roots are trusted."""
        # The stock exporter posts with `requests`, which reads these two.
        return self.ca_file or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or None

    def secrets(self) -> set[str]:
        """What a receiver or a library may quote back, whole or in part."""
        parts = self.parts
        found = {part for value in self.headers.values() for part in (value, *value.split()[1:])}
        found.add(parts.password or "")
        if basic_auth := self.basic_auth:
            found |= {basic_auth[1], base64.b64encode(":".join(basic_auth).encode()).decode()}
        if self.is_secret:
            pieces = re.split(r"[/&=]", f"{parts.path}/{parts.query}")
            found |= {self.bare_url, parts.hostname or "", parts.path, parts.query}
            found |= {piece for piece in pieces if len(piece) >= _SHORTEST_URL_TOKEN}
        return found | set(map(unquote, found))

    def url(self, signal: Signal) -> str:
        path = self.parts.path
        if not self.exact_url:
            path = re.sub(r"(/v1/(logs|traces))?/?$", f"/v1/{signal}", path, count=1)
        return self.parts._replace(netloc=self.address, path=path).geturl()

    def __repr__(self) -> str:
        if self.is_secret:
            return self.shown
        return f"{self.parts.scheme}://{self.address} (OTLP/{'gRPC' if self.protocol == 'grpc' else 'HTTP'})"


def destination_from_env(
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Destination:
    """Arguments first, then OTEL_EXPORTER_OTLP_LOGS_*, then OTEL_EXPORTER_OTLP_*."""

    def read(name: str) -> str:
        return environ.get(f"{_PREFIX}LOGS_{name}", "").strip() or environ.get(_PREFIX + name, "").strip()

    if endpoint:
        # An endpoint in code on a standard port says more than a variable set for the app's other exporters.
        protocol = protocol or _PROTOCOL_OF_PORT.get(_split(endpoint).port)
    protocol = (protocol or read("PROTOCOL")).lower()
    url = endpoint or read("ENDPOINT") or f"http://localhost:{4317 if protocol == 'grpc' else 4318}"
    has_scheme = "://" in url
    protocol = protocol or _PROTOCOL_OF_PORT.get(_split(url).port, "http" if has_scheme else "grpc")
    if not has_scheme:
        local = _split(url).hostname in _LOOPBACK and not read("CERTIFICATE")
        insecure = read("INSECURE").lower() == "true" if read("INSECURE") else local
        url = f"{'http' if insecure else 'https'}://{url}"
    # Headers that the environment pairs with another host are that host's credentials.
    elsewhere = read("ENDPOINT") and _split(read("ENDPOINT")).hostname != _split(url).hostname
    inherited = {} if elsewhere else _parse_headers(read("HEADERS"))
    try:
        timeout_s = float(read("TIMEOUT") or 10)
    except ValueError:
        raise ConfigError(f"{_PREFIX}TIMEOUT must be a number") from None
    return Destination(
        endpoint=url,
        protocol=_PROTOCOLS.get(protocol, protocol),  # type: ignore[arg-type]  # Destination checks it
        headers=inherited | dict(headers or {}),
        compression=read("COMPRESSION").lower() or "none",  # type: ignore[arg-type]
        timeout_s=timeout_s,
        ca_file=None if elsewhere else read("CERTIFICATE") or None,
        cert_file=None if elsewhere else read("CLIENT_CERTIFICATE") or None,
        key_file=None if elsewhere else read("CLIENT_KEY") or None,
        exact_url=not endpoint and bool(environ.get(f"{_PREFIX}LOGS_ENDPOINT", "").strip()),
    )


def _split(endpoint: str) -> SplitResult:
    try:
        parts = urlsplit(endpoint.strip() if "://" in endpoint else f"//{endpoint.strip()}")
        _ = parts.port
    except ValueError:
        raise ConfigError("the OTLP endpoint's host or port is not valid") from None
    return parts


def _parse_headers(text: str) -> dict[str, str]:
    # OpenTelemetry's own parser logs a malformed entry whole, secret included.
    pairs = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ConfigError(f"{_PREFIX}HEADERS must be name=value pairs separated by commas")
    return {unquote(name): unquote(value) for name, _, value in pairs}
