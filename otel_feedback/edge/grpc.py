"""Running gRPC calls, and telling their errors as statuses."""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, TypeVar

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.rpc import error_details_pb2, status_pb2

from otel_feedback.edge.access import Caller, Scope
from otel_feedback.edge.context import Edge, reportable
from otel_feedback.edge.gate import RETRY_AFTER_S
from otel_feedback.errors import FeedbackError, Unavailable

T = TypeVar("T")
CallContext = grpc.aio.ServicerContext[Any, Any]

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    415: grpc.StatusCode.INVALID_ARGUMENT,
    503: grpc.StatusCode.UNAVAILABLE,
}


async def run_call(
    edge: Edge,
    context: CallContext,
    scope: Scope,
    work: Callable[[Caller], Awaitable[T]],
    size_bytes: int = 0,
    kind: str | None = None,
) -> T:
    """Authorize, admit and await `work`; on any error, end the call with its status."""
    try:
        caller = authorize(edge, context, scope)
        with edge.counting_refusal(caller.tenant, kind), edge.gate.admit() as admission:
            admission.grow(size_bytes)
            return await work(caller)
    except Exception as error:
        await abort(context, reportable(error, Unavailable))


def authorize(edge: Edge, context: CallContext, scope: Scope | None) -> Caller:
    metadata = context.invocation_metadata() or ()
    return edge.access.authorize(
        scope, lambda name: [value for key, value in metadata if key == name and isinstance(value, str)]
    )


def status_code(error: FeedbackError) -> grpc.StatusCode:
    return _CODES.get(error.status, grpc.StatusCode.INTERNAL)


def status_message(error: FeedbackError) -> Any:
    """The error as a google.rpc.Status."""
    return status_pb2.Status(code=status_code(error).value[0], message=str(error))


async def abort(context: CallContext, error: FeedbackError) -> NoReturn:
    trailers: tuple[tuple[str, bytes], ...] = ()
    field = getattr(error, "field", None)
    if error.retryable:
        retry = error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_AFTER_S})
        status, detail = status_message(error), AnyMessage()
        detail.Pack(retry)
        status.details.append(detail)
        # The Collector reads the first trailer, Python's exporter only the second.
        trailers = (
            ("grpc-status-details-bin", status.SerializeToString()),
            ("google.rpc.retryinfo-bin", retry.SerializeToString()),
        )
    await context.abort(status_code(error), f"{field}: {error}" if field else str(error), trailers)
