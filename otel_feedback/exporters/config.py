"""The `exporters:` section. Its keys are `type` or `type/name`, as in the Collector."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from otel_feedback.edge.access import DEFAULT_TENANT, Name
from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.filters import Filter, parse_filter
from otel_feedback.model.parsing import convert, within
from otel_feedback.otlp.destination import Compression, Destination, Protocol

_KEY = re.compile(r"(\w+)(/[\w.-]{1,64})?", re.A)
_MASTRA_ENDPOINTS = {"us": "https://observability.mastra.ai", "eu": "https://observability.eu.mastra.ai"}
_Token = Annotated[str, Meta(pattern=r"^\s*[!-~]+\s*\Z")]


class ExporterConfig(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    tenant: Name = DEFAULT_TENANT
    filter: dict[str, Any] = field(default_factory=dict)
    omit: list[str] = field(default_factory=list)
    backfill: bool = False
    wait_for_trace_s: Annotated[float, Meta(ge=0, le=86_400)] = 30
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = 10
    ca_file: str | None = None

    @property
    def sends_spans(self) -> bool:
        return getattr(self, "rated_traces", False)

    def conditions(self) -> Filter:
        return parse_filter(msgspec.to_builtins(self.filter))  # YAML reads a bare date as a date

    def destination(self) -> Destination:
        raise NotImplementedError

    def _destination(self, endpoint: str, **options: Any) -> Destination:
        return Destination(endpoint=endpoint, timeout_s=self.timeout_s, ca_file=self.ca_file, **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"  # it holds secrets


class PostHogConfig(ExporterConfig, kw_only=True):
    api_key: _Token
    host: str
    api: Literal["v1", "batch"] = "v1"

    def destination(self) -> Destination:
        return self._destination(self.host, headers=_bearer(self.api_key), compression="gzip")


class MastraConfig(ExporterConfig, kw_only=True):
    access_token: _Token
    project_id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+\Z")] | None = None
    region: Literal["us", "eu"] | None = None
    endpoint: str | None = None
    rated_traces: bool = False

    def destination(self) -> Destination:
        if self.endpoint is not None and self.region:
            raise InvalidInput("give region or endpoint, not both")
        endpoint = _MASTRA_ENDPOINTS[self.region or "us"] if self.endpoint is None else self.endpoint
        return self._destination(endpoint, headers=_bearer(self.access_token))


class OtlpConfig(ExporterConfig, kw_only=True):
    endpoint: str
    headers: dict[str, str | int] = field(default_factory=dict)
    compression: Compression = "gzip"
    cert_file: str | None = None
    key_file: str | None = None
    rated_traces: bool = False

    def _over(self, protocol: Protocol) -> Destination:
        tls = {"cert_file": self.cert_file, "key_file": self.key_file}
        return self._destination(
            self.endpoint, protocol=protocol, headers=self.headers, compression=self.compression, **tls
        )


class OtlpGrpcConfig(OtlpConfig):
    def destination(self) -> Destination:
        return self._over("grpc")


class OtlpHttpConfig(OtlpConfig):
    def destination(self) -> Destination:
        return self._over("http")


_TYPES: dict[str, type[ExporterConfig]] = {
    "posthog": PostHogConfig,
    "mastra_platform": MastraConfig,
    "otlp_grpc": OtlpGrpcConfig,
    "otlp_http": OtlpHttpConfig,
}


def read_exporters(section: Mapping[str, Any], tenants: Collection[str]) -> dict[str, ExporterConfig]:
    """Each exporter's checked settings. Errors name the place and quote no secret."""
    configs = {}
    for name, settings in section.items():
        try:
            configs[name] = _read(name, settings or {}, tenants)
        except InvalidInput as error:
            raise InvalidInput(f"{within(f'exporters.{name}', error).field}: {error}") from None
    return configs


def _read(name: str, settings: Any, tenants: Collection[str]) -> ExporterConfig:
    key = _KEY.fullmatch(name)
    if not key or key[1] not in _TYPES:
        raise InvalidInput(f"an exporter's key is one of {', '.join(_TYPES)}, with an optional /name")
    config = convert(settings, _TYPES[key[1]], strict=False)
    if "tenant" in settings and config.tenant not in tenants:
        raise InvalidInput(f"no key in auth.keys has the tenant {config.tenant}, so nothing would be sent", "tenant")
    if Omission(config.omit).hides_context and config.sends_spans:
        raise InvalidInput("rated_traces sends spans whole, and they hold the context that this omits", "omit")
    try:
        config.conditions()
    except InvalidInput as error:
        raise within("filter", error) from None
    try:
        config.destination()
    except ConfigError as error:
        address = "host" if isinstance(config, PostHogConfig) else "endpoint"
        raise InvalidInput(str(error).replace("OTLP endpoint", address)) from None
    return config


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token.strip()}"}
