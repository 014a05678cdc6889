"""The `exporters:` section. Its keys are `type` or `type/name`, as in the Collector."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.exporters.destinations import TYPES, config_class
from otel_feedback.exporters.destinations.base import ExporterConfig
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.parsing import convert, within

_KEY = re.compile(r"(\w+)(/[\w.-]{1,64})?", re.A)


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
    if not key or key[1] not in TYPES:
        raise InvalidInput(f"an exporter's key is one of {', '.join(TYPES)}, with an optional /name")
    config = convert(settings, config_class(key[1]), strict=False)
    if "tenant" in settings and config.tenant not in tenants:
        raise InvalidInput(f"no key in auth.keys has the tenant {config.tenant}, so nothing would be sent", "tenant")
    if Omission(config.omit).hides_context and config.sends_spans:
        raise InvalidInput("rated_traces sends spans whole, and they hold the context that this omits", "omit")
    if config.filter.get("theme") is not None:
        raise InvalidInput("a record is exported before it has a theme, so nothing would be sent", "filter.theme")
    try:
        config.conditions()
    except InvalidInput as error:
        raise within("filter", error) from None
    try:
        config.destination()
    except (ConfigError, ValueError) as error:
        raise InvalidInput(str(error).replace("OTLP endpoint", config.address_setting)) from None
    return config
