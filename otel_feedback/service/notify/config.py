"""Where messages go. The URLs are secrets, so no error or repr quotes one."""

import base64
from typing import Any

import msgspec

from otel_feedback.errors import ConfigError
from otel_feedback.otlp.destination import Destination

_SECRET_PREFIX = "whsec_"
_SHORTEST_KEY_BYTES = 24
TIMEOUT_S = 15.0  # Standard Webhooks allows a receiver 15 to 30 s


class Hook(msgspec.Struct, forbid_unknown_fields=True):
    url: str

    def __post_init__(self) -> None:
        self.destination()

    def destination(self, timeout_s: float = TIMEOUT_S, **options: Any) -> Destination:
        try:
            return Destination(endpoint=self.url, timeout_s=timeout_s, is_secret=True, **options)
        except ConfigError:
            raise ValueError("the url must start with https:// or http:// and name a host") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class SlackHook(Hook):
    """`slack: {url}`"""


class SignedHook(Hook):
    """`webhook: {url, secret}`"""

    secret: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self.key()

    def key(self) -> bytes:
        """Strict, because receivers' libraries would read a passphrase as some other key."""
        encoded = self.secret.strip().removeprefix(_SECRET_PREFIX).rstrip("=")
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            key = b""
        if len(key) < _SHORTEST_KEY_BYTES:
            raise ValueError(
                f"the secret must be {_SECRET_PREFIX} and the base64 of at least {_SHORTEST_KEY_BYTES} bytes; "
                f"make one with: echo {_SECRET_PREFIX}$(openssl rand -base64 32)"
            )
        return key
