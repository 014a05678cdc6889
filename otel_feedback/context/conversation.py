"""The question and the answer that feedback is about, for people to read and for datasets."""

import re
from itertools import pairwise, starmap
from typing import Any, Literal, cast

import msgspec

from otel_feedback.context import content
from otel_feedback.context.capture import content_hint
from otel_feedback.context.content import INPUT, OUTPUT, SYSTEM, Side
from otel_feedback.context.libraries import MASTRA_TYPE, MODEL_CALL, RETRIEVER
from otel_feedback.context.messages import (
    Message,
    ToolCall,
    ToolResult,
    after_last_question,
    last_text,
    read_messages,
    readable,
    tool_text,
)
from otel_feedback.context.placeholders import Use, fill_placeholders
from otel_feedback.context.recorded import Said, as_recorded, said
from otel_feedback.context.rehydrate import Trace
from otel_feedback.context.tree import Node, ancestry, records_of
from otel_feedback.model.spans import DetailedSpan

Part = Literal["input", "output", "messages"]
_MAX_LOOP = 50
_REACT_ANSWER = re.compile(r"Thought:.*?\n(?:Final )?Answer: *(.+)", re.DOTALL)
_REACT_ACTION, _REACT_RESULT = "\nAction Input:", "Observation:"
_ADK_OTHER_AGENT = re.compile(r"For context:( below is a transcript of what another agent.*\n|\s*(?=\[[^\]\n]+\] ))")
_ADK_INSTRUCTION = "The text between <<<BEGIN_SYSTEM_INSTRUCTION>>>"


class Turn(msgspec.Struct, rename="camel"):
    input: str | None = None  # the last user message
    output: str | None = None  # the final assistant text
    messages: list[Message] = []  # what the answering model saw and said
    cut: list[Part] = []  # the parts that the sender's limits cut short, or lost
    content_hint: str | None = None  # how to turn capture on, where the library recorded no conversation


def read_turn(trace: Trace[DetailedSpan], span_id: str | None = None) -> Turn:
    """The turn of a span, or of the trace's default target. Empty if the span or its content is missing."""
    target = trace.target(span_id)
    if target is None:
        return Turn()
    if target.role == "tool":
        return _tool_turn(*_use(trace, target))
    if target.role == RETRIEVER:
        query = last_text(said(target.span, INPUT).messages, "user") or readable(as_recorded(target.span, INPUT))
        return Turn(query, readable(as_recorded(target.span, OUTPUT)))
    # An outer span has the question as it was asked; the model's prompt may have been built around it.
    path = list(ancestry(trace.nodes.get(target.answer_id, target)))
    inner, outer = path[::-1][target.depth :], list(ancestry(target.parent))
    asked, answered = (
        _nearest(inner, side) or _unshaped(target, side) or _nearest(outer, side) or Said([])
        for side in (INPUT, OUTPUT)
    )

    records = records_of(path[0])
    prompt = _nearest(records, INPUT, any_role=True)
    if prompt and not (asked.messages or asked.is_cut) and any(m.tool_results for m in prompt.messages):
        # The provider keeps the conversation, so only the first call of the loop has the question.
        earlier = [call for call in trace.calls if call.finish[0] <= path[0].span.start_unix_nano]
        asked = _nearest([record for call in earlier[:-_MAX_LOOP:-1] for record in records_of(call)], INPUT) or asked
    seen = prompt or asked._replace(messages=asked.messages[: after_last_question(asked.messages)])
    reply = _nearest(records or path[:1], OUTPUT, any_role=True) or answered
    history = list(seen.messages)
    if MASTRA_TYPE in path[0].span.attributes:
        start = after_last_question(history)  # earlier turns' tools ran in other traces
        history[start:] = fill_placeholders(history[start:], _uses_before(trace, path[0]))
    if not any(message.role == "system" for message in history):
        history = said(path[0].span, SYSTEM).messages + history

    turn = Turn(_question(asked), _final_text(answered, reply), history + reply.messages)
    lost: dict[Part, bool] = {
        "input": asked.lost_end and (turn.input is None or asked.messages[-1].role == "user"),
        "output": answered.lost_end,
        "messages": seen.is_cut or reply.is_cut,
    }
    turn.cut = [part for part, is_lost in lost.items() if is_lost]
    recorded_text = turn.output or turn.cut or (prompt and any(message.text for message in prompt.messages))
    should_have_text = (records and not path[0].span.failed) or (
        path[0].role in ("agent", MODEL_CALL) and not turn.input
    )
    if should_have_text and not recorded_text:
        turn.content_hint = content_hint(cast(DetailedSpan, node.span) for node in path)
    return turn


