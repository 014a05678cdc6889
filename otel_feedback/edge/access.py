"""The one place where a credential becomes a tenant."""

import hashlib
import ipaddress
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

import msgspec

from otel_feedback.errors import Forbidden, InvalidInput, Unauthenticated
from otel_feedback.model.limits import MAX_ID_CHARS
from otel_feedback.service.activity import RefusalLog

Scope = Literal["write", "read", "review", "delete"]
Needed = Scope | tuple[Scope, ...] | None
"""A scope, or several of which any one will do. None asks only for a known caller."""
Headers = Callable[[str], Sequence[str]]
"""Gives a request's values for a header's name in lower case."""

DEFAULT_TENANT = "default"

Name = Annotated[str, msgspec.Meta(pattern=r"^[\w.@-]{1,128}\Z")]
Secret = Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
_USER_HEADER = re.compile(r"(?!(authorization|cookie)\Z)[\w-]+", re.ASCII | re.IGNORECASE)


class Key(msgspec.Struct, forbid_unknown_fields=True):
    name: Name
    key: Secret
    scopes: Annotated[list[Scope], msgspec.Meta(min_length=1)]
    tenant: Name = DEFAULT_TENANT
    user_header: str | None = None  # where a proxy that holds this key names the person signed in

    def __post_init__(self) -> None:
        if self.user_header is not None and not _USER_HEADER.fullmatch(self.user_header):
            raise InvalidInput("user_header must name a header that holds no key, such as X-Forwarded-User")

    def __repr__(self) -> str:
        return f"Key({self.name!r})"


class Caller(NamedTuple):
    tenant: str
    scopes: frozenset[Scope]
    name: str | None = None  # of the key, or of the person that its `user_header` names


_LOCAL_CALLER = Caller(DEFAULT_TENANT, frozenset(get_args(Scope)))


class Access:
    def __init__(self, keys: Sequence[Key] = (), metrics_key: str | None = None) -> None:
        # Looked up by digest, so that the time taken says nothing about a key's first characters.
        self._keys = {_digest(key.key): key for key in keys}
        self._metrics_key = metrics_key and _digest(metrics_key)
        self.has_keys = bool(keys)
        self.tenants = sorted({key.tenant for key in keys}) or [DEFAULT_TENANT]
        self.denied = 0
        self._log = RefusalLog()

    def replace(self, other: "Access") -> None:
        """Take the other's keys, as on a reload. Like `authorize`, it is for the event loop's thread."""
        self._keys, self._metrics_key = other._keys, other._metrics_key
        self.has_keys, self.tenants = other.has_keys, other.tenants

    def authorize(self, needed: Needed, headers: Headers) -> Caller:
        try:
            return self._identify(needed, headers)
        except (Unauthenticated, Forbidden) as error:
            self.denied += 1
            self._log.add(f"a request: {error}")
            raise

    def _identify(self, needed: Needed, headers: Headers) -> Caller:
        def first(name: str) -> str | None:
            return next(iter(headers(name)), None)

        if not self.has_keys:
            _check_local(first("host"), first("origin"))
            return _LOCAL_CALLER
        key = self._keys.get(_presented(first("authorization")))
        if key is None:
            raise Unauthenticated("send a known key as 'Authorization: Bearer <key>'")
        scopes, enough = frozenset(key.scopes), scopes_of(needed)
        if enough and scopes.isdisjoint(enough):
            raise Forbidden(f"this key lacks the {' or '.join(enough)} scope")
        return Caller(key.tenant, scopes, _user(key.user_header, headers) if key.user_header else key.name)

    def is_metrics_key(self, authorization: str | None) -> bool:
        return _presented(authorization) == self._metrics_key


def scopes_of(needed: Needed) -> tuple[Scope, ...]:
    return (needed,) if isinstance(needed, str) else needed or ()


def _user(header: str, headers: Headers) -> str:
    """Of two values, one may be the caller's own, which a proxy has added to and not replaced."""
    names = [name.strip() for name in headers(header.lower())]
    if len(names) != 1 or not 0 < len(names[0]) <= MAX_ID_CHARS:
        raise Forbidden(
            f"this key needs one {header} header that names the person, in at most {MAX_ID_CHARS} characters"
        )
    return names[0]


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
