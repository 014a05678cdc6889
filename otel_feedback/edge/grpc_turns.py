"""Reading gRPC messages in turn, so that large ones are not all in memory at once, and stalled ones block nobody.

gRPC tells neither a message's size nor how much of it has come, and at the end it holds three copies. So the sign
that a large message is arriving is that the process grows.
"""

import asyncio
import resource
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from otel_feedback.concurrency import give_back_memory
from otel_feedback.edge.grpc import CallContext
from otel_feedback.model.limits import MIB

_TICK_S = 0.05
_LEAST_IDLE_S, _MOST_IDLE_S, _IDLE_S_A_MIB = 0.2, 2.0, 0.1  # the more of it has come, the longer a call may pause
_LARGE_BYTES = 16 * MIB
_GROWTH_BYTES = 64 * MIB  # past which only one of the slow calls goes on


class Turns:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by connection
        self.slow: list[Turn] = []  # being read for over a tick, oldest first


class Turn:
    """One call's turn. It ends when a small message has come, when the call stalls, or else with `close`."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._is_held = turns, False

    async def read(self, context: CallContext, patience_s: float) -> Any:
        """Raises TimeoutError if the message is too long in coming, or must make room."""
        async with asyncio.timeout(patience_s) as deadline:
            # So that connections take turns, however many calls each has.
            async with self._turns.queues.setdefault(context.peer(), asyncio.Lock()):
                self._is_held = await self._turns.lock.acquire()
            watching = asyncio.create_task(self._watch(deadline))
            try:
                message = await context.read()
            finally:
                watching.cancel()
        if isinstance(message, bytes) and len(message) > _LARGE_BYTES:
            give_back_memory()  # gRPC has just freed two copies, which the next large message may not reuse
        else:
            self.close()
        return message

    def close(self) -> None:
        if self._is_held:
            self._is_held = False
            self._turns.lock.release()

    async def _watch(self, deadline: asyncio.Timeout) -> None:
        await asyncio.sleep(_TICK_S)
        first = most = _resident_bytes()
        idle_s, slow = 0.0, self._turns.slow
        slow.append(self)
        try:
            while most - first < _GROWTH_BYTES or slow[-1] is self:
                await asyncio.sleep(_TICK_S)
                now = _resident_bytes()
                most, idle_s = (now, 0.0) if now > most + MIB else (most, idle_s + _TICK_S)
                if idle_s >= min(_LEAST_IDLE_S + (most - first) / MIB * _IDLE_S_A_MIB, _MOST_IDLE_S):
                    self.close()
            if not deadline.expired():
                deadline.reschedule(0)
        finally:
            slow.remove(self)


def _resident_bytes() -> int:
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
    return 0  # without /proc, every slow call counts as stalled
