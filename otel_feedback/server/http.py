"""The HTTP port."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from otel_feedback.api.openapi import openapi_route
from otel_feedback.api.operation import json_response
from otel_feedback.api.routes import OPERATIONS
from otel_feedback.browser.keys import Keyring
from otel_feedback.browser.routes import browser_routes
from otel_feedback.edge.context import Edge
from otel_feedback.errors import ConfigError
from otel_feedback.receivers.http import otlp_routes
from otel_feedback.server.connections import BoundedProtocol
from otel_feedback.server.metrics import metrics_route
from otel_feedback.server.tls import Credentials
from otel_feedback.web.operations import OPERATIONS as PAGE_OPERATIONS
from otel_feedback.web.routes import page_routes

GRACE_S = 20
_TICKS_A_SWEEP = 20  # uvicorn ticks ten times a second


def http_app(edge: Edge, keyring: Keyring, probes: Sequence[BaseRoute] = ()) -> Starlette:
    routes: list[BaseRoute] = [
        *otlp_routes(edge),
        *browser_routes(edge, keyring),
        *(operation.route(edge) for operation in OPERATIONS),
        *page_routes(edge),
        openapi_route([*OPERATIONS, *PAGE_OPERATIONS]),
        *probes,
        metrics_route(edge),
    ]
    return json_app(routes)


def json_app(routes: list[BaseRoute]) -> Starlette:
    """An app whose own 404 and 405 have the API's shape."""

    async def no_route(_: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return json_response({"error": error.detail}, error.status_code, error.headers)

    app = Starlette(routes=routes, exception_handlers={HTTPException: no_route})
    app.router.redirect_slashes = False
    return app


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise ConfigError(f"cannot listen on {host} port {port} ({error}); choose another with {flag}") from None


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: Credentials | None) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            http=BoundedProtocol,
            ws="none",
            log_config=None,
            access_log=False,  # paths and queries hold users' ids and text
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,  # longer than clients keep idle connections, so that they close first
            timeout_graceful_shutdown=GRACE_S,
        )
        config.load()
        config.ssl = tls.for_http() if tls else None
        super().__init__(config)

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_SWEEP == 0:
            for connection in list(self.server_state.connections):
                cast(BoundedProtocol, connection).drop_if_stalled()
        return await super().on_tick(counter)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` stops all ports together
