import subprocess
import sys

import pytest

from otel_feedback.errors import ConfigError
from otel_feedback.exporters.destinations import TYPES
from otel_feedback.server.config import load_config
from otel_feedback.server.summary import summarize
from tests.support.docs import code_blocks

HOST = "http://127.0.0.1:1"


def load(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return load_config(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ("zipkin: {}", "exporters.zipkin: an exporter's key is one of posthog"),
        ("posthog: {api_key: s3cret}", "exporters.posthog.host"),
        ("posthog:", "exporters.posthog.api_key"),
        ("posthog: {api_key: s3cret, host: eu.i.posthog.com}", "exporters.posthog: the host must be a URL"),
        (f"posthog: {{api_key: s3cret, host: '{HOST}', omitt: []}}", "exporters.posthog.omitt"),
        (f"posthog: {{api_key: s3cret s3cret, host: '{HOST}'}}", "exporters.posthog.api_key"),
        (f"otlp_http/a: {{endpoint: '{HOST}', omit: [coment]}}", "exporters.otlp_http/a.omit: coment is not a field"),
        (f"otlp_http: {{endpoint: '{HOST}', omit: [value]}}", "value cannot be omitted"),
        (f"otlp_http: {{endpoint: '{HOST}', omit: [userId], rated_traces: true}}", "sends spans whole"),
        (f"otlp_http: {{endpoint: '{HOST}', filter: {{colour: red}}}}", "exporters.otlp_http.filter.colour"),
        (f"otlp_http: {{endpoint: '{HOST}', filter: {{theme: other}}}}", "exported before it has a theme"),
        (f"otlp_http: {{endpoint: '{HOST}', tenant: suport}}", "no key in auth.keys has the tenant suport"),
        (f"otlp_http: {{endpoint: '{HOST}', headers: {{key: s3creté}}}}", "header key may hold only"),
        ("mastra_platform: {access_token: s3cret, project_id: a/b}", "exporters.mastra_platform.project_id"),
        ("slack: {url: hooks.example/s3cret}", "exporters.slack: the url must start with https://"),
        ("slack: {url: 'https://hooks.example:s3cret'}", "exporters.slack: the url must start with https://"),
        (f"webhook: {{url: '{HOST}/s3cret', secret: s3cret}}", "exporters.webhook: the secret must be whsec_"),
        ("langfuse: {host: langfuse.example, public_key: p, secret_key: s3cret}", "the host must be a URL"),
        (f"phoenix: {{endpoint: '{HOST}', omit: [cost], rated_traces: true}}", "sends spans whole"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(tmp_path, entry, named):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, f"exporters:\n  {entry}\n")
    assert named in str(raised.value) and "s3cret" not in str(raised.value)


def test_the_manuals_configs_load_and_print_no_secret(tmp_path, monkeypatch):
    for name in "POSTHOG_API_KEY", "MASTRA_PLATFORM_ACCESS_TOKEN", "VENDOR_KEY", "LF_PK", "LF_SK":
        monkeypatch.setenv(name, "s3cret\n")
    monkeypatch.setenv("SLACK_URL", "https://s3cret.example/s3cret\n")
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + "s3cret00" * 4)
    configs = [load(tmp_path, block) for block in code_blocks("docs/exporters.md", "yaml")]
    assert len(configs[0].exporters) == 7
    assert "s3cret" not in repr([configs, *summarize(configs[0], in_full=True)])


def test_an_exporter_left_on_a_default_tenant_without_keys_starts_and_is_pointed_out(tmp_path):
    keys = f"auth: {{keys: [{{name: app, key: {'k' * 32}, scopes: [write], tenant: support}}]}}"
    config = load(tmp_path, f"{keys}\nexporters: {{otlp_http: {{endpoint: '{HOST}'}}}}")
    _, exporter, warning = summarize(config, in_full=False)
    assert exporter[0] == "Exporter" and "Set exporters.otlp_http.tenant" in warning[1]


def test_a_filter_takes_a_date_as_yaml_writes_it(tmp_path):
    config = load(
        tmp_path, f"exporters:\n  otlp_http: {{endpoint: '{HOST}', filter: {{timestamp: {{start: 1970-01-02}}}}}}"
    )
    assert config.exporters["otlp_http"].conditions()[0].start_ms == 86_400_000


def test_neither_the_engine_nor_a_destination_is_loaded_with_the_server():
    code = "import sys, otel_feedback.server.run; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    lazy = {"engine.delivery", *(f"destinations.{module}" for module, _ in TYPES.values())}
    assert loaded.isdisjoint(f"otel_feedback.exporters.{name}" for name in lazy)
