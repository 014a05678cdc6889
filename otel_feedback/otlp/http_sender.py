"""OTLP over HTTP."""

import gzip
import ssl
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import unquote

import httpx
import msgspec
from google.protobuf.message import DecodeError
from google.rpc import status_pb2

from otel_feedback.errors import ConfigError
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.request import Signal
from otel_feedback.otlp.sender import MAX_REPLY_BYTES, Outcome, Sender, Status, acknowledgement, read_reply
from otel_feedback.retry import parse_retry_after

T = TypeVar("T")

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": partial(gzip.compress, compresslevel=1),
    "deflate": partial(zlib.compress, level=1),
}
_STATUSES: dict[int, Status] = {
    **dict.fromkeys((*range(300, 400), 404, 405, 415), "misdirected"),
    **dict.fromkeys((401, 403, 407), "unauthorized"),
    **dict.fromkeys((429, 502, 503, 504), "retryable"),
    413: "too_large",
}


class _JsonPartial(msgspec.Struct, rename="camel"):
    rejected_log_records: int = 0
    rejected_spans: int = 0
    error_message: str = ""


class _JsonReply(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """Some hosted receivers answer protobuf in JSON. Any other key means it is some other service."""

    partial_success: _JsonPartial | None = None


class HttpSender(Sender):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        headers = {"user-agent": "otel-feedback", **destination.headers, "content-type": _PROTOBUF}
        if destination.compression != "none":
            headers["content-encoding"] = destination.compression
        user, password = destination.parts.username, destination.parts.password
        self._client = httpx.Client(
            headers=headers,
            auth=(unquote(user), unquote(password or "")) if user else None,
            timeout=destination.timeout_s,
            verify=_tls_context(destination),
        )

    def _attempt(self, signal: Signal, request: bytes) -> Outcome:
        return self.post(self.destination.url(signal), request, _classify)

    def post(
        self,
        url: str,
        request: bytes,
        read: Callable[[httpx.Response, bytes], T],
        headers: Mapping[str, str] | None = None,
    ) -> T | Outcome:
        """What `read` makes of the reply and its body, or the outcome of getting none."""
        content = _COMPRESS[self.destination.compression](request)
        deadline = time.monotonic() + self.destination.timeout_s
        try:
            with self._client.stream("POST", url, content=content, headers=headers) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        break
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the reply did not end in time")
        except httpx.HTTPError as error:
            garbled = isinstance(error, httpx.RemoteProtocolError | httpx.ReadError)
            hint = " (if this is a gRPC port, set the protocol to grpc)" if garbled else ""
            connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            return Outcome("retryable", f"{type(error).__name__}: {error}{hint}", connected=connected)
        return read(response, bytes(body))

    def close(self) -> None:
        self._client.close()


def _tls_context(destination: Destination) -> ssl.SSLContext:
    if not destination.tls:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, and loading the roots is slow
    try:
        ca_file = destination.ca_file
        context = ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
        if destination.cert_file:
            context.load_cert_chain(destination.cert_file, destination.key_file)
    except OSError as error:
        files = ", ".join(filter(None, (destination.ca_file, destination.cert_file, destination.key_file)))
        raise ConfigError(f"cannot load the TLS files ({files}): {error}") from None
    return context


def _classify(response: httpx.Response, body: bytes) -> Outcome:
    if not response.is_success:
        return failure(response, body)
    media = _media(response)
    return _read_success(media, body) or Outcome(
        "misdirected", f"HTTP {response.status_code}, but not an OTLP reply ({media or 'no content type'})"
    )


def failure(response: httpx.Response, body: bytes) -> Outcome:
    """The meaning of a status other than 2xx."""
    code, media = response.status_code, _media(response)
    reason = "a redirect, which is not followed" if response.is_redirect else _read_reason(media, body)
    return Outcome(
        _STATUSES.get(code, "refused"),
        f"HTTP {code}: {reason or response.reason_phrase}",
        retry_after_s=parse_retry_after(response.headers.get("retry-after")),
        code=str(code),
    )


def _media(response: httpx.Response) -> str:
    content_type: str = response.headers.get("content-type", "")
    return content_type.partition(";")[0].strip().lower()


def _read_success(media: str, body: bytes) -> Outcome | None:
    with suppress(DecodeError, ValueError, RecursionError):
        if media == _PROTOBUF or (not body and media in ("", _JSON)):
            return read_reply(body)
        if media == _JSON:
            found = msgspec.json.decode(body, type=_JsonReply, strict=False).partial_success or _JsonPartial()
            return acknowledgement(found.rejected_log_records + found.rejected_spans, found.error_message)
    return None


def _read_reason(media: str, body: bytes) -> str:
    if media == _PROTOBUF:
        with suppress(DecodeError):
            return str(status_pb2.Status.FromString(body).message)
    return body.decode(errors="replace") if media in (_JSON, "text/plain") else ""
