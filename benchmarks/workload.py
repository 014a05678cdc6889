"""The seeded workload. Any batch can be made alone, so that no run holds more than a few."""

import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

BATCH = 1000
SPANS_A_TRACE = 4
DAY_MS = 86_400_000
WINDOW_MS = 30 * DAY_MS
_FIRST_MS = 1_704_067_200_000  # 2024-01-01

TYPES = ("thumbs", "rating", "correction")
SOURCES = ("user", "qa", "expert")
ENVIRONMENTS = ("production", "staging", "development")
MODELS = ("large-2", "small-2", "large-1")
PLANS = (None, "free", "pro", "enterprise")
TAGS = (None, ["billing"], ["search"], ["billing", "escalated"], ["beta", "search"], ["onboarding"])
AGENTS = tuple(f"{job}-{role}" for job in ("support", "sales", "docs", "code", "ops") for role in ("agent", "triage"))

Record = dict[str, Any]
"""Feedback in the API's field names, its timestamp in Unix milliseconds."""

COLUMNS = np.dtype(
    [("ts", "i8"), ("number", "f4"), ("user", "i4"), ("text_at", "i4"), ("text_size", "i2")]
    + [(name, "i1") for name in ("type", "source", "agent", "environment", "model", "plan", "tags")]
)
"""What a record is made from, and what answers are checked against. `text_*` place its comment in the prose."""


