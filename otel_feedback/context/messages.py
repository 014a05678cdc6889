"""Chat messages, read from the many shapes in which libraries record them. No shape is an error."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from otel_feedback.context import content
from otel_feedback.context.content import CALL, HIDDEN, MEDIA, RESULT, TEXT
from otel_feedback.context.cut_json import read_json
from otel_feedback.model.record import as_text
from otel_feedback.model.span_attributes import parse_json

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
    media: list[str] = []  # the kinds of its images and files, which the text only names


def read_messages(value: Any, role: str) -> list[Message]:
    """The messages in a decoded value, or none if its shape is unknown. Plain text is said by `role`."""
    found = _read(value, role, _MAX_ENVELOPES)
    return [message for message in found if message.text or message.tool_calls or message.tool_results]


def read_event(fields: Mapping[str, Any], role: str) -> list[Message]:
    """The messages in an event or a log record that stands for one message."""
    body = first(fields, content.EVENT_CONTENT)
    decoded = read_json(body)[0]
    listed = decoded if isinstance(decoded, list) else [decoded]
    if any(_states_role(item) or _is_part(item) for item in listed) or isinstance(fields.get("message"), dict):
        return read_messages({"role": role, **body} if isinstance(body, dict) else decoded, role)
    if body is not None and "content" not in fields and "message" not in fields:  # a whole request or response
        return read_messages(decoded, role)
    return read_messages({**fields, "role": role, "content": body}, role)


def readable(value: Any) -> str | None:
    """Text as it is, and anything else as JSON."""
    try:
        return as_text(value)
    except RecursionError:
        return None


def tool_text(value: Any) -> str | None:
    """A tool's arguments or result. Text parts are joined, and JSON loses its `\\u` escapes."""
    if (
        isinstance(value, list)
        and value
        and all(_is_part(item) and _opened(item)[1] in (TEXT, MEDIA) for item in value)
    ):
        value = _message("", {"parts": value}).text
    if isinstance(value, str) and "\\u" in value and isinstance(parsed := parse_json(value), dict | list):
        return readable(parsed) or value
    return None if isinstance(value, str) and value in content.WITHHELD else readable(value)


