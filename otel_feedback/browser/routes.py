"""The routes that any web page may call. A token is their only credential, so every origin is allowed."""

from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from otel_feedback.api.operation import HEADERS, error_response, json_response
from otel_feedback.browser.keys import Keyring
from otel_feedback.browser.votes import Ballot, OwnVote, cast_vote, read_vote
from otel_feedback.edge.context import Edge, reportable
from otel_feedback.edge.http import read_body
from otel_feedback.errors import InvalidInput, Unauthenticated
from otel_feedback.model.limits import MIB
from otel_feedback.model.parsing import decode_json

_MAX_BODY_BYTES = MIB // 16
_CORS = {"access-control-allow-origin": "*", "access-control-expose-headers": "retry-after"}
_PREFLIGHT = _CORS | {
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "7200",
}
_SCRIPT_HEADERS = HEADERS | _CORS | {"cache-control": "max-age=3600", "cross-origin-resource-policy": "cross-origin"}


def browser_routes(edge: Edge, keyring: Keyring) -> list[BaseRoute]:
    source = files("otel_feedback.browser").joinpath("feedback-buttons.js").read_bytes()

    async def script(_: Request) -> Response:
        return Response(source, headers=_SCRIPT_HEADERS, media_type="text/javascript")

    async def vote(request: Request) -> Response:
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_PREFLIGHT)
        try:
            response = json_response(await _answer(edge, keyring, request))
        except Exception as error:
            response = error_response(reportable(error))
        response.headers.update(_CORS)
        return response

    return [Route("/v1/vote", vote, methods=["GET", "POST", "OPTIONS"]), Route("/feedback-buttons.js", script)]


async def _answer(edge: Edge, keyring: Keyring, request: Request) -> OwnVote:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("send the token as 'Authorization: Bearer <token>'")
    tenant, key = keyring.find(token)
    core, writes = edge.core, request.method == "POST"
    try:
        grant = key.verify(token)
        with edge.gate.admit() as admission:
            if not writes:
                return await edge.gate.run(read_vote, core, tenant, grant, writes=False)
            ballot = decode_json(await read_body(request, admission, _MAX_BODY_BYTES), Ballot)
            return await edge.gate.run(cast_vote, core, tenant, grant, ballot, writes=True)
    except (Unauthenticated, InvalidInput) as error:
        if writes:
            core.activity.refuse(tenant, "feedback", _reason(error))
        raise


def _reason(error: Unauthenticated | InvalidInput) -> str:
    """One of a few fixed texts, since anyone can send these requests and reasons become metric labels."""
    if isinstance(error, Unauthenticated):
        return "a browser's token was expired or not valid"
    return f"invalid {error.field if error.field in Ballot.__struct_encode_fields__ else 'body'} from a browser"
