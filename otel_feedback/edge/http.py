"""Reading HTTP requests within the limits."""

import asyncio
import zlib

from starlette.requests import ClientDisconnect, Request

from otel_feedback.edge.access import Caller, Scope
from otel_feedback.edge.context import Edge
from otel_feedback.edge.gate import RETRY_AFTER_S, Admission
from otel_feedback.errors import (
    FeedbackError,
    InvalidInput,
    TooLarge,
    Unauthenticated,
    Unavailable,
    UnsupportedMedia,
)
from otel_feedback.model.limits import MAX_REQUEST_BYTES, MIB

_BODY_TIMEOUT_S = 60
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


def authorize(edge: Edge, request: Request, scope: Scope | None) -> Caller:
    header = request.headers.get
    return edge.access.authorize(scope, header("authorization"), header("host"), header("origin"))


async def read_body(request: Request, admission: Admission, max_bytes: int = MAX_REQUEST_BYTES) -> bytes:
    """The body, inflated as it arrives, so that the limit holds on both sides of the compression."""
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding != "identity" and encoding not in _WINDOW_BITS:
        raise UnsupportedMedia("the content encoding must be gzip or deflate, or none")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise _too_large(max_bytes)
    inflater = _Inflater(_WINDOW_BITS[encoding]) if encoding in _WINDOW_BITS else None
    parts, sent, size = [], 0, 0
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                part = inflater.feed(chunk, max_bytes + 1 - size) if inflater else chunk
                sent, size = sent + len(chunk), size + len(part)
                if max(sent, size) > max_bytes:
                    raise _too_large(max_bytes)
                admission.grow(len(part))
                parts.append(part)
    except (TimeoutError, ClientDisconnect):
        raise Unavailable(f"the body did not arrive within {_BODY_TIMEOUT_S} s") from None
    except zlib.error:
        raise InvalidInput(f"the body is not valid {encoding}", "body") from None
    if inflater and sent and not inflater.stream.eof:
        raise InvalidInput(f"the {encoding} body is cut short", "body")
    return b"".join(parts)


def error_headers(error: FeedbackError) -> dict[str, str]:
    if isinstance(error, Unauthenticated):
        return {"www-authenticate": "Bearer"}
    return {"retry-after": str(RETRY_AFTER_S)} if error.retryable else {}


class _Inflater:
    def __init__(self, window_bits: int) -> None:
        self._window_bits = window_bits
        self.stream = zlib.decompressobj(window_bits)

    def feed(self, data: bytes, max_bytes: int) -> bytes:
        inflated = bytearray()
        while data and len(inflated) < max_bytes:
            if self.stream.eof:  # gzip allows one member after another
                self.stream = zlib.decompressobj(self._window_bits)
            inflated += self.stream.decompress(data, max_bytes - len(inflated))
            data = self.stream.unused_data
        return bytes(inflated)


def _too_large(max_bytes: int) -> TooLarge:
    return TooLarge(f"a request may be at most {max_bytes / MIB:g} MiB, also after inflating")
