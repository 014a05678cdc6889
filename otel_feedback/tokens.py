"""The token that lets a browser cast one author's vote on one answer: a JWT signed with HS256."""

import hashlib
import hmac
import os
from collections.abc import Mapping
from typing import Any

import jwt
import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from jwt.utils import base64url_decode, base64url_encode

from otel_feedback.errors import ConfigError, InvalidInput, Unauthenticated
from otel_feedback.model.ids import dashed, own_vote_id
from otel_feedback.model.record import CONTEXT_FIELDS, FACT_FIELDS, FIELDS, Feedback, Value, conversation_of
from otel_feedback.model.times import EPOCH
from otel_feedback.model.validation import TypeRule, normalize

AUDIENCE = "otel-feedback"
MIN_SECRET_BYTES = 32
MAX_TOKEN_CHARS = 7000  # it travels in a header, and common proxies stop at 8 KiB
_NONCE_BYTES = 12
_TARGET = ("trace_id", "span_id", "message_id")
_CONTEXT = {FIELDS[name].json_name: name for name in (*CONTEXT_FIELDS, "metadata") if name not in _TARGET}
_DISPENSABLE = frozenset((*FACT_FIELDS, "metadata"))


class Grant(msgspec.Struct, frozen=True):
    """What a token allows: the record that a vote will fill in, its values, and the reasons that may become tags."""

    vote: Feedback
    rule: TypeRule
    reasons: tuple[str, ...] = ()
    dashed_trace_id: str | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(reason, str) and reason for reason in self.reasons):
            raise InvalidInput("each reason must be text that is not empty", "reasons")
        if self.reasons:
            normalize(msgspec.structs.replace(self.vote, tags=list(self.reasons)))


class ExpiredToken(Unauthenticated):
    """It was signed with a known key."""


class _Claims(msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True):
    aud: Any
    exp: float | int
    sub: str
    type: str
    values: tuple[Value, ...] | None = None
    min: int | float | None = None
    max: int | float | None = None
    reasons: tuple[str, ...] = ()
    trace_id: str | None = None
    span_id: str | None = None
    message_id: str | None = None
    thread: str | None = None  # for the buttons, which cannot read a sealed thread id: a keyed hash of it
    context: dict[str, Any] = {}  # readable by the browser; for signers that have nothing to hide
    sealed: str | None = None  # the same, encrypted


class SigningKey:
    """A secret that an app shares with the server."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.strip().encode()
        if len(self._secret) < MIN_SECRET_BYTES:
            raise ConfigError(f"a signing key needs at least {MIN_SECRET_BYTES} characters: try `openssl rand -hex 32`")
        self.id = hashlib.sha256(self._secret).hexdigest()[:16]
        self._key = jwt.PyJWK({"kty": "oct", "k": base64url_encode(self._secret).decode()}, "HS256")
        self._cipher = AESGCM(hmac.digest(self._secret, b"otel-feedback sealed context", "sha256"))

    def sign(self, grant: Grant, expires_unix_s: int) -> str:
        """Facts and metadata that do not fit are left out, the longest first. The server reads them from the trace."""
        vote = grant.vote
        claims = _Claims(
            aud=AUDIENCE,
            exp=expires_unix_s,
            sub=vote.feedback_user_id or "",
            type=vote.feedback_type,
            reasons=grant.reasons,
            trace_id=grant.dashed_trace_id or vote.trace_id,
            span_id=vote.span_id,
            message_id=vote.message_id,
            **msgspec.structs.asdict(grant.rule),
        )
        if vote.thread_id and not vote.trace_id:
            claims.thread = hmac.digest(self._secret, f"thread {vote.thread_id}".encode(), "sha256").hex()[:16]
        context = {key: value for key, name in _CONTEXT.items() if (value := getattr(vote, name)) is not None}
        while True:
            claims.sealed = self._seal(context) if context else None
            token = jwt.encode(msgspec.to_builtins(claims), self._key, "HS256", {"kid": self.id})
            if len(token) <= MAX_TOKEN_CHARS:
                return token
            if not (spare := [key for key in context if _CONTEXT[key] in _DISPENSABLE]):
                raise InvalidInput(f"the token would be longer than {MAX_TOKEN_CHARS} characters; pass less context")
            del context[max(spare, key=lambda key: len(str(context[key])))]

    def verify(self, token: str) -> Grant:
        try:
            payload = jwt.decode(token, self._key, ["HS256"], audience=AUDIENCE, options={"verify_iat": False})
            claims = msgspec.convert(payload, _Claims)
            return _grant(claims, claims.context | (self._unseal(claims.sealed) if claims.sealed else {}))
        except jwt.ExpiredSignatureError:
            raise ExpiredToken("the token has expired") from None
        except (jwt.InvalidTokenError, InvalidTag, ValueError) as error:
            raise Unauthenticated(f"the token is not valid: {str(error) or 'unreadable context'}") from None

    def _seal(self, context: dict[str, Any]) -> str:
        """Users can read a JWT, and the context names the app's models, prompts and customers."""
        nonce = os.urandom(_NONCE_BYTES)
        return base64url_encode(nonce + self._cipher.encrypt(nonce, msgspec.json.encode(context), None)).decode()

    def _unseal(self, sealed: str) -> dict[str, Any]:
        raw = base64url_decode(sealed)
        plain = self._cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None)
        return msgspec.json.decode(plain, type=dict[str, Any])


def key_id_of(token: str) -> str:
    """Which key a token claims to be signed with. Nothing is verified yet."""
    try:
        if len(token) <= MAX_TOKEN_CHARS:
            return str(jwt.get_unverified_header(token)["kid"])
    except (jwt.InvalidTokenError, KeyError):
        pass
    raise Unauthenticated(f"the token must be a JWT with a kid header, of at most {MAX_TOKEN_CHARS} characters")


def _grant(claims: _Claims, context: Mapping[str, Any]) -> Grant:
    if claims.values is None and (claims.min is None or claims.max is None):
        raise InvalidInput("it must hold values, or min and max")
    target = {name: getattr(claims, name) for name in _TARGET}
    fields = {key: value for key, value in context.items() if key in _CONTEXT} | {
        "feedbackId": "",
        "feedbackType": claims.type,
        "feedbackUserId": claims.sub,
        "feedbackSource": "user",
        "timestamp": EPOCH,
        "value": 0,
    }
    vote = msgspec.structs.replace(msgspec.convert(fields, Feedback), **target)
    vote.feedback_id = own_vote_id(claims.type, claims.sub, thread_id=conversation_of(vote), **target)
    normalize(vote)
    return Grant(vote, TypeRule(claims.values, claims.min, claims.max), claims.reasons, dashed(claims.trace_id))
