"""Liveness and readiness. Probes need no key, so they are answered from a flag and say nothing else."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from otel_feedback.api.operation import json_response
from otel_feedback.concurrency import describe
from otel_feedback.store.base import Store

_log = logging.getLogger(__name__)
_PERIOD_S, _PATIENCE_S = 1.0, 10.0


class Readiness:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_ready = True  # the store has just opened

    def routes(self) -> list[Route]:
        async def alive(_: Request) -> Response:
            return json_response({"status": "ok"})

        async def ready(_: Request) -> Response:
            return json_response({"status": "ok"}) if self._is_ready else json_response({"status": "unavailable"}, 503)

        return [Route("/healthz", alive), Route("/readyz", ready)]

    async def watch(self, tell: Callable[[bool], Awaitable[None]]) -> None:
        """Check the store until cancelled, and call `tell` with each change."""
        while True:
            check = asyncio.ensure_future(asyncio.to_thread(self._trouble))
            if not (await asyncio.wait([check], timeout=_PATIENCE_S))[0]:
                await self._set("the store does not answer", tell)
            await self._set(await check, tell)
            await asyncio.sleep(_PERIOD_S)

    def _trouble(self) -> str | None:
        try:
            self._store.check()
        except Exception as error:
            return describe(error)
        return None

    async def _set(self, trouble: str | None, tell: Callable[[bool], Awaitable[None]]) -> None:
        if self._is_ready != (trouble is None):
            self._is_ready = trouble is None
            _log.warning("ready again" if self._is_ready else f"not ready: {trouble}")
            await tell(self._is_ready)
