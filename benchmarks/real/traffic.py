"""Seeded chat traffic from real frameworks' traces. Any batch can be made alone."""

import base64
import struct
import uuid
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache, cached_property
from random import Random
from typing import Any, NamedTuple

from benchmarks.real.recordings import FRAMEWORKS, recording
from benchmarks.real.templates import Shape, Template
from benchmarks.workload import AGENTS, Record, Workload

TRACES_A_BATCH = 25  # about the 512 spans that an SDK exports at once
TURNS = 5
PLANNED_PER_SECOND = 1_000_000 / 86_400
ADDRESS_PATTERN = r"[\w.+-]+@[\w-]+\.[\w.]+"
_OPEN_THREADS = 256
_VARIANTS = 2  # of each framework
_LEAST_BYTES, _MOST_BYTES = 30_000, 200_000
_FIRST_MS = 1_735_689_600_000  # 2025-01-01


class Batch(NamedTuple):
    traces: bytes  # an ExportTraceServiceRequest
    logs: bytes  # an ExportLogsServiceRequest with the content that some frameworks send apart; may be empty
    span_count: int  # of the traces that this batch completes


class Answer(NamedTuple):
    """The truth about one trace."""

    trace_id: str
    start_ms: int
    framework: str
    agent: str | None
    model: str
    user: str
    facts: dict[str, Any]  # by the API's names; only those that are known
    question: str
    text: str
    address: str | None  # in the question
    span_count: int


