"""Chat messages, read from the many shapes in which libraries record them. No shape is an error."""

from collections.abc import Iterable
from typing import Any

import msgspec

from otel_feedback.context import content
from otel_feedback.model.record import as_text

_MAX_ENVELOPES = 8


class ToolCall(msgspec.Struct, rename="camel"):
    id: str | None
    name: str | None
    arguments: str | None  # JSON as a rule, but models do not always write it well


class ToolResult(msgspec.Struct, rename="camel"):
    id: str | None  # of the call
    name: str | None
    result: str | None


class Message(msgspec.Struct, rename="camel"):
    role: str  # system, user, assistant or tool, unless the library has a role of its own
    text: str | None = None
    tool_calls: list[ToolCall] = []
    tool_results: list[ToolResult] = []


def read_messages(recorded: Any, role: str) -> list[Message]:
    """The messages in an attribute's value, or none if its shape is unknown. Plain text is said by `role`."""
    found = _read(content.structured(recorded), role, _MAX_ENVELOPES)
    return [message for message in found if message.text or message.tool_calls or message.tool_results]


def readable(value: Any) -> str | None:
    """Text as it is, and anything else as JSON."""
    try:
        return as_text(value)
    except RecursionError:
        return None


def _read(value: Any, role: str, levels: int) -> list[Message]:
    if isinstance(value, str):
        return [Message(role, value)]
    if not levels:
        return []
    if isinstance(value, list):
        if any(map(_is_part, value)) and not any(isinstance(item, dict) and "role" in item for item in value):
            return [_message(role, {"parts": value})]
        if len(value) > 1:  # several bare strings are data, not a conversation
            value = [item for item in value if not isinstance(item, str)]
        return [message for item in value for message in _read(item, role, levels - 1)]
    return _read_object(value, role, levels - 1) if isinstance(value, dict) else []


def _read_object(value: dict[str, Any], role: str, levels: int) -> list[Message]:
    if isinstance(stated := value.get("role"), str):
        return [_message(content.ROLE_OF.get(stated.lower(), stated), value)]
    if _is_part(value):
        return [_message(role, {"parts": [value]})]
    if (kind := _kind(value)) in content.ROLE_OF and "content" in value:  # LangChain's
        return [_message(content.ROLE_OF[kind], value)]
    if isinstance(args := value.get("args"), list) and isinstance(kwargs := value.get("kwargs"), dict):
        # Of a decorated function's several arguments, only a name can tell which one is the question.
        arguments = [*args, *kwargs.values()]
        return _read(arguments[0], role, levels) if len(arguments) == 1 else _unwrap(kwargs, role, levels)
    if found := _unwrap(value, role, levels):
        return found
    if isinstance(value.get("text"), str) or _first(value, content.MESSAGE_CALLS) or "parts" in value:
        return [_message(role, value)]
    return []


def _unwrap(value: dict[str, Any], role: str, levels: int) -> list[Message]:
    for key in content.ENVELOPES:
        if key in value and (found := _read(value[key], role, levels)):
            return _read(value.get("system"), "system", levels) + found
    return []


def _message(role: str, source: dict[str, Any]) -> Message:
    message, texts = Message(role), []
    body = _first(source, content.MESSAGE_BODY)
    for listed in body if isinstance(body, list) else [body]:
        if not isinstance(listed, dict):
            texts.append(readable(listed))
            continue
        part, kind = _opened(listed)
        if kind in content.CALL_PARTS:
            message.tool_calls.append(_call(part))
        elif kind in content.RESULT_PARTS:
            message.tool_results.append(_result(part, _first(part, content.CALL_RESULT)))
        elif kind in content.TEXT_PARTS or (not kind and "text" in part):
            texts.append(readable(_first(part, content.PART_TEXT)))
        elif kind not in content.HIDDEN_PARTS:
            texts.append(f"[{kind}]" if kind else readable(part))  # an image or a file is named, not shown
    message.text = "\n".join(filter(None, texts)) or None
    calls = _first(source, content.MESSAGE_CALLS)
    if isinstance(calls, list) and not message.tool_calls:
        message.tool_calls = [_call(_opened(call)[0]) for call in calls if isinstance(call, dict)]
    if role == "tool" and message.text and not message.tool_results:
        message.tool_results, message.text = [_result(source, message.text)], None
    if message.tool_results and not message.text and not message.tool_calls:
        message.role = "tool"  # some APIs have the user hand in a tool's result
    return message


def _opened(part: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """A part with its inner objects merged in, and its kind."""
    kind = _kind(part)
    for key in content.PART_ENVELOPES:
        if isinstance(part.get(key), dict):
            kind = _kind(part[key]) or kind or key
            part = {**part, **part[key]}
    return part, kind or ("tool-call" if "toolName" in part else "")


def _call(part: dict[str, Any]) -> ToolCall:
    return ToolCall(
        *(readable(_first(part, keys)) for keys in (content.CALL_ID, content.CALL_NAME, content.CALL_ARGUMENTS))
    )


def _result(part: dict[str, Any], result: Any) -> ToolResult:
    if isinstance(result, dict) and result.keys() == {"type", "value"}:  # the Vercel SDK's
        result = result["value"]
    return ToolResult(
        readable(_first(part, content.CALL_ID)), readable(_first(part, content.CALL_NAME)), readable(result)
    )


def _kind(value: dict[str, Any]) -> str:
    kind = value.get("type")
    return kind if isinstance(kind, str) else ""


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and "role" not in value and _opened(value)[1] in _KNOWN_PARTS


def _first(source: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((source[key] for key in keys if source.get(key) not in (None, "", [])), None)


_KNOWN_PARTS = content.TEXT_PARTS | content.HIDDEN_PARTS | content.CALL_PARTS | content.RESULT_PARTS
