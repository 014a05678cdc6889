"""JSON that a length limit cut short, read as far as it goes."""

import re
from typing import Any

from otel_feedback.model.span_attributes import parse_json

_OPENING = re.compile(r'[\[\s]*\{\s*"|\[\s*\[\s*"')
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+(?P<closed>")?|[\[\]{},]', re.DOTALL)
_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)|\\.", re.IGNORECASE)
_CUT_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{0,3}$")
_CLOSER = {"[": "]", "{": "}"}
_MAX_DEPTH = 200


def read_json(value: Any) -> tuple[Any, bool]:
    """JSON text as the object, array or text that it holds, and whether it was cut.

    Other text, such as `42`, stays text.
    """
    parsed = parse_json(value)
    if parsed is value and isinstance(value, str) and _OPENING.match(value):
        # An emoji that was cut in half makes the whole text unreadable.
        text = _ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], value)
        for closed in text, *_closings(text):
            if (parsed := parse_json(closed)) is not closed:
                return parsed, closed is not text
        return value, False
    return parsed if isinstance(parsed, dict | list | str) else value, False


def _closings(text: str) -> list[str]:
    """The text closed inside the string that was cut, and closed after its last whole member."""
    closers, whole, whole_closers = "", 0, ""
    in_string = []
    for token in _TOKEN.finditer(text):
        first = text[token.start()]
        if first == '"':
            if not token["closed"]:
                in_string = [f'{_CUT_ESCAPE.sub("", text[: token.end()])}"{closers}']
            continue
        if first != ",":
            closers = _CLOSER[first] + closers if first in _CLOSER else closers[1:]
            if not 0 < len(closers) <= _MAX_DEPTH:
                return []
        whole, whole_closers = token.start() if first == "," else token.end(), closers
    return [*in_string, text + closers, text[:whole] + whole_closers]