class Span(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str | None
    operation: str
    agent: str
    user: str
    start_ms: int
    end_ms: int
    input: str
    output: str


class Workload:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def random(self, *purpose: object) -> np.random.Generator:
        return np.random.default_rng(xxh3_64_intdigest(repr(purpose).encode(), self.seed))

    def hex_id(self, name: str, number: int) -> str:
        return xxh3_128_hexdigest(f"{name}/{number}".encode(), self.seed)

    @cached_property
    def words(self) -> list[str]:
        """Made-up words, the commonest first and shortest."""
        rng, letters = self.random("words"), list("eeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvk")
        sizes = np.sort(rng.binomial(12, 0.45, 30_000) + 1)
        return [
            "".join(row[:size]) for row, size in zip(rng.choice(letters, (30_000, 13)).tolist(), sizes, strict=True)
        ]

    @cached_property
    def prose(self) -> str:
        """Words by Zipf's law, as in a natural language. All text is cut from it."""
        weights = 1 / np.arange(3, len(self.words) + 3)
        chosen = self.random("prose").choice(len(self.words), 2_000_000, p=weights / weights.sum())
        return " ".join(map(self.words.__getitem__, chosen.tolist()))


class Stream:
    """`size` things over 30 days. Each `period` has its own days, so that a time filter tells streams apart."""

    def __init__(self, workload: Workload, size: int, period: int = 0) -> None:
        self.workload, self.size, self.name = workload, size, f"{type(self).__name__}{period}"
        self.start_ms = _FIRST_MS + period * WINDOW_MS
        self.window = {"start": self.start_ms, "end": self.start_ms + WINDOW_MS - 1}
        self.batch_count = -(-size // BATCH)

    def _numbers(self, batch: int) -> np.ndarray:
        return np.arange(batch * BATCH, min((batch + 1) * BATCH, self.size))

    def _times(self, numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """In order of arrival, give or take a minute."""
        return self.start_ms + numbers * (WINDOW_MS - 60_000) // self.size + rng.integers(0, 60_000, len(numbers))


class FeedbackStream(Stream):
    """Feedback that brings its own context; its traces are not stored."""

    def columns(self, batch: int) -> np.ndarray:
        rng, numbers = self.workload.random(self.name, batch), self._numbers(batch)
        count = len(numbers)

        def pick(*weights: float) -> np.ndarray:
            return rng.choice(len(weights), count, p=np.divide(weights, sum(weights)))

        rows = np.zeros(count, COLUMNS)
        rows["ts"], rows["type"], rows["source"] = self._times(numbers, rng), pick(55, 40, 5), pick(85, 10, 5)
        rows["number"] = np.choose(rows["type"], [2 * pick(22, 78) - 1, 1 + pick(9, 5, 11, 27, 48), np.nan])
        rows["agent"], rows["environment"] = pick(*1 / np.arange(1, len(AGENTS) + 1)), pick(90, 8, 2)
        rows["model"], rows["plan"], rows["tags"] = pick(6, 3, 1), pick(60, 25, 12, 3), pick(60, 12, 12, 4, 4, 8)
        rows["user"] = rng.random(count) ** 2 * min(self.size // 10 + 1, 50_000)
        rows["text_at"] = rng.integers(0, len(self.workload.prose) - 500, count)
        rows["text_size"] = rng.integers(20, 200, count) * pick(80, 20)
        return rows

    def batch(self, batch: int) -> list[Record]:
        prose, hex_id, records = self.workload.prose, self.workload.hex_id, []
        for position, row in enumerate(self.columns(batch).tolist()):
            ts, number, user, at, size, kind, source, agent, environment, model, plan, tags = row
            trace_id = hex_id(f"{self.name}/trace", batch * BATCH + position * 2 // 3)  # one or two records each
            key = hex_id(self.name, batch * BATCH + position)
            record = {
                "feedbackId": f"{key[:8]}-{key[8:12]}-{key[12:16]}-{key[16:20]}-{key[20:]}",
                "timestamp": ts,
                "traceId": trace_id,
                "feedbackType": TYPES[kind],
                "value": prose[at + 200 : at + 400] if TYPES[kind] == "correction" else int(number),
                "feedbackSource": SOURCES[source],
                "feedbackUserId": f"user-{user}",
                "userId": f"user-{user}",
                "threadId": trace_id[::-2],
                "entityType": "agent",
                "entityName": AGENTS[agent],
                "environment": ENVIRONMENTS[environment],
                "serviceName": "assistant",
                "model": MODELS[model],
            }
            if size:
                record["comment"] = prose[at : at + size]
            if tags:
                record["tags"] = TAGS[tags]
            if plan:
                record["metadata"] = {"plan": PLANS[plan], "latencyMs": at % 9000}
            records.append(record)
        return records

    def __iter__(self) -> Iterator[list[Record]]:
        return map(self.batch, range(self.batch_count))


class SpanStream(Stream):
    """Whole traces: an agent, a model call, a tool call and a second model call, each of about 1 KB."""

    def __init__(self, workload: Workload, size: int, period: int = 0) -> None:
        self.trace_count = -(-size // SPANS_A_TRACE)
        super().__init__(workload, self.trace_count * SPANS_A_TRACE, period)

    def trace_id(self, number: int) -> str:
        return self.workload.hex_id(self.name, number)

    def batch(self, batch: int) -> list[Span]:
        rng, prose = self.workload.random(self.name, batch), self.workload.prose
        numbers = self._numbers(batch)[::SPANS_A_TRACE]
        cuts = iter(rng.integers((0, 100), (len(prose) - 500, 500), (2 * BATCH, 2)).tolist())
        texts = (prose[at : at + size] for at, size in cuts)
        spans = []
        for number, start in zip(numbers.tolist(), self._times(numbers, rng).tolist(), strict=True):
            trace_id, ids = self.trace_id(number // SPANS_A_TRACE), rng.bytes(8 * SPANS_A_TRACE).hex()
            who = agent_of(trace_id), f"user-{int(trace_id[:4], 16)}"
            root = ids[:16]
            for step, operation in enumerate(("chat", "execute_tool", "chat"), 1):
                own, times = ids[16 * step : 16 * step + 16], (start + step * 900 - 890, start + step * 900)
                spans.append(Span(trace_id, own, root, operation, *who, *times, next(texts), next(texts)))
            spans.append(
                Span(trace_id, root, None, "invoke_agent", *who, start, start + 2710, next(texts), next(texts))
            )
        return spans

    def __iter__(self) -> Iterator[list[Span]]:
        return map(self.batch, range(self.batch_count))

    def votes(self, count: int, turn: int) -> Iterator[list[Record]]:
        """Feedback that names only its trace, each on another one, in no order. Each `turn` has its own."""
        rng = self.workload.random(self.name, "votes", turn)
        rated = rng.permutation(self.trace_count)[:count]
        for start in range(0, len(rated), BATCH):
            yield [
                {
                    "feedbackId": str(uuid.UUID(bytes=rng.bytes(16))),
                    "timestamp": _FIRST_MS - DAY_MS + number,
                    "traceId": self.trace_id(number),
                    "feedbackType": f"helpful-{turn}",
                    "value": 1 if number % 5 else -1,
                    "feedbackSource": "user",
                    "feedbackUserId": f"user-{number % 50_000}",
                }
                for number in rated[start : start + BATCH].tolist()
            ]


def agent_of(trace_id: str) -> str:
    return AGENTS[int(trace_id[-4:], 16) % len(AGENTS)]
