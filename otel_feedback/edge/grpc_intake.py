"""Taking in gRPC requests. Left alone, gRPC reads every message whole before any of our code runs."""

import asyncio
import ctypes
import resource
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import grpc
from google.protobuf.message import DecodeError

from otel_feedback.edge.access import Caller
from otel_feedback.edge.context import Edge
from otel_feedback.edge.gate import too_large
from otel_feedback.edge.grpc import CallContext, abort, authorize
from otel_feedback.errors import FeedbackError, InvalidInput, Unavailable
from otel_feedback.model.limits import MAX_HEAD_BYTES, MAX_REQUEST_BYTES, MAX_STALL_S, MIB

_OPEN_SERVICE = "/grpc.health.v1.Health/"
_MEMORY_USE = Path("/proc/self/statm")
_PROBE_S = 2
_TICK_S, _PROGRESS_BYTES, _LARGE_BYTES = 0.05, MIB // 8, 16 * MIB


class _Turn:
    """One call's turn to have its message read. A call that stalls passes the turn on, and is still read.

    gRPC does not say how much of a message has come, so the sign of progress is that the process grows.
    """

    def __init__(self, turns: asyncio.Lock) -> None:
        self._turns = turns
        self._watch: asyncio.TimerHandle | None = None  # None unless the turn is held

    async def read(self, context: CallContext, queue_of_peer: asyncio.Lock) -> Any:
        async with queue_of_peer:  # so that connections take turns, however many calls each has
            await self._turns.acquire()
        self._watch = asyncio.get_running_loop().call_later(_TICK_S, self._check, None)
        try:
            return await context.read()
        finally:
            if self._watch:
                self._watch.cancel()

    def _check(self, before_bytes: int | None) -> None:
        now_bytes = _resident_bytes()  # not before the first tick, by which most messages have come
        if before_bytes is not None and now_bytes < before_bytes + _PROGRESS_BYTES:
            self.close()
        else:
            self._watch = asyncio.get_running_loop().call_later(_TICK_S, self._check, now_bytes)

    def close(self) -> None:
        if self._watch:
            self._watch = None
            self._turns.release()


def _resident_bytes() -> int:
    with suppress(OSError):
        return int(_MEMORY_USE.read_bytes().split()[1]) * resource.getpagesize()
    return 0  # without /proc, no turn lasts longer than two ticks


def _give_back_memory() -> None:
    """glibc would keep the two copies that gRPC has just freed, and the next large message may not reuse them."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


class Intake(grpc.aio.ServerInterceptor):
    """For every service: the key is checked before the message is read, and messages are read in turn.

    A message's size is unknown until it is all there, and by then gRPC holds it several times over.
    """

    def __init__(self, edge: Edge, kind_of_method: Mapping[str, str]) -> None:
        """The methods named are OTLP's, whose refusals are counted as that kind."""
        self._edge, self._kind_of_method = edge, kind_of_method
        self._turns, self._probe_turns = asyncio.Lock(), asyncio.Lock()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._handlers: dict[str, Any] = {}

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        method = handler_call_details.method
        if method not in self._handlers:
            if (handler := await continuation(handler_call_details)) is None:
                return None
            self._handlers[method] = self._guarded(handler, method)
        return self._handlers[method]

    def _guarded(self, handler: Any, method: str) -> Any:
        """On the wire one message is a stream of one, which the handler reads when it chooses."""
        is_open = method.startswith(_OPEN_SERVICE)
        turns = self._probe_turns if is_open else self._turns

        async def read(context: CallContext, turn: _Turn) -> Any:
            try:
                if is_open:
                    message = await self._read(context, turn, _PROBE_S, MAX_HEAD_BYTES)
                else:
                    kind, tenant = self._kind_of_method.get(method), (await self._check_key(context)).tenant
                    most_bytes = self._edge.gate.max_request_bytes if kind else MAX_REQUEST_BYTES
                    with self._edge.counting_refusal(tenant, kind):
                        message = await self._read(context, turn, MAX_STALL_S, most_bytes)
            except FeedbackError as error:
                await abort(context, error)
            if len(message) > _LARGE_BYTES:  # the next waits until this one is stored
                _give_back_memory()
            else:
                turn.close()
            try:
                return handler.request_deserializer(message) if handler.request_deserializer else message
            except DecodeError:
                await abort(context, InvalidInput("the request is not valid protobuf"))

        async def answer_once(_: Any, context: CallContext) -> Any:
            with closing(_Turn(turns)) as turn:
                return await handler.unary_unary(await read(context, turn), context)

        async def answer_many(requests: Any, context: CallContext) -> None:
            if handler.request_streaming:
                await self._check_key(context)
                replies = handler.stream_stream(requests, context)
            else:
                with closing(_Turn(turns)) as turn:
                    replies = handler.unary_stream(await read(context, turn), context)
            if isinstance(replies, AsyncIterator):
                async for reply in replies:
                    await context.write(reply)
            else:
                await replies

        if handler.response_streaming:
            deserializer = handler.request_deserializer if handler.request_streaming else None
            return grpc.stream_stream_rpc_method_handler(answer_many, deserializer, handler.response_serializer)
        return grpc.stream_unary_rpc_method_handler(answer_once, None, handler.response_serializer)

    async def _check_key(self, context: CallContext) -> Caller:
        try:
            return authorize(self._edge, context, None)
        except FeedbackError as error:
            await abort(context, error)

    async def _read(self, context: CallContext, turn: _Turn, patience_s: int, most_bytes: int) -> bytes:
        queue = self._queues.setdefault(context.peer(), asyncio.Lock())
        try:
            with self._edge.gate.admit():
                async with asyncio.timeout(patience_s):
                    message = await turn.read(context, queue)
        except TimeoutError:
            raise Unavailable(f"the request did not arrive within {patience_s} s") from None
        if not isinstance(message, bytes):  # gRPC has answered for itself, and does not tell us how
            raise InvalidInput(
                f"the message was over {most_bytes / MIB:g} MiB, in an unknown compression, or not sent whole"
            )
        if len(message) > most_bytes:
            raise too_large(most_bytes)
        return message
