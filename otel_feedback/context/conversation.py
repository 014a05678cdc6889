"""The question and the answer that feedback is about, for people to read and for datasets."""

from collections.abc import Iterator
from typing import cast

import msgspec

from otel_feedback.context.content import EVENT_CONTENT, INPUT, OUTPUT, SYSTEM, Side, recorded, structured
from otel_feedback.context.libraries import MASTRA_TYPE, MODEL_CALL
from otel_feedback.context.messages import Message, ToolCall, ToolResult, read_messages, readable
from otel_feedback.context.placeholders import Use, fill_placeholders
from otel_feedback.context.rehydrate import Trace
from otel_feedback.context.tree import Node
from otel_feedback.model.spans import DetailedSpan


class Turn(msgspec.Struct, rename="camel"):
    input: str | None = None  # the last user message
    output: str | None = None  # the final assistant text
    messages: list[Message] = []  # what the answering model saw and said


def read_turn(trace: Trace[DetailedSpan], span_id: str | None = None) -> Turn:
    """The turn of a span, or of the trace's default target. Empty if the span or its content is missing."""
    target = trace.target(span_id)
    if target is None:
        return Turn()
    if target.role == "tool":
        return _tool_turn(*_use(trace, target))
    # An outer span has the question as it was asked; the model's prompt may have been built around it.
    call = target if target.role == MODEL_CALL else trace.nodes.get(target.answer_id, target)
    inner = list(_ancestry(call))[::-1][target.depth :]
    outer = list(_ancestry(target))[1:]
    asked, answered = _nearest(inner, INPUT), _nearest(inner, OUTPUT)
    asked = asked or _unshaped(target, INPUT) or _nearest(outer, INPUT)
    answered = answered or _unshaped(target, OUTPUT) or _nearest(outer, OUTPUT)

    history = _messages(call, INPUT) if call.role == MODEL_CALL else []
    if MASTRA_TYPE in call.span.attributes:
        start = _after_last_question(history)  # earlier turns' tools ran in other traces
        history[start:] = fill_placeholders(history[start:], _uses_before(trace, call))
    history = history or asked[: _after_last_question(asked)]
    if not any(message.role == "system" for message in history):
        history = _messages(call, SYSTEM) + history
    return Turn(
        _last_text(asked, "user"), _last_text(answered, "assistant"), history + (_messages(call, OUTPUT) or answered)
    )


def _tool_turn(call: ToolCall, result: ToolResult) -> Turn:
    messages = [Message("assistant", tool_calls=[call])]
    if result.result is not None:
        messages.append(Message("tool", tool_results=[result]))
    return Turn(call.arguments, result.result, messages)


def _use(trace: Trace[DetailedSpan], tool: Node) -> Use:
    name = trace.context_of(tool.span.span_id).get("entity_name")
    return ToolCall(None, name, _as_recorded(tool, INPUT)), ToolResult(None, name, _as_recorded(tool, OUTPUT))


def _uses_before(trace: Trace[DetailedSpan], call: Node) -> list[Use]:
    """In Mastra's traces a generation has steps, and each step has its model call and then its tools."""
    generation = call.parent and call.parent.parent
    tools = [
        node
        for node in trace.nodes.values()
        if node.role == "tool" and node.parent and node.parent is not call.parent and node.parent.parent is generation
        if node.span.start_unix_nano <= call.span.start_unix_nano
    ]
    return [_use(trace, tool) for tool in sorted(tools, key=lambda tool: (tool.span.start_unix_nano, tool.finish))]


def _ancestry(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _nearest(nodes: list[Node], side: Side) -> list[Message]:
    for node in nodes:
        messages = _messages(node, side)
        if any(message.role == side.role for message in messages):
            return messages
    return []


def _messages(node: Node, side: Side) -> list[Message]:
    for value in recorded(node.span.attributes, side):
        messages = read_messages(value, side.role)
        if side is OUTPUT:  # a graph's output is its whole state, earlier turns included
            messages = messages[_after_last_question(messages) :]
        if messages:
            return messages
    return [
        message
        for event in cast(DetailedSpan, node.span).details().events
        if (role := side.events.get(event.name))
        for key in EVENT_CONTENT
        for message in read_messages(event.attributes.get(key), role)
    ]


def _unshaped(node: Node, side: Side) -> list[Message]:
    """Content of no known shape, such as a workflow's JSON, is better shown whole than not at all."""
    text = _as_recorded(node, side)
    return [Message(side.role, text)] if text else []


def _as_recorded(node: Node, side: Side) -> str | None:
    return readable(structured(next(recorded(node.span.attributes, side), None)))


def _after_last_question(messages: list[Message]) -> int:
    return max((at + 1 for at, message in enumerate(messages) if message.role == "user"), default=0)


def _last_text(messages: list[Message], role: str) -> str | None:
    return next((message.text for message in reversed(messages) if message.role == role and message.text), None)
