"""Query strings in each of their encodings: JSON text values, repeats and brackets."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LIST_FILTERS, OBJECT_FILTERS

_NESTED = re.compile(r"(\w+)(?:\[(.*)\]|\.(.+))", re.S)


def parse_query(query: bytes, known: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as JSON would give them, except that numbers and booleans are still text."""
    parameters: dict[str, Any] = {}
    for full_name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else ():
        nested = _NESTED.fullmatch(full_name)
        name, key = (nested[1], nested[2] or nested[3]) if nested else (full_name, None)
        if name not in known or (nested and name not in LIST_FILTERS | OBJECT_FILTERS):
            raise InvalidInput(f"unknown parameter; this route takes {', '.join(sorted(known)) or 'none'}", full_name)
        if name in LIST_FILTERS:
            items = _json(text, "[")
            parameters.setdefault(name, []).extend(items if isinstance(items, list) else [text])
            continue
        parent = parameters.setdefault(name, {}) if key else parameters
        if not isinstance(parent, dict) or (key or name) in parent:
            raise InvalidInput("this parameter takes one value", full_name)
        parent[key or name] = _json(text, "{") if name in OBJECT_FILTERS and not key else text
    return parameters


def _json(text: str, opening: str) -> Any:
    """Text that merely begins like JSON, such as the tag `[beta]`, stays text."""
    try:
        return msgspec.json.decode(text) if text.startswith(opening) else text
    except (msgspec.DecodeError, RecursionError):
        return text
