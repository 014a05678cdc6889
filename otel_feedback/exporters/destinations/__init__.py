"""One module for each kind of destination: its settings, how records map to it, and what its replies mean."""

from importlib import import_module

from otel_feedback.exporters.destinations.base import ExporterConfig

TYPES = {
    "posthog": ("posthog", "PostHogConfig"),
    "mastra_platform": ("mastra", "MastraConfig"),
    "otlp_grpc": ("otlp", "OtlpGrpcConfig"),
    "otlp_http": ("otlp", "OtlpHttpConfig"),
    "phoenix": ("phoenix", "PhoenixConfig"),
    "langfuse": ("langfuse", "LangfuseConfig"),
    "slack": ("slack", "SlackConfig"),
    "webhook": ("webhook", "WebhookConfig"),
}
"""Each type of exporter, with its module and the class of its settings."""


def config_class(exporter_type: str) -> type[ExporterConfig]:
    module, name = TYPES[exporter_type]
    found: type[ExporterConfig] = getattr(import_module(f"{__name__}.{module}"), name)
    return found