class Traffic:
    """`size` answers, `per_second` apart. Threads have five turns, and a person has two threads."""

    def __init__(
        self, workload: Workload, size: int, start_ms: int = _FIRST_MS, per_second: float = PLANNED_PER_SECOND
    ) -> None:
        self.workload, self.size, self.start_ms, self.per_second = workload, size, start_ms, per_second
        self._shape, self._template = cache(self._make_shape), cache(self._make_template)

    @property
    def batch_count(self) -> int:
        return -(-self.size // TRACES_A_BATCH)

    def resized(self, size: int) -> "Traffic":
        """The same traffic, ending sooner or later. It shares the templates, which take seconds to make."""
        other = copy(self)
        other.size = size
        return other

    def __iter__(self) -> Iterator[Batch]:
        return map(self.batch, range(self.batch_count))

    def numbers(self, batch: int) -> range:
        """The traces that are whole once this batch and the one before have arrived."""
        return range(batch * TRACES_A_BATCH, min((batch + 1) * TRACES_A_BATCH, self.size))

    def batch(self, batch: int) -> Batch:
        """Two traces in five straddle exports, so the first half of their spans comes in the batch before."""
        traces, logs, span_count = [], [], 0
        for number in self.numbers(batch):
            template = self._template_of(number)
            values = self._values(number, template)
            traces += [template.early.filled(values) if batch == 0 else b"", template.late.filled(values)]
            logs.append(template.logs.filled(values))
            span_count += template.span_count
        for number in self.numbers(batch + 1):
            if (template := self._template_of(number)).early.gaps:
                traces.append(template.early.filled(self._values(number, template)))
        return Batch(b"".join(traces), b"".join(logs), span_count)

    def answer(self, number: int) -> Answer:
        thread, turn = place(number)
        shape = self._shape(self._kind(thread))
        recorded, texts = recording(shape.framework), self._said(thread, turn)
        return Answer(
            self.trace_id(number),
            self._start_ms(number),
            shape.framework,
            recorded.agent and shape.agent,
            recorded.model,
            _user(thread),
            recorded.facts,
            *(text.decode() for text in texts),
            _address(thread, turn),
            self._template_of(number).span_count,
        )

    def span_count(self) -> int:
        return sum(self._template_of(number).span_count for number in range(self.size))

    def trace_id(self, number: int) -> str:
        return self.workload.hex_id("real", number)

    def votes(self, numbers: Iterable[int]) -> list[Record]:
        """One on each of these answers, naming only its trace. A failed tool makes a thumbs down likelier."""
        votes = []
        for number in numbers:
            thread, rng = place(number)[0], self._random("vote", number)
            has_failed = recording(self._shape(self._kind(thread)).framework).facts.get("failedTools")
            votes.append(
                {
                    "feedbackId": str(uuid.UUID(bytes=rng.randbytes(16))),
                    "timestamp": self._start_ms(number) + 5000,
                    "traceId": self.trace_id(number),
                    "feedbackType": "thumbs",
                    "value": -1 if rng.random() < (0.6 if has_failed else 0.2) else 1,
                    "feedbackSource": "user",
                    "feedbackUserId": _user(thread),
                }
            )
        return votes

    def numbers_by(self, user: str) -> list[int]:
        """The traces of one person."""
        first = int(user.removeprefix("user-"))
        rounds, lane = divmod(first, _OPEN_THREADS)
        steps = range(2 * rounds * TURNS, 2 * (rounds + 1) * TURNS)
        numbers = ((step - lane % TURNS) * _OPEN_THREADS + lane for step in steps)
        return [number for number in numbers if 0 <= number < self.size]

    def _start_ms(self, number: int) -> int:
        return self.start_ms + int(1000 * number / self.per_second)

    def _random(self, *purpose: object) -> Random:
        return Random(int(self.workload.hex_id(repr(purpose), 0), 16))

    @cached_property
    def _prose(self) -> bytes:
        return self.workload.prose.encode()

    def _text(self, size: int, name: str, number: int) -> bytes:
        at = int(self.workload.hex_id(name, number), 16) % (len(self._prose) - size)
        return b"A" + self._prose[at : at + size - 2] + b"."

    def _kind(self, thread: int) -> int:
        return int(self.workload.hex_id("kind", thread), 16) % (_VARIANTS * len(FRAMEWORKS))

    def _make_shape(self, kind: int) -> Shape:
        """Texts of ordinary lengths, made longer where a first turn would be under the least size."""
        rng, framework = self._random("shape", kind), FRAMEWORKS[kind % len(FRAMEWORKS)]
        spans, question = int(rng.triangular(10, 51, 10)), rng.randint(80, 400)
        sizes = rng.randint(500, 1500), rng.randint(500, 2000), rng.randint(1000, 4000)

        def shape(scale: float) -> Shape:
            answer, document, prompt = (int(scale * size) for size in sizes)
            system_prompt = self._text(prompt, "system", kind).decode()
            return Shape(framework, AGENTS[kind % len(AGENTS)], spans, question, answer, document, system_prompt)

        single, double = (Template(shape(scale), 0, 0, False).size for scale in (1, 2))
        return shape(max(1, 1 + (_LEAST_BYTES + 100 - single) / (double - single)))

    def _template_of(self, number: int) -> Template:
        thread, turn = place(number)
        return self._template(self._kind(thread), turn, turn == 0 and thread % 2 == 0)

    def _make_template(self, kind: int, turn: int, has_image: bool) -> Template:
        """The history, or the image, is cut where the trace would pass the greatest size."""
        earlier_turns, image_size = turn, 48_000 * has_image
        while True:
            template = Template(self._shape(kind), earlier_turns, image_size, turn % 2 == 1)
            if template.size <= _MOST_BYTES or not (earlier_turns or image_size):
                return template
            earlier_turns, image_size = max(earlier_turns - 1, 0), image_size // 8000 * 4000

    def _said(self, thread: int, turn: int) -> tuple[bytes, bytes]:
        shape = self._shape(self._kind(thread))
        question = self._text(shape.question, f"question{turn}", thread)
        if address := _address(thread, turn):
            question = question[:20] + f" {address} ".encode() + question[22 + len(address) :]
        return question, self._text(shape.answer, f"answer{turn}", thread)

    def _values(self, number: int, template: Template) -> dict[bytes, bytes]:
        (thread, turn), rng = place(number), self._random("trace", number)
        start_ns, pace = self._start_ms(number) * 1_000_000, rng.uniform(0.5, 3)
        values = {own: struct.pack("<Q", start_ns + int(pace * ns)) for own, ns in template.offsets_ns.items()}
        ids = {own: rng.randbytes(8) for own in template.span_ids}
        ids[template.trace_id] = bytes.fromhex(self.trace_id(number))
        values |= ids | {old.hex().encode(): new.hex().encode() for old, new in ids.items()}
        for name in (b"message", *(b"id%d" % own for own in range(template.made_up))):
            values[name] = rng.randbytes(16).hex().encode()
        for back in range(turn + 1):
            values[b"question%d" % back], values[b"answer%d" % back] = self._said(thread, turn - back)
        for name in ("document0", "document1"):
            values[name.encode()] = self._text(self._shape(self._kind(thread)).document, name, number)
        values[b"image"] = base64.b64encode(rng.randbytes(template.image_size * 3 // 4))
        return values | {b"user": _user(thread).encode(), b"thread": self.workload.hex_id("thread", thread).encode()}


def place(number: int) -> tuple[int, int]:
    """A trace's thread and turn. The open threads take turns, each at another point in its conversation."""
    step, lane = divmod(number, _OPEN_THREADS)
    rounds, turn = divmod(step + lane % TURNS, TURNS)
    return rounds * _OPEN_THREADS + lane, turn


def _user(thread: int) -> str:
    rounds, lane = divmod(thread, _OPEN_THREADS)
    return f"user-{rounds // 2 * _OPEN_THREADS + lane:06}"


def _address(thread: int, turn: int) -> str | None:
    """Only in a last turn, or the history would carry it into more than one trace of ten."""
    return f"person{thread}@example.com" if turn == TURNS - 1 and thread % 2 else None
