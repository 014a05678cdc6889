"""What a configuration comes to, in words, without its secrets."""

from collections.abc import Iterator

from otel_feedback.edge.access import Access
from otel_feedback.server.config import Config


def summarize(config: Config, *, in_full: bool) -> Iterator[tuple[str, str]]:
    """Headings and their texts."""
    yield "Kept", config.retention.describe()
    if config.redaction:
        yield "Redaction", f"{len(config.redaction.patterns)} patterns, as {config.redaction.replacement}"
    tenants = Access(config.auth.keys).tenants
    for name, exporter in config.exporters.items():
        yield "Exporter", f"{name}: tenant {exporter.tenant}, to {exporter.destination().shown}"
        if exporter.tenant not in tenants:
            yield "Warning", f"{name} gets no new feedback: no key has its tenant. Set exporters.{name}.tenant."
    for name, rule in config.alerts.items():
        yield "Alert", f"{name}: tenant {rule.tenant}, to {' and '.join(rule.hooks) or 'the dashboard alone'}"
    if config.alerts and not config.public_url:
        yield "Warning", "alerts carry no link to their votes until public_url is set"
    if config.themes:
        yield "Themes", f"by the model {config.themes.model}"
    if not config.auth.keys:
        yield "Access", "no keys: anyone on this machine may read, write and delete"
    if in_full:
        if config.evaluators:
            yield "Evaluators", ", ".join(config.evaluators)
        for key in config.auth.keys:
            yield "Key", f"{key.name}: tenant {key.tenant}, scopes {', '.join(key.scopes)}"
        yield "TLS", config.tls.cert_file if config.tls else "off"
        for name, attribute in config.attributes.items():
            yield "Attribute", f"{name} from {attribute if isinstance(attribute, str) else ', else '.join(attribute)}"
        for name, rule in config.types.items():
            yield "Type", f"{name}: {list(rule.values) if rule.values else f'from {rule.min} to {rule.max}'}"


def print_summary(config: Config, *, in_full: bool = False) -> None:
    for heading, text in summarize(config, in_full=in_full):
        print(f"{heading:<17}{text}")
