"""What users do with real traces. Each round has a new store."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from benchmarks.figures import AS_LONG, OF_PLAIN, Figure, Figures
from benchmarks.ours import Ours, Setup
from benchmarks.real.traffic import ADDRESS_PATTERN, Answer, Batch, Traffic
from benchmarks.subject import expect, timed
from benchmarks.workload import BATCH, Record, Workload

STEPS = ("spans", "votes", "reads", "exports", "erase", "redaction")
GROWN = "grown"  # a step that runs only when named, since it stores ten times as much

STORED, ACKNOWLEDGED = "Real spans stored and summarized", "Real spans acknowledged"
REDACTED, REDACTED_ACKNOWLEDGED = f"{STORED}, with redaction", f"{ACKNOWLEDGED}, with redaction"
VOTES, ONE_VOTE = "Votes rehydrated from real traces", "One vote on a real trace"
ERASING, ERASING_GROWN = "Erasing one person", "Erasing one person at ten times the size"
ERASING_GROWTH = f"{ERASING_GROWN}, relative"
PEAK_MEMORY = "Memory at its peak, with real traces"

_EXPORTED = 1000  # answers
_ERASED = 5  # people


class RealPlan:
    """The same for every subject and round."""

    def __init__(self, seed: int, size: int, repeats: int) -> None:
        self.traffic, self.size, self.repeats = Traffic(Workload(seed), size), size, repeats

    @cached_property
    def answers(self) -> list[Answer]:
        return [*map(self.traffic.answer, range(self.size))]

    @cached_property
    def votes(self) -> list[Record]:
        """On half of the answers, in no order. The last few are sent one at a time."""
        return self.traffic.votes(self.traffic.workload.random("rated").permutation(self.size)[::2].tolist())

    def some(self) -> list[Answer]:
        return self.answers[:: -(self.size // self.repeats + 1)]


def measure(setup: Setup, plan: RealPlan, steps: Collection[str], figures: Figures) -> None:
    """One round. Every step needs the spans, and the reads and exports need the votes."""
    wanted = {*steps, "spans", *(["votes"] if {"reads", "exports"} & {*steps} else [])}
    with setup.running() as ours:
        work = _Work(ours, plan, figures)
        for step in ("spans", "votes", "reads", "exports", "erase", GROWN):
            if step in wanted:
                getattr(work, step)()
        peak_mb = ours.peak_mb()
    if "redaction" in wanted:
        with setup.running(redaction={"patterns": [ADDRESS_PATTERN]}) as ours:
            _Work(ours, plan, figures).redaction()
            peak_mb = max(peak_mb, ours.peak_mb())
    figures.note(PEAK_MEMORY, Figure(peak_mb, "MB"))


class _Work:
    """The release has no facts, and misses some frameworks' texts and users, so those are not checked on it."""

    def __init__(self, ours: Ours, plan: RealPlan, figures: Figures) -> None:
        self._ours, self._plan, self._figures = ours, plan, figures
        self._erased: set[str] = set()

    def spans(self) -> None:
        for work, rate in zip((ACKNOWLEDGED, STORED), self._store(self._plan.traffic, True), strict=True):
            self._figures.note(work, Figure(rate, "/s"))
        self._ours.stop()  # which empties the store's log
        self._ours.start()
        size_gb = self._ours.metrics()["store_bytes"] / self._plan.size / 1000
        self._figures.note("Disk for a million real answers", Figure(size_gb, "GB"))

    def redaction(self) -> None:
        traffic = self._plan.traffic
        if self._ours.is_release:  # it is slow enough to time on a tenth
            traffic = traffic.resized(-(-traffic.size // 10))
        rates = zip(self._store(traffic, False), (ACKNOWLEDGED, STORED), (REDACTED_ACKNOWLEDGED, REDACTED), strict=True)
        for rate, plain, work in rates:
            self._figures.note(work, Figure(rate / self._figures.latest(plain), OF_PLAIN))

    def votes(self) -> None:
        ours, votes = self._ours, self._plan.votes
        singles = min(self._plan.repeats, len(votes) // 2)
        batched = votes[:-singles]
        seconds = ours.add_rehydrated(batched[at : at + BATCH] for at in range(0, len(batched), BATCH))
        asking_s, page = ours.call("/feedback?linkStatus=linked&perPage=1")
        expect("linked votes", page["pagination"]["total"], len(batched))
        self._figures.note(VOTES, Figure(len(batched) / (seconds + asking_s), "/s"))
        ours.settle()
        self._figures.note_latency(ONE_VOTE, ours.create(votes[-singles:]))
        ours.settle()
        if not ours.is_release:
            answers = {answer.trace_id: answer for answer in self._plan.answers}
            for record in self._ours.export("jsonl")[1]:
                check_vote(record, answers[record["traceId"]])

    def reads(self) -> None:
        plan = self._plan
        for work, path in ("Reading a real trace", "/traces"), ("Reading its conversation", "/review/conversation"):
            replies = [(answer, *self._ours.call(f"{path}/{answer.trace_id}")) for answer in plan.some()]
            for answer, _, reply in replies:
                if "spans" in reply:
                    expect(f"the spans of {answer.trace_id}", len(reply["spans"]), answer.span_count)
                else:
                    self._check_texts(reply["turn"], answer)
            self._figures.note_latency(work, [seconds for _, seconds, _ in replies])
        self._read("The inbox, with real traces", "/review/inbox", None, lambda reply: bool(reply["items"]), True)
        if self._ours.is_release:
            return
        rated = {vote["traceId"] for vote in plan.votes}
        served = Counter(answer.model for answer in plan.answers)
        voted = Counter(answer.model for answer in plan.answers if answer.trace_id in rated)
        self._read(
            "Counts of answers",
            "/answers/breakdown",
            {"groupBy": ["model"]},
            lambda reply: {own["dimensions"]["model"]: (own["answers"], own["rated"]) for own in reply["groups"]},
            {model: (count, voted[model]) for model, count in served.items()},
        )
        self._read(
            "A sample of unrated answers",
            "/answers/sample",
            {"limit": 10},
            lambda reply: len({own["traceId"] for own in reply["answers"]} - rated),
            min(10, plan.size - len(rated)),
        )

    def exports(self) -> None:
        votes = sorted(self._plan.votes, key=lambda vote: vote["timestamp"])[:_EXPORTED]
        answers = {answer.trace_id: answer for answer in self._plan.answers}
        during = {"timestamp": json.dumps({"end": votes[-1]["timestamp"]})}
        seconds, rows = self._ours.export("dataset", **during)
        expect("the dataset's traces", sorted(row["traceId"] for row in rows), sorted(v["traceId"] for v in votes))
        for row in rows:
            self._check_texts(row, answers[row["traceId"]])
        self._figures.note("Answers exported as a dataset", Figure(len(votes) / seconds, "/s"))
        if not self._ours.is_release:
            seconds, [*rows, counts] = self._ours.export("kto", counts="true", **during)
            expect("answers for training, or left out", len(rows) + sum(counts["leftOut"].values()), len(votes))
            self._figures.note("Answers exported for training", Figure(len(votes) / seconds, "/s"))
        seconds, checked, page = 0.0, 0, {"cursor": "0", "remaining": 1}
        while page["remaining"] and checked < _EXPORTED:
            own_s, page = self._ours.call("/rehydrate", {"after": page["cursor"]})
            expect("records changed by rehydrating them again", page["changed"], 0)
            seconds, checked = seconds + own_s, checked + page["checked"]
        self._figures.note("Votes rehydrated again", Figure(checked / seconds, "/s"))

    def erase(self) -> None:
        self._figures.note_latency(ERASING, self._erase(self._plan.traffic))

    def grown(self) -> None:
        if self._ours.is_release:  # it reads every trace, so nothing would be learnt
            return
        if not self._erased:
            self.erase()
        first = self._plan.traffic
        whole = first.resized(10 * first.size)
        with self._ours.exporting() as export:
            # The batch that the first part ended in comes again, without its erased traces, and is now whole.
            for signal, request in requests(map(whole.batch, range(first.batch_count - 1, whole.batch_count))):
                export(signal, request)
        self._ours.settle()
        self._figures.note_latency(ERASING_GROWN, self._erase(whole))
        growth = self._figures.latest(ERASING_GROWN) / self._figures.latest(ERASING)
        self._figures.note(ERASING_GROWTH, Figure(growth, AS_LONG))

    def _store(self, traffic: Traffic, keeps_addresses: bool) -> tuple[float, float]:
        """Spans a second until all are acknowledged, and until they are summarized too."""
        ours = self._ours
        spool = ours.spools.get(("real", traffic.size), (f"{s} ".encode() + r for s, r in requests(traffic)))
        with ours.exporting() as export:

            def send(item: bytes) -> None:
                signal, _, request = item.partition(b" ")
                export(signal.decode(), request)

            sending_s = timed(spool.send, [send] * ours.connections)[0]
        settling_s = timed(ours.settle)[0]
        addressed = [answer for answer in self._plan.answers[: traffic.size] if answer.address]
        for answer in addressed[:: len(addressed) // 20 + 1]:
            spans = ours.call(f"/traces/{answer.trace_id}")[1]["spans"]
            expect(f"the spans of {answer.trace_id}", len(spans), answer.span_count)
            if not (ours.is_release and keeps_addresses):  # it drops the content in log records
                expect(f"an address in {answer.trace_id}", answer.address in json.dumps(spans), keeps_addresses)
        span_count = traffic.span_count()
        return span_count / sending_s, span_count / (sending_s + settling_s)

    def _erase(self, traffic: Traffic) -> list[float]:
        """People from the middle of the traffic, who have up to ten traces each."""
        seconds: list[float] = []
        for number in range(traffic.size // 2, traffic.size):
            if (user := traffic.answer(number).user) not in self._erased:
                own_s, receipt = self._ours.call("/erase", {"userId": user})
                if not self._ours.is_release:
                    expect(f"erased traces of {user}", receipt["tracesDeleted"], len(traffic.numbers_by(user)))
                self._erased.add(user)
                seconds.append(own_s)
            if len(seconds) == min(_ERASED, self._plan.repeats):
                break
        return seconds

    def _read(self, work: str, path: str, body: Any, read: Callable[[Any], Any], wanted: Any) -> None:
        replies = [self._ours.call(path, body) for _ in range(min(self._plan.repeats, 9))]
        for _, reply in replies:
            expect(work, read(reply), wanted)
        self._figures.note_latency(work, [seconds for seconds, _ in replies])

    def _check_texts(self, turn: dict[str, Any], answer: Answer) -> None:
        """Some frameworks add to them, such as a model's thought."""
        if not self._ours.is_release:
            found = answer.question in (turn["input"] or ""), answer.text in (turn["output"] or "")
            expect(f"the question and answer of {answer.trace_id} ({answer.framework})", found, (True, True))


def requests(batches: Iterable[Batch]) -> Iterator[tuple[str, bytes]]:
    """Each with its signal."""
    for batch in batches:
        yield "traces", batch.traces
        if batch.logs:
            yield "logs", batch.logs


def check_vote(record: dict[str, Any], answer: Answer) -> None:
    wanted = {"linkStatus": "linked", "model": answer.model, "userId": answer.user, **answer.facts}
    wanted |= {"entityName": answer.agent} if answer.agent else {}
    expect(f"the vote on {answer.trace_id} ({answer.framework})", {name: record.get(name) for name in wanted}, wanted)
