"""Serving the page. Its files hold no data, so they need no key."""

import base64
import hashlib
import json
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from otel_feedback.edge.context import Edge
from otel_feedback.model.filters import FILTER_TYPES, LIST_FILTERS, OBJECT_FILTERS
from otel_feedback.web.operations import OPERATIONS

_FOLDER = Path(__file__).parent
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".woff2": "font/woff2"}
_PRELOADED = ("js/", "generated/", "vendor/preact/", "vendor/htm/")
# Below a proxy's sub-path, relative addresses need the last slash. No file can be found without it, so this is inline.
_ADD_SLASH = 'location.pathname.endsWith("/") || location.replace(location.href.replace(/[?#]|$/, "/$&"))'
_ADD_SLASH_DIGEST = base64.b64encode(hashlib.sha256(_ADD_SLASH.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'self' 'sha256-{_ADD_SLASH_DIGEST}'; "
    "style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
}
_LASTING_HEADERS = _HEADERS | {"cache-control": "max-age=31536000, immutable"}


def page_routes(edge: Edge) -> list[BaseRoute]:
    """Files are served from memory, under a digest of them all, so that a browser asks for each only once."""
    static = _FOLDER / "static"
    paths = sorted(path for path in static.rglob("*") if path.suffix in _MEDIA_TYPES and path.is_file())
    files = {path.relative_to(static).as_posix(): path.read_bytes() for path in paths}
    files["generated/filters.js"] = _filters_module().encode()
    version = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    document = _document([name for name in files if name.startswith(_PRELOADED)], version)

    async def index(_: Request) -> Response:
        return HTMLResponse(document, headers=_HEADERS)

    async def file(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in files:
            raise HTTPException(404)
        # A tab left open through an upgrade still gets its file, but must not keep it.
        headers = _LASTING_HEADERS if request.path_params["version"] == version else _HEADERS
        return Response(files[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    return [
        Route("/", index),
        Route("/static/{version}/{name:path}", file),
        *(operation.route(edge) for operation in OPERATIONS),
    ]


def _filters_module() -> str:
    """Which filters take lists and objects, so that the page keeps no copy of that."""
    all_of = {name for name in LIST_FILTERS if FILTER_TYPES[name] == FILTER_TYPES["tags"]}
    kinds = {"LIST_FILTERS": LIST_FILTERS, "ALL_OF": all_of, "OBJECT_FILTERS": OBJECT_FILTERS}
    return "".join(f"export const {kind} = {json.dumps(sorted(names))};\n" for kind, names in kinds.items())


def _document(modules: list[str], version: str) -> str:
    """With every module named, so that a browser fetches them at once and not one level of imports at a time."""
    links = "".join(f'<link rel="modulepreload" href="static/{module}">' for module in modules)
    template = (_FOLDER / "index.html").read_text(encoding="utf-8")
    template = template.replace("<!-- slash -->", f"<script>{_ADD_SLASH}</script>")
    return template.replace("<!-- modules -->", links).replace('"static/', f'"static/{version}/')
