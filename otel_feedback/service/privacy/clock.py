"""The time that retention goes by. Pruning cannot be undone, so it believes a jump ahead only after a day."""

import logging
import time

import msgspec

from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.store.base import OWN_TENANT

_SPACE, _NOTE = "retention", "clock"
_HOUR_MS = 3_600_000
_JUMP_MS, _DOUBT_MS = 10 * 60_000, 24 * _HOUR_MS

_log = logging.getLogger(__name__)


class _State(msgspec.Struct):
    seen_ms: int
    lead_ms: int = 0  # how much of the clock's time is in doubt
    doubted_ms: int = 0  # for how long it has been


class RetentionClock:
    """A long stop looks like a jump, and is treated as one. Servers that share a store share its state."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._looked, self._state = time.monotonic(), _State(core.now_ns() // NS_PER_MS)

    def doubted_ns(self) -> int:
        """How far the clock may be ahead. It reads no store, and sees a jump before the next pruning does."""
        passed_ms = int((time.monotonic() - self._looked) * 1000)
        return _advance(self._state, self._core.now_ns() // NS_PER_MS, passed_ms).lead_ms * NS_PER_MS

    def now_ns(self) -> int:
        core, looked = self._core, time.monotonic()
        now_ns, passed_ms = core.now_ns(), int((looked - self._looked) * 1000)
        with core.store.read(OWN_TENANT) as reader:
            note = reader.notes(_SPACE, [_NOTE]).get(_NOTE)
        old = msgspec.json.decode(note, type=_State) if note else self._state
        new = _advance(old, now_ns // NS_PER_MS, passed_ms)
        core.store.write(OWN_TENANT, lambda tx: tx.put_notes(_SPACE, {_NOTE: msgspec.json.encode(new)}))
        self._looked, self._state = looked, new
        if new.lead_ms > old.lead_ms:
            hours = new.lead_ms / _HOUR_MS
            _log.warning(
                "the clock is %.1f hours on from the last pruning; retention counts those only after a day", hours
            )
        return now_ns - new.lead_ms * NS_PER_MS


def _advance(old: _State, now_ms: int, passed_ms: int) -> _State:
    step_ms = now_ms - old.seen_ms
    jump_ms = step_ms if step_ms < 0 else max(step_ms - passed_ms, 0)
    lead_ms = old.lead_ms + (jump_ms if abs(jump_ms) > _JUMP_MS else 0)
    # Each start counts for up to an hour, so that a server which seldom runs still prunes in the end.
    doubted_ms = old.doubted_ms + min(max(step_ms, 0), _HOUR_MS) if old.lead_ms else 0
    if lead_ms <= _JUMP_MS or doubted_ms >= _DOUBT_MS:
        return _State(now_ms)
    return _State(now_ms, lead_ms, doubted_ms)
