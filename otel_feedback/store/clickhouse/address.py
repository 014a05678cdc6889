"""Reading `--store`. No message quotes the URL, which may hold a password."""

import re
from typing import Annotated, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Meta

from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.model.parsing import convert

_FORMS = "clickhouse://USER:PASSWORD@HOST:PORT/DATABASE, clickhouses://... or chdb:///FOLDER"
_PORTS = {"clickhouse": 8123, "clickhouses": 8443}
_DATABASE = "otel_feedback"


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cluster: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]+\Z")] | None = None
    quorum: Literal["all", "majority"] = "all"
    settle_ms: Annotated[int, Meta(ge=0, le=60_000)] = 2000
    batch_ms: Annotated[int, Meta(ge=0, le=5000)] = 50
    purge_s: Annotated[int, Meta(ge=1)] = 3600
    fsync: bool = True
    ca_file: str | None = None


class Address(msgspec.Struct, frozen=True, kw_only=True):
    database: str = _DATABASE
    options: Options
    folder: str | None = None  # chDB's, in place of a server
    host: str = ""
    port: int = 0
    secure: bool = False
    user: str = "default"
    password: str = ""

    def __repr__(self) -> str:
        return f"chDB in {self.folder}" if self.folder else f"ClickHouse at {self.host}:{self.port}/{self.database}"


def parse_address(url: str) -> Address:
    malformed = ConfigError(f"the store must be {_FORMS}; percent-encode any / ? # or @ in a password")
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise malformed from None
    given, path = dict(parse_qsl(parts.query, keep_blank_values=True)), unquote(parts.path)
    if parts.scheme == "chdb" and path and not parts.netloc:
        # Only one process can open the folder, so there is no other writer to wait for.
        return Address(folder=path, options=_options({"settle_ms": "0"} | given))
    # An @ further on means that part of a password was read as something else.
    if parts.scheme not in _PORTS or not parts.hostname or parts.fragment or "@" in parts.path + parts.query:
        raise malformed
    database = path.strip("/") or _DATABASE
    if not re.fullmatch(r"[A-Za-z0-9_-]+", database):
        raise ConfigError("the ClickHouse database's name may hold only letters, digits, _ and -")
    return Address(
        database=database,
        options=_options(given),
        host=parts.hostname,
        port=port or _PORTS[parts.scheme],
        secure=parts.scheme == "clickhouses",
        user=unquote(parts.username or "default"),
        password=unquote(parts.password or ""),
    )


def _options(given: dict[str, str]) -> Options:
    if unknown := given.keys() - set(Options.__struct_fields__):
        raise ConfigError(f"the store has no option {min(unknown)}; it has {', '.join(Options.__struct_fields__)}")
    try:
        return convert(given, Options, strict=False)
    except InvalidInput as error:
        raise ConfigError(f"the store's option {error.field}: {error}") from None
