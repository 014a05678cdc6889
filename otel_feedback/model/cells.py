"""Records as spreadsheet cells, in which users' text is never a formula."""

import re
from typing import Any

import msgspec

from otel_feedback.model.record import FIELDS_BY_JSON_NAME, Feedback, to_json_object

_FIRST = ("feedbackId", "timestamp", "feedbackType", "value", "comment", "feedbackUserId", "reviewStatus")
COLUMNS = (*_FIRST, *(name for name in FIELDS_BY_JSON_NAME if name not in (*_FIRST, "source")))
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.A)
THUMBS = {"true": 1, "false": -1}

# Text that already looks escaped is escaped again, so that reading can undo exactly one apostrophe.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00]*[-=+@＝＋－＠])")


def to_cells(record: Feedback) -> list[Any]:
    fields = to_json_object(record)
    return [value if (value := fields[name]) is None else _cell(name, value) for name in COLUMNS]


def cell_text(column: str, cell: str) -> str:
    """The text in a cell, without the apostrophe that kept it text."""
    return cell[1:] if cell.startswith("'") and _needs_escape(column, cell[1:]) else cell


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _needs_escape(column, value) else value
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value


def _needs_escape(column: str, text: str) -> bool:
    if column == "value" and (
        not (bare := text.lstrip("'").strip()) or NUMBER.fullmatch(bare) or bare.lower() in THUMBS
    ):
        return True
    return _FORMULA.match(text) is not None
