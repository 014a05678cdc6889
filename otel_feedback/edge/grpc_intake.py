"""Taking in gRPC requests. Left alone, gRPC reads every message whole before any of our code runs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from weakref import WeakValueDictionary

import grpc

from otel_feedback.edge.context import Edge
from otel_feedback.edge.grpc import CallContext, abort, authorization_of
from otel_feedback.errors import FeedbackError, InvalidInput, Unavailable
from otel_feedback.model.limits import MAX_STALL_S

_OPEN_SERVICE = "/grpc.health.v1.Health/"
_READS, _READS_A_CONNECTION = 4, 2
_PROBE_S = 2


class Intake(grpc.aio.ServerInterceptor):
    """For every service: the key is checked before the message is read, and only a few are read at once.

    A message's size is unknown until it is all there, so each read may take the largest size allowed.
    """

    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self._reads, self._probe_reads = asyncio.Semaphore(_READS), asyncio.Semaphore(_READS_A_CONNECTION + 1)
        self._reads_of_peer: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._handlers: dict[str, Any] = {}

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        method = handler_call_details.method
        if method not in self._handlers:
            if (handler := await continuation(handler_call_details)) is None:
                return None
            self._handlers[method] = self._guarded(handler, method.startswith(_OPEN_SERVICE))
        return self._handlers[method]

    def _guarded(self, handler: Any, is_open: bool) -> Any:
        """On the wire one message is a stream of one, which the handler reads when it chooses."""

        async def answer_once(_: Any, context: CallContext) -> Any:
            return await handler.unary_unary(await self._read(context, is_open), context)

        async def answer_many(requests: Any, context: CallContext) -> None:
            if handler.request_streaming:
                await self._check_key(context)
                replies = handler.stream_stream(requests, context)
            else:
                replies = handler.unary_stream(await self._read(context, is_open), context)
            if isinstance(replies, AsyncIterator):
                async for reply in replies:
                    await context.write(reply)
            else:
                await replies

        codecs = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(answer_many, *codecs)
        return grpc.stream_unary_rpc_method_handler(answer_once, *codecs)

    async def _check_key(self, context: CallContext) -> None:
        try:
            self._edge.access.authorize(None, authorization_of(context))
        except FeedbackError as error:
            await abort(context, error)

    async def _read(self, context: CallContext, is_open: bool) -> Any:
        if not is_open:
            await self._check_key(context)
        peer = context.peer()
        own = self._reads_of_peer.get(peer) or self._reads_of_peer.setdefault(
            peer, asyncio.Semaphore(_READS_A_CONNECTION)
        )
        shared, patience_s = (self._probe_reads, _PROBE_S) if is_open else (self._reads, MAX_STALL_S)
        try:
            with self._edge.gate.admit():
                async with asyncio.timeout(patience_s), own, shared:
                    request = await context.read()
        except TimeoutError:
            await abort(context, Unavailable(f"the request did not arrive within {patience_s} s"))
        except FeedbackError as error:
            await abort(context, error)
        if request is grpc.aio.EOF:
            await abort(context, InvalidInput("the call brought no request that could be read"))
        return request
