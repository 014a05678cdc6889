"""Feedback gathered by the answer that it rates, for evals and fine-tuning."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.context.rehydrate import Trace
from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.model.record import Feedback, to_json_object
from otel_feedback.otlp.stored_span import load_spans
from otel_feedback.service.core import Core
from otel_feedback.service.query.traces import CORRECTION, Answers, corrections, last_turns
from otel_feedback.service.write.linking import needed_thread
from otel_feedback.service.write.readings import StoredTrace

_BYTES_HELD = 8 * MIB

_Place = tuple[str, str]
"""Where feedback is looked up: a trace, else a message, else the record alone."""


@dataclass(slots=True)
class RatedAnswer:
    """An answer with all the feedback on it."""

    key: str
    trace: StoredTrace | None
    span_id: str | None  # None for the trace's own answer
    entries: list[Entry] = field(default_factory=list)
    on_steps: dict[str, str] = field(default_factory=dict)  # by id, the span of each that rates a tool or step of it

    def turn(self, step: str | None = None) -> Turn:
        return read_turn(self.trace, step or self.span_id) if self.trace else Turn()

    def correction(self) -> str | None:
        written = corrections(self.entries)
        return str(written[-1].value) if written else None


def rated_answers(core: Core, tenant: str, entries: Sequence[Entry]) -> Iterator[RatedAnswer]:
    """Every rated answer in the entries' traces. No transaction is open between them."""
    places: dict[_Place, dict[str, Entry]] = {}
    with core.store.read(tenant) as reader:
        on_threads = last_turns(reader, (entry.filled() for entry in entries))
        for entry in entries:
            place = ("trace", on_threads[entry.id]) if entry.id in on_threads else _place(entry)
            places.setdefault(place, {})[entry.id] = entry
        trace_ids, message_ids = ([key for kind, key in places if kind == wanted] for wanted in ("trace", "message"))
        for entry in reader.feedback_on(trace_ids=trace_ids, message_ids=message_ids):
            if (found := places.get(_place(entry))) is not None:
                found[entry.id] = entry
    for trace_id, trace in _few_at_a_time(core, tenant, trace_ids):
        yield from _in_trace(trace_id, trace, places.pop(("trace", trace_id)).values())
    for place, found in places.items():
        yield from _without_trace(place, found.values())


def examples(answer: RatedAnswer, records: Sequence[Feedback]) -> Iterator[dict[str, Any]]:
    """Each of these records with the turn that it rates. A tool's result is never paired with a correction."""
    by_step: dict[str | None, list[Feedback]] = {}
    for record in records:
        by_step.setdefault(answer.on_steps.get(record.feedback_id), []).append(record)
    for step, own in by_step.items():
        turn, correction = answer.turn(step), None if step else answer.correction()
        added: dict[str, Any] = {"input": turn.input, "output": turn.output, "correction": correction}
        added |= {"messages": turn.messages, "cut": turn.cut}
        yield from (added | to_json_object(record) for record in own)


def awaited_traces(core: Core, tenant: str, trace_ids: Sequence[str]) -> list[str]:
    """Those that have feedback but no spans, so that an import may supply their text."""
    with core.store.read(tenant) as reader:
        absent = set(trace_ids) - reader.trace_sizes(trace_ids).keys()
        return sorted({entry.trace_id for entry in reader.feedback_on(trace_ids=absent) if entry.trace_id})


def _place(entry: Entry) -> _Place:
    if entry.trace_id:
        return "trace", entry.trace_id
    # An ambiguous message id stands for several answers.
    return ("message", entry.message_id) if entry.message_id and not entry.derived else ("record", entry.id)


def _few_at_a_time(core: Core, tenant: str, trace_ids: Sequence[str]) -> Iterator[tuple[str, StoredTrace]]:
    """Unlike `stored_traces`, it keeps no reader open while the caller waits for a slow download."""
    unread = dict.fromkeys(trace_ids)
    while unread:
        held, size = deque[tuple[str, bytes]](), 0
        with core.store.read(tenant) as reader:
            for trace_id, data in reader.traces(list(unread)):
                held.append((trace_id, data))
                del unread[trace_id]
                if (size := size + len(data)) >= _BYTES_HELD:
                    break
            else:
                unread.clear()  # the rest are not stored
        while held:
            trace_id, data = held.popleft()
            yield trace_id, Trace(load_spans(data), core.conventions)


def _in_trace(trace_id: str, trace: StoredTrace, entries: Iterable[Entry]) -> Iterable[RatedAnswer]:
    answers, found = Answers(trace), dict[str | None, RatedAnswer]()
    for entry in entries:
        record, message_id = entry.filled(), entry.sent and entry.sent.message_id
        carrier = trace.target(message_id=message_id) if message_id else None
        span_id = record.span_id or (carrier.span.span_id if carrier else None)
        if (own := answers.of(span_id)) not in found:
            found[own] = RatedAnswer(repr(("trace", trace_id, own)), trace, own)
        found[own].entries.append(entry)
        if span_id and record.feedback_type != CORRECTION:
            target = trace.target(own)
            if trace.names(span_id) != (target and trace.names(target.span.span_id)):
                found[own].on_steps[entry.id] = span_id
    return found.values()


def _without_trace(place: _Place, entries: Iterable[Entry]) -> Iterable[RatedAnswer]:
    found: dict[str, RatedAnswer] = {}
    for entry in entries:
        key = repr((*place, entry.message_id or entry.filled().span_id, needed_thread(entry)))
        found.setdefault(key, RatedAnswer(key, None, None)).entries.append(entry)
    return found.values()
