"""The configuration file: YAML in the Collector's habits, with `${env:NAME}`."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
import yaml
from msgspec import field

from otel_feedback.browser.keys import SigningKeyConfig
from otel_feedback.context.conventions import Conventions
from otel_feedback.edge.access import DEFAULT_TENANT, Access, Key, Secret
from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.exporters.config import read_exporters
from otel_feedback.model.limits import MAX_OTLP_BYTES, MIB
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import EVALUATOR
from otel_feedback.model.validation import TypeRule
from otel_feedback.service.alerts.config import read_alerts
from otel_feedback.service.core import Core
from otel_feedback.service.opening import open_core
from otel_feedback.service.privacy.policy import Retention
from otel_feedback.service.privacy.redaction import Redaction, Redactor
from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.service.themes.state import Theming
from otel_feedback.store.base import Store

# The last two forms are mistakes, which must not quietly become a key that anyone can guess.
_REFERENCE = re.compile(r"\$\$|\$\{(?:env:)?(\w+)(?::-([^}]*))?\}|\$\{|^\$[A-Z_][A-Z0-9_]*$")
_QUOTED = re.compile(r""" (?:'.{3,}'|".{3,}")""")
_HINTS = {
    r"Expected `[^`]*str[^`]*`, got `(int|float|bool)`": "expected text; put the value in quotes",
    r"Expected .*, got `null`": "this has no value; put text that starts with & or # in quotes",
    r"Expected `str` matching regex .*!-~.*": "a key must be printable ASCII, without spaces or line breaks",
    r"Expected `str` matching regex .*@-.*": "a name is at most 128 letters, digits and . _ @ -, without spaces",
    r"Expected `str` matching regex .*https.*": "expected a URL that starts with http:// or https://",
    r"Object missing required field .*": "this setting is required",
    r"Object contains unknown field .*": "unknown setting",
    r"Invalid enum value .*": "not one of the allowed values",
}


_Url = Annotated[str, msgspec.Meta(pattern=r"^https?://\S+\Z")]


class Section(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Auth(Section):
    keys: list[Key] = field(default_factory=list)
    signing_keys: list[SigningKeyConfig] = field(default_factory=list)
    metrics_key: Secret | None = None

    def __post_init__(self) -> None:
        if self.metrics_key and not self.keys:
            raise InvalidInput("metrics_key protects nothing without keys")
        if len({self.metrics_key, *(key.key for key in self.keys)}) <= len(self.keys):
            raise InvalidInput("two keys have the same secret")


class Tls(Section):
    cert_file: str
    key_file: str


class Browser(Section):
    """A port that serves only the token routes."""

    port: Annotated[int, msgspec.Meta(ge=0, le=65535)]
    host: str | None = None  # by default the server's


class Config(Section):
    auth: Auth = field(default_factory=Auth)
    tls: Tls | None = None
    browser: Browser | None = None
    max_request_mib: Annotated[int, msgspec.Meta(ge=1, le=2000)] = MAX_OTLP_BYTES // MIB
    public_url: _Url | None = None
    trace_url: _Url | None = None
    evaluators: list[str] = field(default_factory=list)
    attributes: dict[str, str | list[str]] = field(default_factory=dict)
    types: dict[str, TypeRule] = field(default_factory=dict)
    retention: Retention = field(default_factory=Retention)
    redaction: Redaction | None = None
    exporters: dict[str, Any] = field(default_factory=dict)
    alerts: dict[str, Any] = field(default_factory=dict)
    themes: ThemesConfig | None = None

    def __post_init__(self) -> None:
        Conventions(self.attributes)
        if self.trace_url and "{traceId}" not in self.trace_url:
            raise InvalidInput("trace_url must hold {traceId}, where a trace's id goes")
        self.exporters = read_exporters(self.exporters, Access(self.auth.keys).tenants)
        self.alerts = read_alerts(self.alerts, Access(self.auth.keys).tenants, DEFAULT_TENANT)

    def open_core(self, store: Store) -> Core:
        conventions = Conventions(self.attributes)
        return open_core(
            store,
            conventions=conventions,
            types=self.types,
            alerts=self.alerts,
            themes=self.themes and Theming(self.themes),
            retention=self.retention,
            redactor=self.redaction and Redactor(self.redaction, conventions.id_keys, conventions.id_paths),
            evaluators=frozenset([EVALUATOR, *self.evaluators]),
            public_url=self.public_url and self.public_url.rstrip("/"),
            trace_url=self.trace_url,
        )


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """A repeated key is an error: the second `auth:` would silently undo the first."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _integer(_: _Loader, node: yaml.Node) -> int | str:
    """YAML 1.1 reads 0123, 1_000 and 12:30 as other numbers than they look, which would quietly alter a token."""
    return int(node.value) if re.fullmatch(r"0|[-+]?[1-9][0-9]*", node.value) else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # no setting is a date


def load_config(path: Path) -> Config:
    """Errors name the place and never quote the file, which holds secrets."""
    try:
        document = yaml.load(path.read_bytes(), _Loader) or {}
        if isinstance(document, dict):  # a section whose lines are all commented out
            bare: dict[str, Any] = {"themes": {}} if "themes" in document else {}  # naming it turns it on
            document = bare | {name: section for name, section in document.items() if section is not None}
        return convert(_expand(document), Config, strict=False)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {_without_quotations(error.problem or '')}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not text in UTF-8 or UTF-16") from None
    except InvalidInput as error:
        raise ConfigError(f"{path}: {_explain(error)}") from None
    except (ValueError, RecursionError):
        raise ConfigError(f"{path} holds a value that YAML cannot read; put unusual text in quotes") from None


def _without_quotations(problem: str) -> str:
    """A secret that starts with * or ! is read as an alias or a tag, and would be quoted back."""
    if "alias" in problem or "tag" in problem:
        return f"{_QUOTED.sub('', problem)}; put text that starts with *, & or ! in quotes"
    return "indent with spaces, not tabs" if "'\\t'" in problem else problem


def _explain(error: InvalidInput) -> str:
    message = next((hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, str(error), re.S)), str(error))
    # In `{key:abc}` the missing space makes the secret part of a setting's name.
    place, colon, _ = (error.field or "root").partition(":")
    if colon:
        message = "a colon needs a space after it"
    return message if place == "root" else f"{place}: {message}"


def _expand(value: Any) -> Any:
    """After parsing, so that a variable's text is never read as YAML."""
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expand, value))
    return _REFERENCE.sub(_variable, value) if isinstance(value, str) else value


def _variable(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    if reference[0] == "$$":
        return "$"
    if name is None:
        raise InvalidInput("write an environment variable as ${env:NAME}, and a dollar sign as $$")
    if (text := os.environ.get(name) or default) is None:
        raise InvalidInput(f"the environment variable {name} is not set")
    return str(text)
