"""Records as spreadsheet cells, in which users' text is never a formula."""

import re
from typing import Any

import msgspec

from otel_feedback.model.record import FIELDS_BY_JSON_NAME, Feedback, Value, to_json_object
from otel_feedback.model.validation import normal_value

_FIRST = ("feedbackId", "timestamp", "feedbackType", "value", "comment", "feedbackUserId", "reviewStatus")
COLUMNS = (*_FIRST, *(name for name in FIELDS_BY_JSON_NAME if name not in (*_FIRST, "source")))
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.A)
UNCLEAR_NUMBER = re.compile(r"[-+−($€£¥]*+\d[-\d,.，．\s'’/%)$€£¥]*+|#(?:N/A|[A-Z/0]++[!?])|-?(?:nan|inf)", re.I)
"""Meant as a number, but not a plain one: 4,5 or 80% or (1), or a spreadsheet's error."""
_THUMBS = {"true": 1, "false": -1}

# Text that already looks escaped is escaped again, so that reading can undo exactly one apostrophe.
_SIGNS = "[-=+@＝＋－＠]"
_FORMULA = re.compile(rf"'*+(?:[\t\r\n]|[\s\x00]*+{_SIGNS})")
# A spreadsheet that splits on semicolons or tabs sees no quotes, so a cell can start in the middle of a text.
_INNER_FORMULA = rf"""(?='*+(?:[^\S\t\r\n]|["\x00])*+{_SIGNS})"""
_INNER_START = re.compile(rf"([;\t\r\n]){_INNER_FORMULA}")
_INNER_ESCAPE = re.compile(rf"([;\t\r\n])'{_INNER_FORMULA}")
_NOT_TEXT = re.compile(rf"'*+\s*+(?:{_NUMBER.pattern}|{UNCLEAR_NUMBER.pattern}|true|false|)\s*+", re.I)


def to_cells(record: Feedback) -> list[Any]:
    fields = to_json_object(record)
    return [value if (value := fields[name]) is None else _cell(name, value) for name in COLUMNS]


def cell_text(column: str, cell: str) -> str:
    """The text in a cell, without the apostrophe that kept it text."""
    return cell[1:] if cell.startswith("'") and _needs_escape(column, cell[1:]) else cell


def without_inner_escapes(text: str) -> str:
    """Only for a cell that `to_cells` wrote: in anyone else's, such an apostrophe is theirs."""
    return _INNER_ESCAPE.sub(r"\1", text)


def read_value(text: str) -> Value:
    """A value as people type it: a number, true or false, or else text."""
    bare = text.strip().replace("−", "-")
    return normal_value(float(bare)) if _NUMBER.fullmatch(bare) else _THUMBS.get(bare.lower(), text)


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, str):
        text = _INNER_START.sub(r"\1'", value)
        return f"'{text}" if _needs_escape(column, text) else text
    if isinstance(value, list | dict):  # JSON has escapes of its own, and has used them for tabs and line breaks
        return _INNER_START.sub(r"\\u003b", msgspec.json.encode(value).decode())
    return value


def _needs_escape(column: str, text: str) -> bool:
    return bool(_FORMULA.match(text) or (column == "value" and _NOT_TEXT.fullmatch(text.replace("−", "-"))))
