"""Signing keys, and the tenant that each stands for."""

from collections.abc import Sequence

import msgspec

from otel_feedback.edge.access import DEFAULT_TENANT, Name
from otel_feedback.errors import ConfigError, InvalidInput, Unauthenticated
from otel_feedback.tokens import SigningKey, key_id_of


class SigningKeyConfig(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    tenant: Name = DEFAULT_TENANT

    def __post_init__(self) -> None:
        try:
            SigningKey(self.key)
        except ConfigError as error:
            raise InvalidInput(str(error)) from None

    def __repr__(self) -> str:
        return f"SigningKeyConfig(tenant={self.tenant!r})"


class Keyring:
    """A tenant may have several keys at once, which is how one is rotated."""

    def __init__(self, configs: Sequence[SigningKeyConfig], tenants: Sequence[str]) -> None:
        self._keys: dict[str, tuple[str, SigningKey]] = {}
        for config in configs:
            key = SigningKey(config.key)
            if config.tenant not in tenants:
                raise ConfigError(
                    f"auth.signing_keys: no key in auth.keys has the tenant {config.tenant}, "
                    "so nobody could read its votes"
                )
            if self._keys.setdefault(key.id, (config.tenant, key))[0] != config.tenant:
                raise ConfigError("auth.signing_keys: two tenants have the same signing key")

    def replace(self, other: "Keyring") -> None:
        """Take the other's keys, for all who hold this keyring."""
        self._keys = other._keys

    def find(self, token: str) -> tuple[str, SigningKey]:
        """The tenant and key that the token claims. The key has yet to verify it."""
        found = self._keys.get(key_id_of(token))
        if found is None:
            raise Unauthenticated("the token's key is not among this server's auth.signing_keys")
        return found
