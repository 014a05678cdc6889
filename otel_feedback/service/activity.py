"""What this process accepted and refused since it started, by tenant."""

import threading
import time
from collections import Counter, defaultdict, deque

import msgspec

from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.otlp.request import Refusals

_RECENT_REFUSALS = 100
_MOST_REASONS = 100  # each is a time series in someone's Prometheus


class Refusal(msgspec.Struct):
    at: str
    kind: str  # "feedback" or "spans"
    reason: str
    count: int


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._accepted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._refused: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._recent: defaultdict[str, deque[Refusal]] = defaultdict(lambda: deque(maxlen=_RECENT_REFUSALS))

    def accept(self, tenant: str, kind: str, count: int) -> None:
        with self._lock:
            self._accepted[tenant][kind] += count

    def refuse(self, tenant: str, kind: str, reason: object, count: int = 1) -> None:
        """The reason must not quote users' text: it is shown in metrics."""
        refusal = Refusal(iso_ms(time.time_ns() // NS_PER_MS), kind, str(reason), count)
        with self._lock:
            counts, key = self._refused[tenant], (kind, refusal.reason)
            counts[key if key in counts or len(counts) < _MOST_REASONS else (kind, "other")] += count
            self._recent[tenant].append(refusal)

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
