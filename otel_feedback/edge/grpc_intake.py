"""Taking in gRPC requests. Left alone, gRPC reads every message whole before any of our code runs."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import closing
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from otel_feedback.edge.access import Caller
from otel_feedback.edge.context import Edge
from otel_feedback.edge.gate import too_large
from otel_feedback.edge.grpc import CallContext, abort, authorize
from otel_feedback.edge.grpc_turns import Turn, Turns
from otel_feedback.errors import FeedbackError, InvalidInput, Unavailable
from otel_feedback.model.limits import MAX_HEAD_BYTES, MAX_REQUEST_BYTES, MAX_STALL_S, MIB

_OPEN_SERVICE = "/grpc.health.v1.Health/"
_PROBE_S = 2


class Intake(grpc.aio.ServerInterceptor):
    """For every service: the key is checked before the message is read, and messages are read in turn."""

    def __init__(self, edge: Edge, kind_of_method: Mapping[str, str]) -> None:
        """The methods named are OTLP's, whose refusals are counted as that kind."""
        self._edge, self._kind_of_method = edge, kind_of_method
        self._turns, self._probe_turns = Turns(), Turns()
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

        async def read(context: CallContext, turn: Turn) -> Any:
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
            try:
                return handler.request_deserializer(message) if handler.request_deserializer else message
            except DecodeError:
                await abort(context, InvalidInput("the request is not valid protobuf"))

        async def answer_once(_: Any, context: CallContext) -> Any:
            with closing(Turn(turns)) as turn:
                return await handler.unary_unary(await read(context, turn), context)

        async def answer_many(requests: Any, context: CallContext) -> None:
            if handler.request_streaming:
                await self._check_key(context)
                replies = handler.stream_stream(requests, context)
            else:
                with closing(Turn(turns)) as turn:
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

    async def _read(self, context: CallContext, turn: Turn, patience_s: int, most_bytes: int) -> bytes:
        try:
            with self._edge.gate.admit():
                message = await turn.read(context, patience_s)
        except TimeoutError:
            raise Unavailable(f"the request took over {patience_s} s to arrive, or stalled while others came") from None
        if not isinstance(message, bytes):  # gRPC has answered for itself, and does not tell us how
            raise InvalidInput(
                f"the message was over {most_bytes / MIB:g} MiB, in an unknown compression, or not sent whole"
            )
        if len(message) > most_bytes:
            raise too_large(most_bytes)
        return message
