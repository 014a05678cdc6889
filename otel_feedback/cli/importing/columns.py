"""Which column of a sheet, or key of a JSON object, holds which field."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from otel_feedback.cli.importing import cells
from otel_feedback.cli.importing.cells import folded
from otel_feedback.cli.importing.rows import IDENTIFYING, Reading, Record, Said
from otel_feedback.csv_cells import cell_text, without_inner_escapes
from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import FIELDS_BY_JSON_NAME, as_text

_METADATA = "metadata."
_WORKED_OUT = frozenset(("linkStatus", "updatedAt", "revision"))
_NAMES = {name.lower(): name for name in (*FIELDS_BY_JSON_NAME, "question", "answer", "correction")} | {
    "id": "feedbackId",
    "type": "feedbackType",
    "author": "feedbackUserId",
}
_USUAL_TITLES = {
    "value": ("thumbs", "thumb", "rating", "stars", "score", "vote"),
    "timestamp": ("date", "datetime", "createdat", "time"),
    "comment": ("comments", "notes", "note"),
    "userId": ("user", "customer"),
    "threadId": ("conversationid", "chatid"),
    "question": ("input", "prompt", "userquestion"),
    "answer": ("output", "response", "botanswer", "botresponse"),
}
"""Each counts only where no column is named for the field."""
_TIME_OF_DAY = "the time of day"
_CLOCK = re.compile(r"\d[:h]\d|\d ?[ap]\.?m\b", re.I)
_TOTALS = frozenset(("total", "totals", "grandtotal", "subtotal", "sum", "average", "avg", "mean"))
_FIGURE = re.compile(r"[-−]?[\d.,]+ ?%?")
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?E\+\d+")


def field_named(name: str) -> str:
    """For the right side of --column."""
    if name.startswith(_METADATA):
        return name
    usual = (field for field, titles in _USUAL_TITLES.items() if folded(name) in titles)
    if field := _NAMES.get(folded(name)) or next(usual, None):
        return field
    fields = "value, type, timestamp, comment, author, userId, question, answer, correction, metadata.KEY"
    raise InvalidInput(f"{name!r} is no field; write TITLE=FIELD with {fields} or any field of a record", "--column")


def known_fields(titles: Sequence[str], reading: Reading) -> dict[int, str]:
    """By place, the columns that hold a field: those that were named, then those whose titles say."""
    chosen, skipped = (
        {folded(title): name for title, name in reading.columns.items()},
        set(map(folded, reading.skipped)),
    )
    keys = {at: folded(title) for at, title in enumerate(titles) if folded(title) not in skipped}
    fields = {at: chosen[key] for at, key in keys.items() if key in chosen}
    taken = set(fields.values())
    for at, key in keys.items():
        name = titles[at] if titles[at].startswith(_METADATA) else _NAMES.get(key)
        if name and name not in taken:
            fields.setdefault(at, name)
    for name, usual in _USUAL_TITLES.items():
        free = [at for title in usual for at, key in keys.items() if key == title and at not in fields]
        if free and name not in fields.values():
            fields[free[0]] = name
    if "timestamp" in fields.values():
        fields |= {at: _TIME_OF_DAY for at, key in keys.items() if key == "time" and at not in fields}
    return fields


class Columns:
    """Reads the rows under one header. `delimiter` is None for JSON."""

    def __init__(self, titles: Sequence[str], reading: Reading, delimiter: str | None = None) -> None:
        self._reading, self._delimiter = reading, delimiter
        known, skipped = known_fields(titles, reading), set(map(folded, reading.skipped))
        # This program's own CSV, and JSON in the API's shape, say exactly what they mean.
        self._is_exact = {"feedbackType", "linkStatus" if delimiter else "value"} <= set(titles)
        self._has_inner_escapes = self._is_exact and bool(delimiter) and "revision" in titles
        self._names: list[str | None] = []
        for at, title in enumerate(titles):
            name = known.get(at) or f"{_METADATA}{title or f'column {at + 1}'}"
            if name in _WORKED_OUT and not self._is_exact:
                name = _METADATA + title
            self._names.append(None if folded(title) in skipped else name)
            if self._names[-1] and folded(title) != folded(name):
                reading.note(f"{title or 'A column with no title'!r} is read as {name}.")
        if twice := [name for name, count in Counter(self._names).items() if name and count > 1]:
            raise InvalidInput(f"there are two columns for {twice[0]}; leave one out with --skip-column")
        self._titles = dict(zip(self._names, titles, strict=True))
        # In a sheet with no column for the type, which was not made for this program, "ID" tends to number the rows.
        id_title = folded(self._titles.get("feedbackId", ""))
        self._may_number_rows = id_title == "id" and "feedbackType" not in self._names
        self._may_number_rows &= "feedbackId" not in reading.columns.values()
        self._type = reading.feedback_type
        if not self._type and "feedbackType" not in self._names and "value" in self._names:
            title = titles[self._names.index("value")].casefold()
            if title == "value":
                raise InvalidInput(
                    "no column holds the feedback's type; give one for all rows, such as thumbs", "--type"
                )
            self._type = title
            reading.note(f"The type is {title!r}; --type gives another.")

    def read(self, row: Sequence[Any]) -> Iterator[Record]:
        """The row's feedback, and its correction as a record of its own."""
        given = {name: cell for name, cell in zip(self._names, row, strict=False) if name and not self._is_empty(cell)}
        if self._delimiter and not self._is_exact and _is_total(row):
            self._reading.tallies["Rows left out, as they hold totals or averages"] += 1
            return
        if self._type:
            given.setdefault("feedbackType", self._type)
        if _TIME_OF_DAY in given and _CLOCK.search(str(given[_TIME_OF_DAY])):
            given["timestamp"] = f"{given.get('timestamp', '')} {given.pop(_TIME_OF_DAY)}"
        elif _TIME_OF_DAY in given:
            self._to_metadata(given, _TIME_OF_DAY, "is no time of day")
        is_numbered = self._may_number_rows and str(given.get("feedbackId")).strip().isdigit()
        if is_numbered and not given.keys().isdisjoint((*IDENTIFYING, "question", "answer")):
            self._to_metadata(given, "feedbackId", "is a number, which the next sheet may use again")
        feedback_type = str(given.get("feedbackType"))
        fields = {name: self._field(name, cell, feedback_type) for name, cell in given.items()}
        if not isinstance(own := fields.get("metadata", {}), dict):
            raise InvalidInput("expected a JSON object", "metadata")
        if metadata := {name.removeprefix(_METADATA): fields.pop(name) for name in given if name.startswith(_METADATA)}:
            fields["metadata"] = own | metadata
        said = ("user", fields.pop("question", None)), ("assistant", fields.pop("answer", None))
        conversation = [Said(role, as_text(text) or "") for role, text in said if text is not None]
        correction = fields.pop("correction", None)
        if "reviewedBy" in fields:
            fields.setdefault("reviewStatus", "reviewed")
        if "value" not in fields and "comment" in fields and not self._is_exact:
            fields |= {"feedbackType": "comment", "value": fields["comment"]}
        if "value" in fields:
            yield Record(fields, conversation)
        elif correction is None:
            if self._is_exact or not self._delimiter:
                raise InvalidInput("there is none; name the key that holds it with --column KEY=value", "value")
            self._reading.tallies["Rows left out, as they have no value, comment or correction"] += 1
        if correction is not None:
            own = {name: value for name, value in fields.items() if name not in ("comment", "label")}
            if "feedbackId" in own:
                own["feedbackId"] = f"{own['feedbackId']}:correction"
            yield Record(own | {"feedbackType": "correction", "value": as_text(correction)}, conversation)

    def _to_metadata(self, given: dict[str, Any], name: str, reason: str) -> None:
        title = self._titles[name]
        given[_METADATA + title] = given.pop(name)
        self._reading.note(f"Where {title!r} {reason}, it is read as {_METADATA}{title}.")

    def _is_empty(self, cell: Any) -> bool:
        if self._is_exact and not self._delimiter:
            return cell is None
        return cell is None or cell == "" or (not self._is_exact and isinstance(cell, str) and cell.isspace())

    def _field(self, name: str, cell: Any, feedback_type: str) -> Any:
        if name == "value" and (meaning := cells.meant(cell, self._reading)) is not None:
            return meaning
        if self._is_exact and not self._delimiter:
            return cell
        field = FIELDS_BY_JSON_NAME.get(name)
        kind = field and field.kind
        if not isinstance(cell, str):  # from JSON, where an id or a time may be a number
            if type(cell) not in (int, float) or not (kind == "text" or name == "timestamp"):
                return cell
            cell = str(cell)
        if not (self._is_exact or name == "comment"):
            cell = cell.strip()
        if name == "timestamp":
            return cells.time_in(cell, self._reading)
        if kind == "number":
            return cells.amount_in(cell, name, self._delimiter or ",")
        if kind == "list" or name in ("metadata", "scope"):
            return _collection(name, cell, list if kind else dict)
        if name == "value" and not cell.startswith("'"):
            value = cells.value_in(cell, self._delimiter or ",")
            if not isinstance(value, str):
                return value
            if not self._is_exact and (thumb := cells.thumb(cell, feedback_type)):
                return thumb
        if name.endswith("Id") and _ROUNDED_ID.fullmatch(cell):
            raise InvalidInput(f"a spreadsheet rounded this id to {cell}; format the column as text", name)
        text = cell_text(name, cell) if self._delimiter else cell
        return without_inner_escapes(text) if self._has_inner_escapes else text


def _is_total(row: Sequence[str]) -> bool:
    """A word such as "Total", and then only figures."""
    filled = (cell for cell in map(str.strip, row) if cell)
    return folded(next(filled, "")).rstrip(":") in _TOTALS and all(_FIGURE.fullmatch(cell) for cell in filled)


def _collection(name: str, cell: str, kind: type) -> Any:
    if kind is list and not cell.startswith("["):
        return [item.strip() for item in cell.split(",") if item.strip()]
    try:
        return msgspec.json.decode(cell, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(str(error), name) from None
