"""The routes that any web page may call. A token is their only credential, so every origin is allowed."""

import hashlib
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from otel_feedback.api.operation import HEADERS, error_response, json_response
from otel_feedback.browser.keys import Keyring
from otel_feedback.browser.rate_limit import RateLimit, TooManyRequests
from otel_feedback.browser.votes import Ballot, OwnVote, cast_vote, read_vote
from otel_feedback.edge.context import Edge, reportable
from otel_feedback.edge.http import read_body
from otel_feedback.errors import FeedbackError, InvalidInput, NotFound, Unauthenticated
from otel_feedback.model.limits import MIB
from otel_feedback.model.parsing import decode_json
from otel_feedback.tokens import ExpiredToken, Grant

_MAX_BODY_BYTES = MIB // 16
_REFUSALS = (InvalidInput, Unauthenticated, TooManyRequests)
_METHODS = ["GET", "POST", "OPTIONS"]
_CORS = {"access-control-allow-origin": "*", "access-control-expose-headers": "retry-after, feedback-tenant"}
_PREFLIGHT = _CORS | {
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "7200",
}
_FILE_HEADERS = HEADERS | _CORS | {"cache-control": "max-age=3600", "cross-origin-resource-policy": "cross-origin"}


def browser_routes(edge: Edge, keyring: Keyring) -> list[BaseRoute]:
    vote = _VoteRoute(edge, keyring).serve
    return [
        Route("/v1/vote", vote, methods=_METHODS),
        # Without CORS headers on this 404, a page could not tell a wrong endpoint from an outage.
        Route("/{wrong_prefix:path}/v1/vote", vote, methods=_METHODS),
        _file_route("feedback-buttons.js", "text/javascript"),
        _file_route("feedback-buttons.d.ts", "text/plain"),
    ]


def _file_route(name: str, media_type: str) -> Route:
    content = files("otel_feedback.browser").joinpath(name).read_bytes()

    async def serve(_: Request) -> Response:
        return Response(content, headers=_FILE_HEADERS, media_type=media_type)

    return Route(f"/{name}", serve)


class _VoteRoute:
    def __init__(self, edge: Edge, keyring: Keyring) -> None:
        self._edge, self._keyring = edge, keyring
        # Good tokens are not counted by address, which behind a proxy is the same for everyone.
        self._per_vote = RateLimit(60, "for one vote")
        self._per_author = RateLimit(600, "from one author")
        self._per_address = RateLimit(600, "with bad tokens from one address")

    async def serve(self, request: Request) -> Response:
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_PREFLIGHT)
        tenant = None
        try:
            if request.path_params:
                raise NotFound("no such route: the endpoint must be the server's URL, with no further path")
            try:
                token = _bearer_token(request)
                tenant, key = self._keyring.find(token)
                grant = key.verify(token)
            except Unauthenticated as error:
                if not isinstance(error, ExpiredToken):
                    self._per_address.count(request.client and request.client.host)
                raise
            response = json_response(await self._answer(request, tenant, grant))
        except Exception as error:
            response = error_response(reportable(error))
            if tenant and request.method == "POST" and isinstance(error, _REFUSALS):
                self._edge.core.activity.refuse(tenant, "feedback", _reason(error))
        response.headers.update(_CORS)
        if tenant:  # by this a page knows whether another key's token may send a choice that is waiting
            response.headers["feedback-tenant"] = hashlib.sha256(f"tenant {tenant}".encode()).hexdigest()[:16]
        return response

    async def _answer(self, request: Request, tenant: str, grant: Grant) -> OwnVote:
        self._per_vote.count((tenant, grant.vote.feedback_id))
        self._per_author.count((tenant, grant.vote.feedback_user_id))
        core, gate = self._edge.core, self._edge.gate
        with gate.admit() as admission:
            if request.method != "POST":
                return await gate.run(read_vote, core, tenant, grant, writes=False)
            ballot = decode_json(await read_body(request, admission, _MAX_BODY_BYTES), Ballot)
            return await gate.run(cast_vote, core, tenant, grant, ballot, writes=True)


def _bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("send the token as 'Authorization: Bearer <token>'")
    return token


def _reason(error: FeedbackError) -> str:
    """One of a few fixed texts, since anyone can send these requests and reasons become metric labels."""
    if isinstance(error, InvalidInput):
        field = (error.field or "").partition(".")[0]
        return f"invalid {field if field in Ballot.__struct_encode_fields__ else 'body'} from a browser"
    if isinstance(error, Unauthenticated):
        return "a browser's token was expired or not valid"
    return "too many requests from a browser"
