"""An HTTP operation as data, from which both its route and its OpenAPI entry follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from otel_feedback.api.query_string import parse_query
from otel_feedback.edge.access import Caller, Needed, Scope, scopes_of
from otel_feedback.edge.context import Edge, reportable
from otel_feedback.edge.gate import Gate
from otel_feedback.edge.http import authorize, error_headers, read_body
from otel_feedback.errors import FeedbackError, InvalidInput, Unavailable
from otel_feedback.model.filters import Filter
from otel_feedback.model.limits import MIB
from otel_feedback.model.parsing import decode_json
from otel_feedback.model.record import Feedback, to_json_object
from otel_feedback.model.responses import Failure, Issue
from otel_feedback.service.core import Core
from otel_feedback.service.filters import read_filter

PREFIX = "/api/observability"
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_BATCH_BYTES = 4 * MIB


class _AnyText(PathConvertor):
    """`{id:text}` in a path. Starlette's own `path` stops at a line break, and would take "a\\n" for "a"."""

    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())


@dataclass(slots=True)
class Call:
    core: Core
    caller: Caller
    path: Mapping[str, str]
    query: dict[str, Any]
    body: Any = None

    def conditions(self) -> Filter:
        """What is left of the query, read as filters."""
        return read_filter(self.core, self.tenant, self.query)

    @property
    def tenant(self) -> str:
        return self.caller.tenant


@dataclass(frozen=True)
class Operation:
    """`handle` runs on a worker thread, and returns what to send as JSON or a finished Response."""

    method: str
    path: str  # below PREFIX, in Starlette's syntax
    scope: Needed
    summary: str
    handle: Callable[[Call], Any]
    response: Any  # the type of the answer, or a tuple of the types that it may have
    body: Any = None  # the type of the request's body
    query: Mapping[str, Any] = field(default_factory=dict)  # the parameters' types; others are refused
    media_types: tuple[str, ...] = ("application/json",)  # of the answer
    shares_commit: bool = False  # `handle` reads no store, and gives a `Write` for the gate to run

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """Any one of them opens it."""
        return scopes_of(self.scope)

    def route(self, edge: Edge) -> Route:
        async def serve(request: Request) -> Response:
            try:
                caller = authorize(edge, request, self.scope)
                with edge.gate.admit() as admission:
                    body = await read_body(request, admission) if self.body else b""
                    try:
                        query = parse_query(request.scope["query_string"], self.query)
                    except InvalidInput as error:
                        return error_response(error, "query parameters")
                    handle = partial(self._handle, Call(edge.core, caller, request.path_params, query), body)
                    if self.shares_commit:
                        return json_response(await edge.gate.write(handle, len(body)))
                    writes = any(scope != "read" for scope in self.scopes)
                    answer = await edge.gate.run(lambda: _as_response(handle()), writes=writes)
                return _Download(edge.gate, answer) if isinstance(answer, StreamingResponse) else answer
            except Exception as error:
                return error_response(reportable(error), "request body" if self.body else "query parameters")

        return Route(PREFIX + self.path, serve, methods=[self.method])

    def _handle(self, call: Call, body: bytes) -> Any:
        call.body = self.body and decode_json(body, self.body)
        return self.handle(call)


def _as_response(answer: Any) -> Response:
    return answer if isinstance(answer, Response) else json_response(answer)


class _Download(Response):
    """A streamed answer outlives its admission, so their number has a bound of its own."""

    def __init__(self, gate: Gate, answer: StreamingResponse) -> None:
        self._gate, self._answer = gate, answer

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if self._gate.downloads.locked():
            await error_response(Unavailable("too many exports are being sent; try again"))(scope, receive, send)
            return
        async with self._gate.downloads:
            await self._answer(scope, receive, send)
        self._gate.note_failure(_BATCH_BYTES)  # one that is cut off leaves its batch in a cycle


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        msgspec.json.encode(_spelt_out(content)), status, {**HEADERS, **(headers or {})}, "application/json"
    )


def error_response(error: FeedbackError, part: str = "request body") -> Response:
    content = Failure(str(error))
    if isinstance(error, InvalidInput):
        content = Failure(f"Invalid {part}", [Issue(error.field or "root", str(error))])
    return json_response(content, error.status, error_headers(error))


def _spelt_out(content: Any) -> Any:
    """Records, alone or in a field named `feedback`, with their null fields."""
    if isinstance(content, Feedback):
        return to_json_object(content)
    records = getattr(content, "feedback", None)
    if not records:
        return content
    spelt = list(map(to_json_object, records)) if isinstance(records, list) else to_json_object(records)
    return msgspec.structs.replace(content, feedback=spelt)
