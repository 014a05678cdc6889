"""A last call before SIGTERM ends the process, since Python runs no exit handler then."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_arranged_in: int | None = None  # a pid: servers reset the signals of each worker that they fork
_forking = threading.local()


def run_before_dying(last_call: Callable[[], None]) -> None:
    """Arrange it once in each process. An application that handles SIGTERM is left to exit in its own way."""
    global _arranged_in
    if _arranged_in == os.getpid():
        return
    handler = signal.getsignal(signal.SIGTERM)
    owner, uvicorn = getattr(handler, "__self__", None), sys.modules.get("uvicorn.server")
    if uvicorn and isinstance(owner, uvicorn.Server):
        _follow_shutdown(owner, last_call)
        _arranged_in = os.getpid()
    elif handler == signal.SIG_DFL:
        with suppress(ValueError):  # only the main thread may set a handler
            signal.signal(signal.SIGTERM, _Handler(last_call))
            _arranged_in = os.getpid()


class _Handler:
    def __init__(self, last_call: Callable[[], None]) -> None:
        self._last_call, self._running = last_call, False

    def __call__(self, *_: object) -> None:
        # A handler set later may pass the signal on to the one that it found, and does not expect to die of that.
        current: object = signal.getsignal(signal.SIGTERM)
        passed_on = current is not self
        if self._running or passed_on:
            return
        self._running = True  # supervisors often signal both the process and its group
        try:
            self._last_call()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)
            # Still here: the first process of a container ignores a signal that it does not handle.
            signal.signal(signal.SIGTERM, self)
            self._running = False


def _follow_shutdown(server: Any, last_call: Callable[[], None]) -> None:
    """A running uvicorn ends by restoring the handler that it found, none of ours, and raising the signal again."""
    shutdown = server.shutdown

    async def shutdown_then_call(*args: Any, **kwargs: Any) -> None:
        try:
            await shutdown(*args, **kwargs)
        finally:
            last_call()

    server.shutdown = shutdown_then_call


def _defer_signal() -> None:
    """Python forgets a handled signal that reaches a child just after the fork, so `terminate()` would miss."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _allow_signal() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_defer_signal, after_in_parent=_allow_signal, after_in_child=_allow_signal)
