"""The work that every subject does. Writes are timed until a query shows them."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import count as counting
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, Figures
from benchmarks.queries import COMMON_READS, Queries, Read, count
from benchmarks.subject import Query, Subject, expect, memory_mb, timed
from benchmarks.truth import Truth
from benchmarks.workload import SPANS_A_TRACE, FeedbackStream, SpanStream, Workload, agent_of

_WARM_UP = 2

FEEDBACK, REHYDRATED = "Feedback in batches of 1,000", "Feedback rehydrated from stored traces"
SPANS, CREATE, ONE_TRACE = "Spans of about 1 KB", "One durable create", "Feedback of one trace"
MEMORY, START = "Memory after the work on 1 KB spans and their feedback", "Start to first answer"


class Plan:
    """The same for every subject."""

    def __init__(self, folder: Path, seed: int, size: int, span_count: int, repeats: int) -> None:
        self.workload, self.repeats = Workload(seed), repeats
        self.feedback, self.spans = FeedbackStream(self.workload, size), SpanStream(self.workload, span_count)
        self._folder = folder

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.feedback, self._folder / "truth")


class Run:
    """A subject that holds the plan's data. Each call of one of its SECTIONS is a round, and adds data of its own."""

    SECTIONS = ("reads", "create", "feedback", "spans", "rehydrate")

    def __init__(self, subject: Subject, plan: Plan, figures: Figures) -> None:
        self.subject, self.plan, self.figures = subject, plan, figures
        self._periods = counting(1)

    def new_feedback(self, size: int) -> FeedbackStream:
        return FeedbackStream(self.plan.workload, size, next(self._periods))

    def new_spans(self, size: int) -> SpanStream:
        return SpanStream(self.plan.workload, size, next(self._periods))

    def queries(self, work: str) -> Queries:
        """Others in each round."""
        return Queries(self.plan.feedback, f"{work} {len(self.figures.get(work, ()))}")

    def fill_with_feedback(self) -> None:
        stream = self.plan.feedback
        self.note_feedback("Feedback in batches, filling the store", stream, self.subject.add_feedback(stream))

    def fill_with_spans(self) -> None:
        stream = self.plan.spans
        self.note_spans("Spans of about 1 KB, filling the store", stream, self.subject.add_spans(stream))

    def until_counted(self, total: int, **filters: Any) -> float:
        """The seconds of a query that must count `total` records, which includes any index catching up."""
        [(seconds, answer)] = self.subject.ask([count(**filters)])
        expect(f"the total of {filters}", answer["pagination"]["total"], total)
        return seconds

    def note_feedback(self, work: str, stream: FeedbackStream, sending_s: float) -> None:
        seconds = sending_s + self.until_counted(stream.size, timestamp=stream.window)
        self.figures.note(work, Figure(stream.size / seconds, "/s"))

    def note_spans(self, work: str, stream: SpanStream, sending_s: float) -> None:
        numbers = [stream.trace_count - 1, *range(0, stream.trace_count, stream.trace_count // 20 + 1)]
        answers = self.subject.ask([Query("trace", {"traceId": stream.trace_id(number)}) for number in numbers])
        expect("the spans of a stored trace", {len(trace["spans"]) for _, trace in answers}, {SPANS_A_TRACE})
        self.figures.note(work, Figure(stream.size / (sending_s + answers[0][0]), "/s"))

    def note_reads(self, reads: Mapping[str, Read]) -> None:
        for work, read in reads.items():
            source = self.queries(work)
            queries = [read(source) for _ in range(_WARM_UP + self.plan.repeats)]
            answers = self.subject.ask(queries)
            for query, (_, answer) in zip(queries, answers, strict=True):
                self.plan.truth.check(query, answer)
            self.figures.note_latency(work, [seconds for seconds, _ in answers[_WARM_UP:]])

    def feedback(self) -> None:
        stream = self.new_feedback(-(-self.plan.feedback.size // 20))
        self.note_feedback(FEEDBACK, stream, self.subject.add_feedback(stream))

    def spans(self) -> None:
        stream = self.new_spans(-(-self.plan.spans.size // 10))
        self.note_spans(SPANS, stream, self.subject.add_spans(stream))

    def reads(self) -> None:
        self.note_reads(COMMON_READS)
        stream, wanted = self.plan.feedback, []
        source = self.queries(ONE_TRACE)
        for _ in range(_WARM_UP + self.plan.repeats):
            batch = stream.batch(source.one_of(range(stream.batch_count)))
            trace_id = source.one_of(batch)["traceId"]
            wanted.append((trace_id, {record["feedbackId"] for record in batch if record["traceId"] == trace_id}))
        first = {"page": 0, "perPage": 20}
        answers = self.subject.ask([Query("list", {"filters": {"traceId": t}, "pagination": first}) for t, _ in wanted])
        for (trace_id, ids), (_, answer) in zip(wanted, answers, strict=True):
            expect(f"the feedback of {trace_id}", {record["feedbackId"] for record in answer["feedback"]}, ids)
        self.figures.note_latency(ONE_TRACE, [seconds for seconds, _ in answers[_WARM_UP:]])

    def create(self) -> None:
        singles = self.new_feedback(min(10 * self.plan.repeats, 1000))
        seconds = self.subject.create(singles.batch(0))
        self.until_counted(singles.size, timestamp=singles.window)
        self.figures.note_latency(CREATE, seconds)

    def rehydrate(self) -> None:
        spans, turn = self.plan.spans, next(self._periods)
        size = min(spans.trace_count, self.subject.most_rehydrated or spans.size // 10 + 1)
        sending_s = self.subject.add_rehydrated(spans.votes(size, turn))
        body = {"feedbackType": f"helpful-{turn}", "aggregation": "count", "groupBy": ["entityName"]}
        [(asking_s, answer)] = self.subject.ask([Query("breakdown", body)])
        agents = Counter(agent_of(vote["traceId"]) for batch in spans.votes(size, turn) for vote in batch)
        expect(
            "votes by agent", {group["dimensions"]["entityName"]: group["value"] for group in answer["groups"]}, agents
        )
        self.figures.note(REHYDRATED, Figure(size / (sending_s + asking_s), "/s"))

    def memory(self) -> None:
        self.figures.note(MEMORY, Figure(memory_mb(self.subject.process.pid)[0], "MB"))

    def start(self) -> None:
        stream = self.plan.feedback
        self.subject.stop()
        seconds = timed(self.subject.start)[0] + self.until_counted(stream.size, timestamp=stream.window)
        self.figures.note(START, Figure(seconds, "s"))
