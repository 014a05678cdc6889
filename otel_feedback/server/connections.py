"""Bounds on HTTP connections, which uvicorn leaves open: their number, a request's head, and stalling."""

import asyncio
import resource
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from otel_feedback.model.limits import MAX_CONNECTIONS, MAX_HEAD_BYTES, MAX_STALL_S
from otel_feedback.service.activity import RefusalLog

_refusals = RefusalLog()


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes: int | None = 0  # None while a body arrives
    _stall: tuple[object, float] = (None, 0.0)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # The store must still be able to open its files.
        if len(self.connections) > min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3):
            _refusals.add("a connection: too many are open")
            transport.abort()

    def data_received(self, data: bytes | memoryview) -> None:
        cycle, in_head = self.cycle, self._head_bytes is not None
        super().data_received(data)
        if in_head and self._head_bytes is not None and self.cycle is cycle:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                reason = f"a request's line and headers may be at most {MAX_HEAD_BYTES // 1024} KiB"
                _refusals.add(f"a connection: {reason}")
                self.send_400_response(reason)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def drop_if_stalled(self) -> None:
        """Stalled is a head that does not end, or an answer that is not being read."""
        state: object = None
        if unsent := self.transport.get_write_buffer_size():
            state = self.cycle, unsent
        elif not _is_answering(self.cycle) and self.timeout_keep_alive_task is None:
            state = self.cycle, 0
        if state is None or state != self._stall[0]:
            self._stall = state, time.monotonic()
        elif time.monotonic() - self._stall[1] > MAX_STALL_S:
            self.transport.abort()


def _is_answering(cycle: Any) -> bool:
    return cycle is not None and not cycle.response_complete