def first(source: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """The first of these values that is not empty."""
    for key in keys:
        if (value := source.get(key)) is not None and value != "" and value != []:
            return value
    return None


def after_last_question(messages: list[Message]) -> int:
    return max((at + 1 for at, message in enumerate(messages) if message.role == "user"), default=0)


def last_text(messages: list[Message], role: str) -> str | None:
    return next((message.text for message in reversed(messages) if message.role == role and message.text), None)


def _read(value: Any, role: str, levels: int) -> list[Message]:
    if isinstance(value, str):
        is_repr = content.OBJECT_REPR.fullmatch(value) or content.CONSTRUCTOR_REPR.fullmatch(value)
        return [] if is_repr or value in content.WITHHELD else [Message(role, value)]
    if not levels:
        return []
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in content.ROLE_OF:  # LangChain's pair
            return [_message(content.ROLE_OF[value[0]], {"content": value[1]})]
        if not any(map(_states_role, value)) and any(map(_is_part, value)):
            return [_message(role, {"parts": value})]
        if len(value) > 1:  # several bare strings are data, not a conversation
            value = [item for item in value if not isinstance(item, str)]
        return [message for item in value for message in _read(item, role, levels - 1)]
    return _read_object(value, role, levels - 1) if isinstance(value, dict) else []


def _read_object(value: dict[str, Any], role: str, levels: int) -> list[Message]:
    if isinstance(stated := value.get("role"), str):
        # OpenLLMetry knows no role for a streamed reply.
        return [_message(role if stated == "unknown" else content.ROLE_OF.get(stated.lower(), stated), value)]
    if _is_part(value):
        return [_message("assistant" if _opened(value)[1] == CALL else role, {"parts": [value]})]
    if (kind := _type(value).lower()) in content.ROLE_OF and "content" in value:  # LangChain's
        return [_message(content.ROLE_OF[kind], value)]
    if isinstance(args := value.get("args"), list) and isinstance(kwargs := value.get("kwargs"), dict):
        # Of a decorated function's several arguments, only a name can tell which one is the question.
        arguments = [*args, *kwargs.values()]
        return _read(arguments[0], role, levels) if len(arguments) == 1 else _unwrap(kwargs, role, levels)
    if found := _unwrap(value, role, levels):
        return found
    if isinstance(value.get("text"), str) or first(value, content.MESSAGE_CALLS) or "parts" in value:
        return [_message(role, value)]
    if role == "user" and all(isinstance(item, dict) for item in value.values()):  # a pipeline's, by component
        return next(filter(None, (_unwrap(item, role, levels) for item in value.values())), [])
    return []


def _unwrap(value: dict[str, Any], role: str, levels: int) -> list[Message]:
    for key in content.MESSAGE_ENVELOPES:
        inner = value.get(key)
        if any(map(_states_role, inner if isinstance(inner, list) else [inner])):
            return _read(inner, role, levels)
    for key in content.ENVELOPES:
        if key in value and (found := _read(value[key], role, levels)):
            config = value.get("config")
            system = first(value | config if isinstance(config, dict) else value, content.SYSTEM_PROMPT)
            instructions = _read(system, "system", levels) if role == "user" else []
            return [Message("system", message.text) for message in instructions] + found
    return []


def _message(role: str, source: dict[str, Any]) -> Message:
    message, texts = Message(role), []
    body = first(source, content.MESSAGE_BODY)
    parts = body if isinstance(body, list) else [body]
    if role == "tool" and not any(map(_is_part, parts)):
        parts = [readable(body)]
    for listed in parts:
        if not isinstance(listed, dict):
            texts.append(readable(listed))
            continue
        part, kind, label = _opened(listed)
        if kind == HIDDEN:
            continue
        if kind == CALL:
            message.tool_calls.append(_call(part))
        elif kind == RESULT:
            message.tool_results.append(_result(part, first(part, content.CALL_RESULT)))
        elif kind == TEXT or (not label and "text" in part):
            texts.append(_part_text(part))
        elif label:  # an image or a file is named, not shown
            message.media.append(label)
            texts.append(f"[{label}]")
        else:
            texts.append(readable(part.get("json", part)) if part else None)
    message.text = "\n".join(text for text in texts if text and text not in content.WITHHELD) or None
    calls = first(source, content.MESSAGE_CALLS)
    if isinstance(calls, list) and not message.tool_calls:
        message.tool_calls = [_call(_opened(call)[0]) for call in calls if isinstance(call, dict)]
    if role == "tool" and message.text and not message.tool_results:
        message.tool_results, message.text = [_result(source, message.text)], None
    if message.tool_results and not message.text and not message.tool_calls:
        message.role = "tool"  # some APIs have the user hand in a tool's result
    return message


def _opened(part: dict[str, Any]) -> tuple[dict[str, Any], str | None, str]:
    """A part with its inner objects merged in; what it is, if that is known; and the library's word for it."""
    label, implied = _type(part), None
    if label != "text" and not content.PART_KEYS.keys().isdisjoint(part):
        for key, kind in content.PART_KEYS.items():
            if isinstance(inner := part.get(key), dict):
                implied, label = implied or kind, _type(inner) or label or key
                part = {**part, **inner}
    if part.get("thought") is True:
        return part, HIDDEN, label
    if found := content.PART_TYPES.get(label) or (RESULT if label.endswith("_tool_result") else implied):
        if found == MEDIA and isinstance(media_type := first(part, content.MEDIA_TYPE), str):
            label = media_type.partition("/")[0] if not media_type.startswith("application/") else "file"
        return part, found, label
    if not label and "toolName" in part:
        return part, CALL, label
    if not label and not part.get("text") and first(part, content.THOUGHT_SIGNATURES):
        return part, HIDDEN, label
    return part, TEXT if not label and part.keys() == {"text"} else None, label


def _part_text(part: dict[str, Any]) -> str | None:
    text = first(part, content.PART_TEXT)
    pieces = text if isinstance(text, list) else [text]  # Bedrock's guarded and cited text is one level down
    return "".join(readable(piece.get("text", piece) if isinstance(piece, dict) else piece) or "" for piece in pieces)


def _call(part: dict[str, Any]) -> ToolCall:
    call_id, name = _id_and_name(part)
    if name is None and _type(part) == "web_search_call":
        name = _type(part)  # as OpenInference names it
    return ToolCall(call_id, name, tool_text(first(part, content.CALL_ARGUMENTS)))


def _result(part: dict[str, Any], result: Any) -> ToolResult:
    if isinstance(result, dict) and result.keys() == {"type", "value"}:  # the Vercel SDK's
        result = result["value"]
    elif isinstance(result, list) and len(result) == 1 and isinstance(result[0], dict) and [*result[0]] == ["json"]:
        result = result[0]["json"]  # Bedrock's
    return ToolResult(*_id_and_name(part), tool_text(result))


def _id_and_name(part: dict[str, Any]) -> tuple[str | None, str | None]:
    return readable(first(part, content.CALL_ID)), readable(first(part, content.CALL_NAME))


def _type(value: dict[str, Any]) -> str:
    kind = value.get("type")
    return kind if isinstance(kind, str) else ""


def _states_role(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value


def _is_part(value: Any) -> bool:
    """An application's object may have a key such as `image` too, but then it has other keys beside it."""
    if not isinstance(value, dict) or "role" in value:
        return False
    kind = _opened(value)[1]
    return kind is not None and (kind in (CALL, RESULT) or len(value) == 1 or "type" in value or "thought" in value)
