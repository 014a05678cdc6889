"""Reading stored traces, and the conversations that they are turns of."""

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.errors import NotFound
from otel_feedback.model.responses import Response
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.service.core import Core
from otel_feedback.service.write.linking import StoredTrace, stored_traces


def get_trace(core: Core, tenant: str, trace_id: str) -> StoredTrace:
    """`trace_id` is in its normal spelling."""
    with core.store.read(tenant) as reader:
        for _, trace in stored_traces(reader, core.conventions, [trace_id]):
            return trace
    raise NotFound("no stored trace has that id")


_EARLIER_TURNS = 20


class EarlierTurn(Response):
    trace_id: str
    started_at: str
    input: str | None
    output: str | None


class Conversation(Response):
    turn: Turn
    earlier: list[EarlierTurn]  # the latest ones, oldest first
    earlier_count: int


def conversation(core: Core, tenant: str, trace_id: str, span_id: str | None) -> Conversation:
    """The turn of a span, or of the whole trace. The ids are in their normal spelling."""
    trace = get_trace(core, tenant, trace_id)
    target = trace.target(span_id)
    thread_id = target and trace.context_of(target.span.span_id).get("thread_id")
    with core.store.read(tenant) as reader:
        starts = reader.traces_with("thread", [thread_id]).get(thread_id, {}) if thread_id else {}
        began = starts.pop(trace_id, trace.spans[0].start_unix_nano)
        before = sorted((key for key in starts if starts[key] < began), key=starts.__getitem__)
        turns = {key: read_turn(t) for key, t in stored_traces(reader, core.conventions, before[-_EARLIER_TURNS:])}
    earlier = [
        EarlierTurn(key, iso_ms(starts[key] // NS_PER_MS), turns[key].input, turns[key].output)
        for key in before
        if key in turns
    ]
    return Conversation(read_turn(trace, span_id), earlier, len(before))
