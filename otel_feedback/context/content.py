"""Where each library keeps a span's input and output, and the words that its messages use."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from otel_feedback.context.libraries import MASTRA_TYPE
from otel_feedback.model.span_attributes import parse_json

_MAX_FLAT_DEPTH = 8


class Side(NamedTuple):
    """The input or the output of a span."""

    role: str  # who speaks, where the content does not say
    keys: tuple[str, ...]  # in order of preference; one that ends in a dot is a list spread over attributes
    events: Mapping[str, str]  # span events of the retired conventions, with their speakers


INPUT = Side(
    "user",
    (
        "gen_ai.input.messages",
        "gen_ai.tool.call.arguments",
        "llm.input_messages.",
        "gen_ai.prompt.",
        "gen_ai.prompt",
        "ai.prompt.messages",
        "ai.prompt",
        "ai.toolCall.args",
        "mastra.{type}.input",
        "pydantic_ai.all_messages",
        "langfuse.observation.input",
        "langfuse.trace.input",
        "traceloop.entity.input",
        "input.value",
    ),
    {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
    | {"gen_ai.content.prompt": "user"},
)
OUTPUT = Side(
    "assistant",
    (
        "gen_ai.output.messages",
        "gen_ai.tool.call.result",
        "llm.output_messages.",
        "gen_ai.completion.",
        "gen_ai.completion",
        "ai.response.text",
        "ai.response.object",
        "ai.response.toolCalls",
        "ai.toolCall.result",
        "mastra.{type}.output",
        "final_result",
        "langfuse.observation.output",
        "langfuse.trace.output",
        "traceloop.entity.output",
        "output.value",
    ),
    {"gen_ai.choice": "assistant", "gen_ai.content.completion": "assistant"},
)
SYSTEM = Side("system", ("gen_ai.system_instructions",), {})
_VERBATIM = frozenset(("ai.response.text", "ai.response.object", "final_result"))  # the answer, even if JSON
EVENT_CONTENT = ("content", "message", "gen_ai.prompt", "gen_ai.completion", "gen_ai.event.content")

ROLE_OF = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
}
ENVELOPES = (
    *("messages", "message", "choices", "generations", "candidates", "contents"),  # of model APIs
    *("inputs", "outputs", "update", "kwargs", "data"),  # of decorators and LangChain
    *("prompt", "input", "question", "query", "output", "answer"),  # of applications
)
"""Keys under which an object may hold the messages."""
MESSAGE_BODY = ("parts", "content", "contents", "text")
MESSAGE_CALLS = ("tool_calls", "toolCalls")

TEXT_PARTS = frozenset(("text", "input_text", "output_text", "refusal"))
HIDDEN_PARTS = frozenset(("reasoning", "thinking", "redacted_thinking", "step-start"))
CALL_PARTS = frozenset(("tool_call", "tool-call", "tool_use", "function_call"))
RESULT_PARTS = frozenset(
    ("tool_call_response", "tool-result", "tool_result", "function_call_output", "function_response")
)
PART_ENVELOPES = ("message_content", "tool_call", "function", "function_call", "function_response")
PART_TEXT = ("text", "content", "refusal")
CALL_ID = ("tool_call_id", "toolCallId", "tool_use_id", "call_id", "id")
CALL_NAME = ("name", "toolName")
CALL_ARGUMENTS = ("arguments", "args", "input")
CALL_RESULT = ("response", "result", "output", "content")

METADATA_PREFIXES = (
    "mastra.metadata.",
    "traceloop.association.properties.",
    "langfuse.trace.metadata.",
    "langfuse.observation.metadata.",
    "ai.settings.context.",
    "ai.telemetry.metadata.",
)
"""Under these, and in the JSON attribute `metadata`, libraries pass on the application's own keys."""


def recorded(attributes: Mapping[str, Any], side: Side) -> Iterator[Any]:
    """Each form in which a span records one side, the preferred one first, to be read by `structured`."""
    names = list(attributes)
    span_type = attributes.get(MASTRA_TYPE)
    value: Any
    for key in side.keys:
        if key.endswith("."):
            value = _gather(attributes, key, sorted(name for name in names if name.startswith(key)))
        else:
            value = attributes.get(key.format(type=span_type))
        if value not in (None, "", []):
            yield json.dumps(value) if key in _VERBATIM and isinstance(value, str) else value


def structured(value: Any) -> Any:
    """JSON text as the object, array or text that it holds. Other text, such as `42`, stays text."""
    parsed = parse_json(value)
    return parsed if isinstance(parsed, dict | list | str) else value


def _gather(attributes: Mapping[str, Any], prefix: str, names: list[str]) -> list[Any]:
    """Attributes such as `prefix.0.message.role` as the list that was flattened into them."""
    tree: dict[str, Any] = {}
    for name in names:
        *path, leaf = name.removeprefix(prefix).split(".", _MAX_FLAT_DEPTH)
        if path and path[0].isdecimal():
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[leaf] = attributes[name]
    return list(_with_lists(tree))


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_with_lists(tree[index]) for index in sorted(tree, key=lambda index: (len(index), index))]
    return {key: _with_lists(branch) for key, branch in tree.items()}
