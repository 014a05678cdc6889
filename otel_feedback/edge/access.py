"""The one place where a credential becomes a tenant."""

import hashlib
import ipaddress
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

import msgspec

from otel_feedback.errors import Forbidden, Unauthenticated

Scope = Literal["write", "read", "review", "delete"]
DEFAULT_TENANT = "default"

Name = Annotated[str, msgspec.Meta(pattern=r"^[\w.@-]{1,128}\Z")]
Secret = Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]


class Key(msgspec.Struct, forbid_unknown_fields=True):
    name: Name
    key: Secret
    scopes: Annotated[list[Scope], msgspec.Meta(min_length=1)]
    tenant: Name = DEFAULT_TENANT

    def __repr__(self) -> str:
        return f"Key({self.name!r})"


class Caller(NamedTuple):
    tenant: str
    scopes: frozenset[Scope]
    name: str | None = None  # of the key


_LOCAL_CALLER = Caller(DEFAULT_TENANT, frozenset(get_args(Scope)))


class Access:
    def __init__(self, keys: Sequence[Key] = (), metrics_key: str | None = None) -> None:
        # Looked up by digest, so that the time taken says nothing about a key's first characters.
        self._callers = {_digest(key.key): Caller(key.tenant, frozenset(key.scopes), key.name) for key in keys}
        self._metrics_key = metrics_key and _digest(metrics_key)
        self.denied = 0
        self.has_keys = bool(keys)
        self.tenants = sorted({key.tenant for key in keys}) or [DEFAULT_TENANT]

    def authorize(
        self,
        scope: Scope | None,
        authorization: str | None,
        host: str | None = None,
        origin: str | None = None,
    ) -> Caller:
        """Takes the request's headers. A scope of None asks only for a known caller."""
        if not self.has_keys:
            _check_local(host, origin)
            return _LOCAL_CALLER
        caller = self._callers.get(_presented(authorization))
        if caller is None:
            self.denied += 1
            raise Unauthenticated("send a known key as 'Authorization: Bearer <key>'")
        if scope and scope not in caller.scopes:
            raise Forbidden(f"this key lacks the {scope} scope")
        return caller

    def is_metrics_key(self, authorization: str | None) -> bool:
        return _presented(authorization) == self._metrics_key


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _check_local(host: str | None, origin: str | None) -> None:
    """Without keys, loopback is the only wall, and a browser can be made to reach over it."""
    try:
        is_local = host is None or is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        is_local = False
    if not is_local:
        raise Forbidden("without keys, this server answers only to localhost and loopback addresses")
    if origin is not None and origin.partition("://")[2] != host:
        raise Forbidden("without keys, this server refuses requests from other origins")


def _presented(authorization: str | None) -> bytes:
    scheme, _, key = (authorization or "").partition(" ")
    return _digest(key.strip()) if scheme.lower() == "bearer" else b""


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
