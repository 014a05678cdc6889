"""Reading HTTP requests within the limits."""

import asyncio
import io
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import zstandard
from starlette.requests import ClientDisconnect, Request

from otel_feedback.edge.access import Caller, Needed
from otel_feedback.edge.context import Edge
from otel_feedback.edge.gate import RETRY_AFTER_S, Admission, too_large
from otel_feedback.errors import (
    FeedbackError,
    InvalidInput,
    Unauthenticated,
    Unavailable,
    UnsupportedMedia,
)
from otel_feedback.model.limits import MAX_REQUEST_BYTES, MIB

_BODY_TIMEOUT_S = 60
_ZSTD_WINDOW_BYTES = 32 * MIB  # HTTP's zstd may ask for 8 MiB (RFC 9659)
# For each encoding: how to start a stream, and how many bytes to feed it at once, so that a few MiB come out at most.
_ENCODINGS: dict[str, tuple[Callable[[], Any], int]] = {
    "gzip": (lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), 4096),
    "deflate": (zlib.decompressobj, 4096),
    "zstd": (lambda: zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW_BYTES).decompressobj(), 256),
}


def authorize(edge: Edge, request: Request, scope: Needed) -> Caller:
    def values(name: str) -> list[str]:
        """Proxies write names in UTF-8, and Starlette reads headers as Latin-1."""
        return [value.encode("latin-1").decode(errors="backslashreplace") for value in request.headers.getlist(name)]

    return edge.access.authorize(scope, values)


async def read_body(request: Request, admission: Admission, max_bytes: int = MAX_REQUEST_BYTES) -> bytes:
    """The body, inflated as it arrives, so that the limit holds on both sides of the compression."""
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding != "identity" and encoding not in _ENCODINGS:
        raise UnsupportedMedia("the content encoding must be gzip, deflate or zstd, or none")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large(max_bytes)
    inflater = _Inflater(*_ENCODINGS[encoding]) if encoding in _ENCODINGS else None
    sent = 0
    with io.BytesIO() as body:  # it grows in place, and gives up its bytes without a copy
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                async for chunk in request.stream():
                    sent += len(chunk)
                    for part in inflater.feed(chunk) if inflater else [chunk]:
                        if max(sent, body.tell() + len(part)) > max_bytes:
                            raise too_large(max_bytes)
                        if part:
                            admission.grow(len(part))
                            body.write(part)
        except (TimeoutError, ClientDisconnect):
            raise Unavailable(f"the body did not arrive within {_BODY_TIMEOUT_S} s") from None
        except (zlib.error, zstandard.ZstdError):
            raise InvalidInput(f"the body is not valid {encoding}", "body") from None
        if inflater and sent and not inflater.stream.eof:
            raise InvalidInput(f"the {encoding} body is cut short", "body")
        return body.getvalue()


def error_headers(error: FeedbackError) -> dict[str, str]:
    if isinstance(error, Unauthenticated):
        return {"www-authenticate": "Bearer"}
    return {"retry-after": str(RETRY_AFTER_S)} if error.retryable else {}


class _Inflater:
    def __init__(self, start: Callable[[], Any], step_bytes: int) -> None:
        self._start, self._step_bytes = start, step_bytes
        self.stream = start()

    def feed(self, data: bytes) -> Iterator[bytes]:
        for at in range(0, len(data), self._step_bytes):
            step = data[at : at + self._step_bytes]
            while step:
                if self.stream.eof:  # one member or frame may follow another
                    self.stream = self._start()
                yield self.stream.decompress(step)
                step = self.stream.unused_data
