"""The gRPC FeedbackService."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from otel_feedback.api.messages import enum_text, plain, to_fields, to_message
from otel_feedback.edge.access import Caller, Scope
from otel_feedback.edge.context import Edge
from otel_feedback.edge.grpc import CallContext, run_call
from otel_feedback.errors import InvalidInput, NotFound
from otel_feedback.model import requests
from otel_feedback.model.parsing import convert
from otel_feedback.model.responses import WriteResult
from otel_feedback.service.core import Core
from otel_feedback.service.filters import read_filter
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import listing
from otel_feedback.service.write import api_writes
from otel_feedback.service.write.shared import Write
from otel_feedback.store import restores
from otel_feedback.v1 import feedback_pb2 as pb

_SERVICE = pb.DESCRIPTOR.services_by_name["FeedbackService"]
_POLL_S = 0.2  # the feed is polled because, on a shared store, another server may write to it
_WATCHED_AT_ONCE = 200


def _create(core: Core, caller: Caller, request: pb.CreateFeedbackRequest) -> Write[pb.CreateFeedbackResponse]:
    fields = {"feedback": to_fields(request.feedback), "contextMode": enum_text(request, "context_mode")}
    return api_writes.prepare_create(core, caller.tenant, convert(fields, requests.WriteRequest)).then(_created)


def _created(result: WriteResult) -> pb.CreateFeedbackResponse:
    written = result.data
    timestamp = Timestamp()
    timestamp.FromDatetime(datetime.fromisoformat(written.timestamp))
    return pb.CreateFeedbackResponse(
        feedback_id=written.feedback_id, trace_id=written.trace_id, span_id=written.span_id, timestamp=timestamp
    )


def _get(core: Core, caller: Caller, request: pb.GetFeedbackRequest) -> pb.GetFeedbackResponse:
    if (record := listing.get(core, caller.tenant, request.feedback_id)) is None:
        raise NotFound("no feedback has that id")
    return pb.GetFeedbackResponse(feedback=to_message(record))


def _list(core: Core, caller: Caller, request: pb.ListFeedbackRequest) -> pb.ListFeedbackResponse:
    paging = {"page": request.page, "direction": "ASC" if request.oldest_first else "DESC"}
    if request.HasField("per_page"):
        paging["perPage"] = request.per_page
    page = listing.page(
        core,
        caller.tenant,
        read_filter(core, caller.tenant, plain(request.filters)),
        convert(paging, requests.PageRequest),
    )
    return pb.ListFeedbackResponse(
        feedback=map(to_message, page.feedback),
        total=page.pagination.total,
        has_more=page.pagination.has_more,
        cursor=page.delta_cursor,
    )


def _review(core: Core, caller: Caller, request: pb.ReviewFeedbackRequest) -> pb.ReviewFeedbackResponse:
    fields = {"reviewStatus": enum_text(request, "review_status"), "revision": request.revision or None}
    mark = convert(fields, requests.ReviewRequest)
    record = api_writes.review(core, caller.tenant, request.feedback_id, mark, caller.name)
    return pb.ReviewFeedbackResponse(feedback=to_message(record))


def _delete(core: Core, caller: Caller, request: pb.DeleteFeedbackRequest) -> pb.DeleteFeedbackResponse:
    fields = {field.json_name: value for field, value in request.ListFields()}
    fields["feedbackIds"] = list(request.feedback_ids)
    deletes.delete_feedback(core, caller.tenant, convert(fields, requests.DeleteRequest))
    return pb.DeleteFeedbackResponse()


def _changes(
    core: Core, request: pb.WatchFeedbackRequest, cursor: int | None, caller: Caller
) -> tuple[list[pb.WatchFeedbackResponse], bool, int]:
    """The next messages of a watch, whether more follow at once, and the cursor to go on from."""
    conditions = read_filter(core, caller.tenant, plain(request.filters))
    if cursor is None:
        now = listing.delta(core, caller.tenant, (), requests.DeltaRequest()).delta_cursor
        cursor = listing.read_cursor(request.after or now)
        restores.check_cursor(core.store, caller.tenant, cursor)
        cursor = min(cursor, int(now))
        return [pb.WatchFeedbackResponse(cursor=str(cursor))], True, cursor
    found, has_more, cursor = listing.changes(core, caller.tenant, conditions, cursor, _WATCHED_AT_ONCE)
    messages = [
        pb.WatchFeedbackResponse(cursor=str(change.seq), feedback=to_message(change.entry.record()))
        if change.entry.sent
        else pb.WatchFeedbackResponse(cursor=str(change.seq), deleted_feedback_id=change.entry.id)
        for change in found
    ]
    return messages, has_more, cursor


_UNARY: dict[str, tuple[Scope, Callable[[Core, Caller, Any], Any]]] = {
    "CreateFeedback": ("write", _create),
    "GetFeedback": ("read", _get),
    "ListFeedback": ("read", _list),
    "ReviewFeedback": ("review", _review),
    "DeleteFeedback": ("delete", _delete),
}


def add_feedback_service(server: grpc.aio.Server, edge: Edge, stopping: asyncio.Event) -> str:
    """Returns the service's name. Watches end once `stopping` is set."""
    handlers = {name: _unary(edge, name, scope, work) for name, (scope, work) in _UNARY.items()}
    handlers["WatchFeedback"] = _watch(edge, stopping)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)])
    return str(_SERVICE.full_name)


def _unary(edge: Edge, name: str, scope: Scope, work: Callable[[Core, Caller, Any], Any]) -> Any:
    kind = getattr(pb, _SERVICE.methods_by_name[name].input_type.name)

    # A request stays bytes until its caller is known.
    async def serve(body: bytes, context: CallContext) -> bytes:
        def handle(caller: Caller) -> Any:
            return work(edge.core, caller, _parse(kind, body))

        async def answer(caller: Caller) -> Any:
            if work is _create:
                return await edge.gate.write(partial(handle, caller), len(body))
            return await edge.gate.run(handle, caller, writes=scope != "read")

        return bytes((await run_call(edge, context, scope, answer, len(body))).SerializeToString())

    return grpc.unary_unary_rpc_method_handler(serve)


def _watch(edge: Edge, stopping: asyncio.Event) -> Any:
    async def serve(body: bytes, context: CallContext) -> AsyncIterator[bytes]:
        async def read(work: Callable[[Caller], Any], size_bytes: int = 0) -> Any:
            return await run_call(edge, context, "read", partial(edge.gate.run, work, writes=False), size_bytes)

        request, cursor = await read(lambda _: _parse(pb.WatchFeedbackRequest, body), len(body)), None
        while not stopping.is_set():
            messages, has_more, cursor = await read(partial(_changes, edge.core, request, cursor))
            for message in messages:
                yield message.SerializeToString()
            if not has_more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _POLL_S)

    return grpc.unary_stream_rpc_method_handler(serve)


def _parse(kind: Any, body: bytes) -> Any:
    try:
        return kind.FromString(body)
    except DecodeError:
        raise InvalidInput(f"the request is not a valid {kind.DESCRIPTOR.name}") from None
