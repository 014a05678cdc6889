"""Serving the page. Its files hold no data, so they need no key."""

from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from otel_feedback.edge.context import Edge
from otel_feedback.web.operations import OPERATIONS

_FOLDER = Path(__file__).parent
_PRELOADED = ("static/vendor/preact/*.js", "static/vendor/htm/*.js", "static/js/**/*.js")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",  # checked by ETag each time, so an upgrade never mixes old modules with new
}


class _Files(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update(_HEADERS)
        return response


def page_routes(edge: Edge) -> list[BaseRoute]:
    document = _document()

    async def index(_: Request) -> Response:
        return HTMLResponse(document, headers=_HEADERS)

    return [
        Route("/", index),
        Mount("/static", _Files(directory=_FOLDER / "static")),
        *(operation.route(edge) for operation in OPERATIONS),
    ]


def _document() -> str:
    """With every module named, so that a browser fetches them at once and not one level of imports at a time."""
    modules = [path.relative_to(_FOLDER).as_posix() for files in _PRELOADED for path in sorted(_FOLDER.glob(files))]
    links = "".join(f'<link rel="modulepreload" href="{module}">' for module in modules)
    return (_FOLDER / "index.html").read_text(encoding="utf-8").replace("<!-- modules -->", links)
