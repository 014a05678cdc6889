"""What this process accepted and refused since it started, by tenant."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque

import msgspec

from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.otlp.request import Refusals

_RECENT_REFUSALS = 100
_MOST_REASONS = 100  # each is a time series in someone's Prometheus
_LOG_PERIOD_S = 60
_log = logging.getLogger(__name__)


class RefusalLog:
    """Logs a refusal at once, and its like no more than once a minute, with the count since the start."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}

    def add(self, what: str, count: int = 1) -> None:
        with self._lock:
            key = what if what in self._counts or len(self._counts) < _MOST_REASONS else "other"
            self._counts[key] += count
            if (now := time.monotonic()) >= self._quiet_until.get(key, now):
                self._quiet_until[key] = now + _LOG_PERIOD_S
                _log.warning("refused %s (%d so far)", what, self._counts[key])


class Refusal(msgspec.Struct):
    at: str
    kind: str  # "feedback", "spans" or "metrics"
    reason: str
    count: int


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._log = RefusalLog()
        self._accepted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._refused: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._recent: defaultdict[str, deque[Refusal]] = defaultdict(lambda: deque(maxlen=_RECENT_REFUSALS))

    def accept(self, tenant: str, kind: str, count: int) -> None:
        with self._lock:
            self._accepted[tenant][kind] += count

    def refuse(self, tenant: str, kind: str, reason: object, count: int = 1) -> None:
        """The reason must not quote users' text: it is shown in metrics and in the log."""
        refusal = Refusal(iso_ms(time.time_ns() // NS_PER_MS), kind, str(reason), count)
        with self._lock:
            counts, key = self._refused[tenant], (kind, refusal.reason)
            counts[key if key in counts or len(counts) < _MOST_REASONS else (kind, "other")] += count
            self._recent[tenant].append(refusal)
        self._log.add(f"{kind} of tenant {tenant}: {reason}", count)

    def refuse_all(self, tenant: str, kind: str, refusals: Refusals) -> None:
        for reason, count in refusals.reasons.items():
            self.refuse(tenant, kind, reason, count)

    def totals(self, tenant: str) -> tuple[Counter[str], Counter[tuple[str, str]]]:
        """Items accepted by kind, and refused by kind and reason."""
        with self._lock:
            return self._accepted[tenant].copy(), self._refused[tenant].copy()

    def recent_refusals(self, tenant: str) -> list[Refusal]:
        """Newest first."""
        with self._lock:
            return list(reversed(self._recent[tenant]))
