"""OTLP/HTTP."""

from typing import Any

from google.protobuf.json_format import MessageToJson
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from otel_feedback.edge.context import Edge, reportable
from otel_feedback.edge.grpc import status_message
from otel_feedback.edge.http import authorize, error_headers, read_body
from otel_feedback.errors import Unavailable, UnsupportedMedia
from otel_feedback.receivers.export import RECEIVERS, Received, export

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"


def otlp_routes(edge: Edge) -> list[Route]:
    return [_route(edge, signal) for signal in RECEIVERS]


def _route(edge: Edge, signal: Received) -> Route:
    async def receive(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        is_json = media_type != _PROTOBUF
        try:
            tenant = authorize(edge, request, "write").tenant
            with edge.counting_refusal(tenant, RECEIVERS[signal].kind), edge.gate.admit() as admission:
                if media_type not in (_JSON, _PROTOBUF):
                    raise UnsupportedMedia(f"the content type must be {_PROTOBUF} or {_JSON}")
                body = await read_body(request, admission, edge.gate.max_request_bytes)
                reply = await export(edge, tenant, signal, body, is_json)
            return _respond(reply, is_json)
        except Exception as caught:
            error = reportable(caught, Unavailable)  # senders discard their data on a 500
            return _respond(status_message(error), is_json, error.status, error_headers(error))

    return Route(f"/v1/{signal}", receive, methods=["POST"])


def _respond(message: Any, is_json: bool, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    if is_json:
        return Response(MessageToJson(message, indent=None), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)