def _nearest(nodes: list[Node], side: Side, any_role: bool = False) -> Said | None:
    """What the first of these spans says, one that is whole before one that is cut."""
    cut = None
    for node in nodes:
        found = said(node.span, side)
        if side is INPUT:
            found = found._replace(messages=[*starmap(_with_true_role, pairwise([Message(""), *found.messages]))])
        if found.lost_end:
            cut = cut if cut and cut.messages else found
        elif any(any_role or message.role == side.role for message in found.messages):
            return found
    return cut


def _question(asked: Said) -> str | None:
    """Where the end of a conversation is lost, the last question that is left may be an old one."""
    if asked.lost_end:
        start = after_last_question(asked.messages)
        before, after = asked.messages[:start], asked.messages[start:]
        was_answered = any(message.role == "assistant" and not message.tool_calls for message in after)
        if was_answered or (not after and any(message.role == "assistant" for message in before)):
            return None
    return last_text(asked.messages, "user")


def _final_text(answered: Said, reply: Said) -> str | None:
    text, models = last_text(answered.messages, "assistant"), last_text(reply.messages, "assistant")
    if text and models and text.strip() == models.strip():
        text = models  # without the line break that some frameworks add
    return react[1] if text and (react := _REACT_ANSWER.match(text)) else text


def _with_true_role(before: Message, message: Message) -> Message:
    """Frameworks hand the model tools' results, other agents' work and instructions as if the user had said them."""
    text = message.text or ""
    if text.startswith(_REACT_RESULT) and _REACT_ACTION in (before.text or ""):
        text = text.removeprefix(_REACT_RESULT).strip()
    elif message.role == "user" and text.startswith(_ADK_INSTRUCTION):
        return Message("system", text)
    elif message.role == "user" and (preamble := _ADK_OTHER_AGENT.match(text)):
        text = text[preamble.end() :]
    else:
        return message
    return Message("tool", tool_results=[ToolResult(None, None, text)])


def _unshaped(node: Node, side: Side) -> Said | None:
    """Content of no known shape, such as a workflow's JSON, is better shown whole than not at all."""
    value = as_recorded(node.span, side)
    text = readable(value)
    if not text or value == {} or content.OBJECT_REPR.search(text) or any(mark in text for mark in content.WITHHELD):
        return None
    if node.role != MODEL_CALL and content.CONSTRUCTOR_REPR.fullmatch(text):
        return None
    return None if _is_conversation(value) else Said([Message(side.role, text)])


def _is_conversation(value: Any) -> bool:
    """Whether the shape is known, so that there was just no text in it."""
    if isinstance(value, list):
        return any(isinstance(item, dict) and ("role" in item or "message" in item) for item in value)
    return isinstance(value, dict) and not value.keys().isdisjoint(("role", "messages", "choices", "candidates"))


def _tool_turn(call: ToolCall, result: ToolResult) -> Turn:
    messages = [Message("assistant", tool_calls=[call])]
    if result.result is not None:
        messages.append(Message("tool", tool_results=[result]))
    return Turn(call.arguments, result.result, messages)


def _use(trace: Trace[DetailedSpan], tool: Node) -> Use:
    name = trace.context_of(tool.span.span_id, facts=False).get("entity_name")
    arguments, result = (as_recorded(tool.span, side) for side in (INPUT, OUTPUT))
    given = {key for key, value in arguments.items() if value} if isinstance(arguments, dict) else set()
    if given - {"sanitize_inputs_outputs"} == {"kwargs"}:
        arguments = arguments["kwargs"]  # a decorator's, or smolagents'
    # LangChain records the whole message that carries the result.
    carried = [use.result for message in read_messages(result, "tool") for use in message.tool_results if use.id]
    return ToolCall(None, name, tool_text(arguments)), ToolResult(
        None, name, tool_text(carried[0] if len(carried) == 1 else result)
    )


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
