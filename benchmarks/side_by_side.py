"""The work that every subject does. Writes are timed until a query shows them."""

import statistics
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.queries import COMMON_READS, Queries, Read, count
from benchmarks.subject import Query, Subject, expect, memory_mb, timed
from benchmarks.truth import Truth
from benchmarks.workload import SPANS_A_TRACE, FeedbackStream, SpanStream, Workload, agent_of

SECTIONS = ("feedback", "reads", "create", "spans", "rehydrate", "start")
_NEEDS = {"reads": "feedback", "start": "feedback", "wide": "feedback", "rehydrate": "spans"}
_WARM_UP = 2

FEEDBACK, REHYDRATED = "Feedback in batches of 1,000", "Feedback rehydrated from stored traces"
SPANS, CREATE, ONE_TRACE = "Spans of about 1 KB", "One durable create", "Feedback of one trace"
MEMORY, PEAK_MEMORY, START = "Memory after that run", "Memory at its peak", "Start to first answer"


class Figure(NamedTuple):
    value: float
    unit: str  # /s, ms, s or MB
    p95: float | None = None


class Plan:
    """The same for every subject."""

    def __init__(self, folder: Path, seed: int, size: int, span_count: int, repeats: int) -> None:
        self.workload, self.repeats = Workload(seed), repeats
        self.feedback, self.spans = FeedbackStream(self.workload, size), SpanStream(self.workload, span_count)
        self.singles = FeedbackStream(self.workload, min(10 * repeats, 1000), period=1)
        self.truth = Truth(self.feedback, folder / "truth")


@dataclass
class Run:
    name: str
    subject: Subject
    plan: Plan
    figures: dict[str, Figure] = field(default_factory=dict)

    def side_by_side(self, sections: Collection[str]) -> None:
        wanted = {*sections, *(_NEEDS.get(section) for section in sections)}
        for section in SECTIONS[:-1]:
            if section in wanted:
                getattr(self, f"_{section}")()
        self.note_memory(MEMORY, PEAK_MEMORY)
        if "start" in wanted:
            self._start()

    def note(self, work: str, figure: Figure) -> None:
        self.figures[work] = figure
        print(f"{self.name}: {work}: {figure.value:,.2f} {figure.unit}", file=sys.stderr)

    def note_latency(self, work: str, seconds: list[float]) -> None:
        ordered = sorted(1000 * one for one in seconds)
        self.note(work, Figure(statistics.median(ordered), "ms", ordered[int(0.95 * len(ordered))]))

    def note_memory(self, *names: str) -> None:
        for name, size in zip(names, memory_mb(self.subject.process.pid), strict=True):
            self.note(name, Figure(size, "MB"))

    def until_counted(self, total: int, **filters: Any) -> float:
        """The seconds of a query that must count `total` records, which includes any index catching up."""
        [(seconds, answer)] = self.subject.ask([count(**filters)])
        expect(f"the total of {filters}", answer["pagination"]["total"], total)
        return seconds

    def note_feedback(self, work: str, stream: FeedbackStream, sending_s: float) -> None:
        self.note(
            work, Figure(stream.size / (sending_s + self.until_counted(stream.size, timestamp=stream.window)), "/s")
        )

    def note_spans(self, work: str, stream: SpanStream, sending_s: float) -> None:
        numbers = [stream.trace_count - 1, *range(0, stream.trace_count, stream.trace_count // 20 + 1)]
        answers = self.subject.ask([Query("trace", {"traceId": stream.trace_id(number)}) for number in numbers])
        expect("the spans of a stored trace", {len(trace["spans"]) for _, trace in answers}, {SPANS_A_TRACE})
        self.note(work, Figure(stream.size / (sending_s + answers[0][0]), "/s"))

    def note_reads(self, reads: Mapping[str, Read]) -> None:
        for work, read in reads.items():
            source = Queries(self.plan.feedback, work)
            queries = [read(source) for _ in range(_WARM_UP + self.plan.repeats)]
            answers = self.subject.ask(queries)
            for query, (_, answer) in zip(queries, answers, strict=True):
                self.plan.truth.check(query, answer)
            self.note_latency(work, [seconds for seconds, _ in answers[_WARM_UP:]])

    def _feedback(self) -> None:
        self.note_feedback(FEEDBACK, self.plan.feedback, self.subject.add_feedback(self.plan.feedback))

    def _spans(self) -> None:
        self.note_spans(SPANS, self.plan.spans, self.subject.add_spans(self.plan.spans))

    def _reads(self) -> None:
        self.note_reads(COMMON_READS)
        stream, wanted = self.plan.feedback, []
        source = Queries(stream, ONE_TRACE)
        for _ in range(_WARM_UP + self.plan.repeats):
            batch = stream.batch(source.one_of(range(stream.batch_count)))
            trace_id = source.one_of(batch)["traceId"]
            wanted.append((trace_id, {record["feedbackId"] for record in batch if record["traceId"] == trace_id}))
        first = {"page": 0, "perPage": 20}
        answers = self.subject.ask([Query("list", {"filters": {"traceId": t}, "pagination": first}) for t, _ in wanted])
        for (trace_id, ids), (_, answer) in zip(wanted, answers, strict=True):
            expect(f"the feedback of {trace_id}", {record["feedbackId"] for record in answer["feedback"]}, ids)
        self.note_latency(ONE_TRACE, [seconds for seconds, _ in answers[_WARM_UP:]])

    def _create(self) -> None:
        singles = self.plan.singles
        seconds = self.subject.create(singles.batch(0))
        self.until_counted(singles.size, timestamp=singles.window)
        self.note_latency(CREATE, seconds)

    def _rehydrate(self) -> None:
        spans = self.plan.spans
        size = min(spans.trace_count, self.subject.most_rehydrated or spans.size // 10 + 1)
        sending_s = self.subject.add_rehydrated(spans.votes(size))
        body = {"feedbackType": "helpful", "aggregation": "count", "groupBy": ["entityName"]}
        [(asking_s, answer)] = self.subject.ask([Query("breakdown", body)])
        agents = Counter(agent_of(vote["traceId"]) for batch in spans.votes(size) for vote in batch)
        expect(
            "votes by agent", {group["dimensions"]["entityName"]: group["value"] for group in answer["groups"]}, agents
        )
        self.note(REHYDRATED, Figure(size / (sending_s + asking_s), "/s"))

    def _start(self) -> None:
        stream, seconds = self.plan.feedback, []
        for _ in range(min(3, self.plan.repeats)):
            self.subject.stop()
            seconds.append(timed(self.subject.start)[0] + self.until_counted(stream.size, timestamp=stream.window))
        self.note(START, Figure(statistics.median(seconds), "s"))
