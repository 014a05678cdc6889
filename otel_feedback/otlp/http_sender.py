"""OTLP over HTTP."""

import gzip
import logging
import ssl
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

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
JSON_HEADERS = {"content-type": _JSON}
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

# httpx logs each request's URL.
_url_is_secret = ContextVar("url_is_secret", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _url_is_secret.get())


class _JsonPartial(msgspec.Struct, rename="camel"):
    rejected_log_records: int = 0
    rejected_spans: int = 0
    error_message: str = ""


class _JsonReply(msgspec.Struct, rename="camel"):
    """Some hosted receivers answer protobuf in JSON. OTLP has unknown keys ignored."""

    partial_success: _JsonPartial | None = None


class HttpSender(Sender):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        headers = {"user-agent": "otel-feedback", **destination.headers, "content-type": _PROTOBUF}
        if destination.compression != "none":
            headers["content-encoding"] = destination.compression
        self._client = httpx.Client(
            headers=headers,
            auth=destination.basic_auth,
            timeout=destination.timeout_s,
            verify=_tls_context(destination),
        )

    def _attempt(self, signal: Signal, request: bytes) -> Outcome:
        outcome = self.post(self.destination.url(signal), request, read_otlp_reply)
        if outcome.message.startswith(("RemoteProtocolError", "ReadError")):
            return outcome._replace(message=f"{outcome.message} (if this is a gRPC port, set the protocol to grpc)")
        return outcome

    def post(
        self,
        url: str,
        request: bytes,
        read: Callable[[httpx.Response, bytes], T],
        headers: Mapping[str, str] | None = None,
    ) -> T | Outcome:
        return self.call("POST", url, read, _COMPRESS[self.destination.compression](request), headers)

    def call(
        self,
        method: str,
        url: str,
        read: Callable[[httpx.Response, bytes], T],
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> T | Outcome:
        """What `read` makes of the reply and its body, or the outcome of getting none."""
        deadline = time.monotonic() + self.destination.timeout_s
        secrecy = _url_is_secret.set(self.destination.is_secret)
        try:
            with self._client.stream(method, url, content=content, headers=headers) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        break
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the reply did not end in time")
        except httpx.HTTPError as error:
            connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            return Outcome("retryable", f"{type(error).__name__}: {error}", connected=connected)
        except httpx.InvalidURL:
            return Outcome("misdirected", "the URL is not valid", connected=False)
        finally:
            _url_is_secret.reset(secrecy)
        return read(response, bytes(body))

    def close(self) -> None:
        self._client.close()


def _tls_context(destination: Destination) -> ssl.SSLContext:
    if not destination.tls:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, and loading the roots is slow
    roots = destination.trusted_roots
    try:
        if roots and Path(roots).is_dir():
            context = ssl.create_default_context(capath=roots)
        else:
            context = ssl.create_default_context(cafile=roots) if roots else httpx.create_ssl_context()
        if destination.cert_file:
            context.load_cert_chain(destination.cert_file, destination.key_file)
    except OSError as error:
        files = ", ".join(filter(None, (roots, destination.cert_file, destination.key_file)))
        raise ConfigError(f"cannot load the TLS files ({files}): {error}") from None
    return context


def read_otlp_reply(response: httpx.Response, body: bytes) -> Outcome:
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
    """None if the reply shows that something else answered, such as a web page."""
    if media not in (_PROTOBUF, "text/html") and body.strip().lower() in (b"", b"ok"):
        return Outcome("accepted")
    with suppress(DecodeError, ValueError, RecursionError):
        if media == _PROTOBUF:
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
