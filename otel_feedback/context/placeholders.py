"""Mastra writes `[tool: NAME]` and `[tool-result: NAME]` in a recorded prompt. The tools' spans have the rest."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from otel_feedback.context.messages import Message, ToolCall, ToolResult

_PLACEHOLDER = {"assistant": re.compile(r"\[tool: ([^\[\]]+)\]"), "tool": re.compile(r"\[tool-result: ([^\[\]]+)\]")}
Use = tuple[ToolCall, ToolResult]


def fill_placeholders(messages: Sequence[Message], uses: Iterable[Use]) -> list[Message]:
    """`uses` are in order of start. A tool's placeholders stay unless it has exactly as many uses."""
    by_name: dict[str | None, list[Use]] = {}
    for use in uses:
        by_name.setdefault(use[0].name, []).append(use)
    counts = Counter((message.role, name) for message in messages for name in _names(message))
    unused = {key: iter(by_name[key[1]]) for key, count in counts.items() if count == len(by_name.get(key[1], ()))}

    def filled(message: Message) -> Message:
        role, names = message.role, _names(message)
        found = [next(unused[role, name]) for name in names if (role, name) in unused]
        if not found:
            return message
        rest = _PLACEHOLDER[role].sub(lambda match: "" if (role, match[1]) in unused else match[0], _text(message))
        if role == "assistant":
            return Message(role, rest.strip() or None, message.tool_calls + [call for call, _ in found])
        results = [result for _, result in found]
        return Message(role, tool_results=[*results, ToolResult(None, None, rest)] if rest.strip() else results)

    return list(map(filled, messages))


def _names(message: Message) -> list[str]:
    return _PLACEHOLDER[message.role].findall(_text(message)) if message.role in _PLACEHOLDER else []


def _text(message: Message) -> str:
    return message.text or "".join(result.result or "" for result in message.tool_results)
