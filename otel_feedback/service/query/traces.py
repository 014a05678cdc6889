"""Reading stored traces, the answers in them, and the conversations that they are turns of."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.context.libraries import MODEL_CALL
from otel_feedback.context.messages import Message
from otel_feedback.context.tree import Node
from otel_feedback.errors import NotFound
from otel_feedback.model.entry import Entry
from otel_feedback.model.links import fill_trace_url
from otel_feedback.model.record import FACT_FIELDS, FIELDS, Feedback
from otel_feedback.model.responses import Response
from otel_feedback.model.times import NS_PER_MS, iso_ms, to_ms
from otel_feedback.service.core import Core
from otel_feedback.service.write.readings import StoredTrace, stored_traces
from otel_feedback.store.base import Reader

CORRECTION = "correction"

_EARLIER_TURNS = 20
_TOOL_CALLS = 100
_EXCERPT_CHARS = 50_000


class EarlierTurn(Response):
    trace_id: str
    started_at: str
    input: str | None
    output: str | None


class Conversation(Response):
    turn: Turn
    earlier: list[EarlierTurn]  # the latest ones, oldest first
    earlier_count: int
    facts: dict[str, Any]
    trace_url: str | None  # in the team's own tracing tool
    tools: list[Message]  # the calls and results of the tools' own spans, where the turn's messages have none


def find_trace(core: Core, reader: Reader, trace_id: str) -> StoredTrace | None:
    """`trace_id` is in its normal spelling."""
    return next((trace for _, trace in stored_traces(reader, core.conventions, [trace_id])), None)


def get_trace(core: Core, tenant: str, trace_id: str) -> StoredTrace:
    with core.store.read(tenant) as reader:
        trace = find_trace(core, reader, trace_id)
    if trace is None:
        raise NotFound("no stored trace has that id")
    return trace


def conversation(core: Core, tenant: str, trace_id: str, span_id: str | None) -> Conversation:
    """The turn of a span, or of the whole trace. The ids are in their normal spelling."""
    trace = get_trace(core, tenant, trace_id)
    context = derived.context if (derived := trace.derive(span_id)) else {}
    thread_id = context.get("thread_id") or context.get("session_id")
    with core.store.read(tenant) as reader:
        starts = reader.traces_with("thread", [thread_id]).get(thread_id, {}) if thread_id else {}
        began = starts.pop(trace_id, min((span.start_unix_nano for span in trace.spans), default=0))
        before = sorted((key for key in starts if starts[key] < began), key=starts.__getitem__)
        earlier = {
            key: EarlierTurn(key, iso_ms(starts[key] // NS_PER_MS), *excerpts(read_turn(other)))
            for key, other in stored_traces(reader, core.conventions, before[-_EARLIER_TURNS:])
        }
    target, turn = trace.target(span_id), read_turn(trace, span_id)
    return Conversation(
        turn,
        [earlier[key] for key in before if key in earlier],
        len(before),
        {FIELDS[name].json_name: context.get(name) for name in FACT_FIELDS},
        fill_trace_url(core.trace_url, trace_id, target.span.span_id if target else None),
        [] if any(message.tool_calls for message in turn.messages) else _tool_messages(trace, span_id),
    )


def _tool_messages(trace: StoredTrace, span_id: str | None) -> list[Message]:
    answers = Answers(trace)
    tools = (span.span_id for span in trace.spans if trace.nodes[span.span_id].role == "tool")
    own = islice((tool for tool in tools if answers.of(tool) == answers.of(span_id)), _TOOL_CALLS)
    return [message for tool in own for message in read_turn(trace, tool).messages]


def excerpts(turn: Turn) -> tuple[str | None, str | None]:
    """The question and the answer, cut short for a reply that holds many turns."""
    question, answer = (
        f"{text[:_EXCERPT_CHARS]}…" if text and len(text) > _EXCERPT_CHARS else text
        for text in (turn.input, turn.output)
    )
    return question, answer


def last_turns(reader: Reader, records: Iterable[Feedback]) -> dict[str, str]:
    """For feedback on a whole thread or session, by its id: the trace of the last turn before it was given.

    Where no stored turn is that early, it is the last of all. No span is read.
    """
    loose = [r for r in records if not (r.trace_id or r.message_id) and (r.thread_id or r.session_id)]
    threads = {key for record in loose for key in (record.thread_id, record.session_id) if key}
    found = reader.traces_with("thread", threads) if threads else {}

    def last(record: Feedback, starts: Mapping[str, int]) -> str:
        given_ms = to_ms(record.timestamp)
        return max(starts, key=lambda key: (starts[key] // NS_PER_MS <= given_ms, starts[key], key))

    return {
        record.feedback_id: last(record, starts)
        for record in loose
        if (starts := found.get(record.thread_id or "") or found.get(record.session_id or ""))
    }


class Answers:
    """Which answer of a trace each span belongs to."""

    def __init__(self, trace: StoredTrace) -> None:
        self._trace = trace
        self._served = {answer.span_id for answer in trace.answers()}
        self._known: dict[str | None, str | None] = {None: None}

    def of(self, span_id: str | None) -> str | None:
        """One span id for all the names of an answer; None for the trace's own answer.

        An agent or a model call that said something is an answer itself. A tool or a step belongs to the one above it.
        """
        if span_id not in self._known:
            self._known[span_id] = self._find(self._trace.target(span_id))
        return self._known[span_id]

    def _find(self, node: Node | None) -> str | None:
        trace = self._trace
        spoke = node and node.role in ("agent", MODEL_CALL) and read_turn(trace, node.span.span_id).output
        while node and (names := trace.names(node.span.span_id)) and not names.is_whole_trace:
            if spoke or names.span_ids & self._served:
                return min(names.span_ids & self._served or names.span_ids)
            node = node.parent
        return None


def corrections(entries: Iterable[Entry]) -> list[Feedback]:
    """The corrections among these, the last written last. A replacement keeps its timestamp, so versions decide."""
    found = [e for e in entries if e.sent and e.sent.feedback_type == CORRECTION and isinstance(e.sent.value, str)]
    return [entry.record() for entry in sorted(found, key=lambda entry: (entry.version, entry.id))]
