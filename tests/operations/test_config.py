import subprocess

import pytest

from otel_feedback.errors import ConfigError
from otel_feedback.server.config import load_config
from tests.support.docs import code_blocks
from tests.support.server import COMMAND

CLEAN = "# Zoë's keys\nauth:\n  keys:\n    - {name: app, key: s3cret, scopes: [write]}\nretention:\n  feedback: 400d\n"


def load(tmp_path, content):
    (tmp_path / "config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(tmp_path / "config.yaml")


def with_key(text):
    return f"auth:\n  keys:\n    - name: app\n      key: {text}\n      scopes: [write]\n"


@pytest.mark.parametrize(
    "saved", [CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.replace("\n", " \r\n"), f"---\n{CLEAN}tls:\n"]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_key("31337313"), "auth.keys.0.key: expected text; put the value in quotes"),
        ("types: {helpful: {values: [yes, no]}}", "in quotes"),
        (with_key("*31337abc"), "line 4"),
        (with_key("!31337abc"), "in quotes"),
        (with_key("!!float 31337abc"), "in quotes"),
        (with_key("&31337abc"), "in quotes"),
        (with_key("'31337 abc'"), "without spaces"),
        (with_key('"31337abc'), "line"),
        (with_key("${env:UNSET_IN_TESTS}"), "UNSET_IN_TESTS is not set"),
        (with_key("$CHAT_KEY"), "${env:NAME}"),
        (with_key("${file:/run/key}"), "${env:NAME}"),
        ("auth: {keys: [{name: a, key:31337abc, scopes: [write]}]}", "a colon needs a space"),
        ("auth: {keys: [{name: a, key: b, scopes: [31337abc]}]}", "scopes.0"),
        ("auth:\n\tkeys: []", "line 2: indent with spaces"),
        ("retension: {}", "retension: unknown setting"),
        ("retention: {feedback: 30}", "a number and a unit"),
        ("retention: {feedback: 0d}", "a number and a unit"),
        ("redaction: {patterns: ['(?<=31337)a']}", "pattern 1 is not valid"),
        ("redaction: {patterns: ['x', 'b*']}", "pattern 2 must match neither"),
        (CLEAN + "auth: {}", "line 7: auth is given twice"),
    ],
)
def test_a_mistake_is_named_without_quoting_a_secret(tmp_path, content, cause):
    with pytest.raises(ConfigError) as refusal:
        load(tmp_path, content)
    message = str(refusal.value).replace(str(tmp_path), "")
    assert cause in message
    assert "31337" not in message


@pytest.mark.parametrize("secret", ["007", "2024-13-45", "*a:#b"])
def test_a_secret_from_the_environment_is_never_read_as_yaml(tmp_path, monkeypatch, secret):
    monkeypatch.setenv("KEY", secret)
    assert load(tmp_path, with_key("${env:KEY}")).auth.keys[0].key == secret


@pytest.mark.parametrize("secret", ["0123", "0x1F", "1_000", "12:30", "2024-13-45"])
def test_text_that_yaml_would_turn_into_another_number_stays_as_written(tmp_path, secret):
    assert load(tmp_path, with_key(secret)).auth.keys[0].key == secret


def test_check_says_what_would_run_and_starts_nothing(tmp_path):
    load(tmp_path, CLEAN)
    command = [*COMMAND, "serve", "--check", "--config", "config.yaml"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "app: tenant default, scopes write" in printed
    assert "for 400d" in printed
    assert "s3cret" not in printed
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


@pytest.mark.parametrize("page", ["docs/operations.md", "docs/security.md", "docs/privacy.md"])
def test_the_manuals_configurations_load(tmp_path, monkeypatch, page):
    for name in "CHAT_KEY", "REVIEW_KEY", "METRICS_KEY", "PROXY_KEY":
        monkeypatch.setenv(name, name.lower())
    assert [load(tmp_path, block) for block in code_blocks(page, "yaml")]
