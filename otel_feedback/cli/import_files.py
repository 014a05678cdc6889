"""The records in a file of JSON lines, a JSON listing, or CSV."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, tzinfo
from itertools import chain, islice
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from otel_feedback.csv_cells import UNCLEAR_NUMBER, cell_text, read_value
from otel_feedback.errors import InvalidInput
from otel_feedback.model.limits import MAX_REQUEST_BYTES
from otel_feedback.model.record import FIELDS_BY_JSON_NAME

Row = tuple[str, dict[str, Any] | InvalidInput]
"""Where in the file, and the fields there or what is wrong."""

_HEADER_WITHIN_LINES = 20  # titles may stand above it
_COLUMNS = {name.lower(): name for name in FIELDS_BY_JSON_NAME} | {
    "id": "feedbackId",
    "type": "feedbackType",
    "author": "feedbackUserId",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_WRONG_ENCODING = "the text is not in the expected encoding; name the right one with --encoding"
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?E\+\d+")


def read_rows(lines: Iterator[str], suffix: str, timezone: str | None, ignored: Collection[str]) -> Iterator[Row]:
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    written, lines = [line.strip() for line in head if line.strip()], chain(head, lines)
    if not written:
        return iter(())
    if "\0" in written[0]:
        raise InvalidInput(_WRONG_ENCODING)
    if written[0] == "{" or (written[0].startswith("[") and not written[0].endswith("]") and suffix != ".csv"):
        return _json_rows(["".join(lines)], whole=True)
    if suffix in (".jsonl", ".ndjson", ".json") or written[0].startswith(("{", "[")):
        return _json_rows(lines)
    return _csv_rows(head, lines, _zone(timezone), ignored)


def _json_rows(lines: Iterable[str], whole: bool = False) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        place = "the file" if whole else f"line {number}"
        try:
            found = msgspec.json.decode(line.lstrip("\ufeff"))
        except UnicodeError:
            yield place, InvalidInput(_WRONG_ENCODING)
        except (msgspec.DecodeError, RecursionError) as error:
            yield place, InvalidInput(str(error))
        else:
            if isinstance(found, dict) and "feedbackType" not in found:
                found = found.get("feedback", found)  # an answer of the list route
            if isinstance(found, list):
                yield from ((f"{place}, record {at}", _object(item)) for at, item in enumerate(found, 1))
            else:
                yield place, _object(found)


def _object(found: object) -> dict[str, Any] | InvalidInput:
    return found if isinstance(found, dict) else InvalidInput("expected a JSON object")


def _csv_rows(head: list[str], lines: Iterator[str], zone: tzinfo | None, ignored: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_REQUEST_BYTES)
    skipped, delimiter, columns = _header(head, ignored)
    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        first = skipped + reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            if any(map(str.strip, cells)):
                yield f"line {first}", _fields(columns, cells, zone)
        except InvalidInput as error:
            yield f"line {first}", error
        except csv.Error as error:
            last = skipped + reader.line_num
            place = f"line {first}" if last == first else f"lines {first} to {last}"
            yield place, InvalidInput(f"{error}; check the quotes")


def _header(head: list[str], ignored: Collection[str]) -> tuple[int, str, list[str | None]]:
    """The number of the header's line, its delimiter, and each column's field, or None to skip it."""
    for number, line in enumerate(head, 1):
        for delimiter in ",;\t|":
            titles = [title.strip() for title in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            columns = [None if t in ignored else _COLUMNS.get(re.sub(r"[\s_-]", "", t.lower()), t) for t in titles]
            if "feedbackType" in columns and "value" in columns:
                for column in filter(None, columns):
                    if column not in FIELDS_BY_JSON_NAME and not column.startswith("metadata."):
                        raise InvalidInput(f"{column!r} is no field; name it 'metadata.{column}' or use --skip-column")
                    if columns.count(column) > 1:
                        raise InvalidInput(f"there are two columns for {column}")
                return number, delimiter, columns
    raise InvalidInput("expected JSON, or CSV whose header has the columns feedbackType and value")


def _fields(columns: list[str | None], cells: list[str], zone: tzinfo | None) -> dict[str, Any]:
    if _UNDECODED.search("".join(cells)):
        raise InvalidInput(_WRONG_ENCODING)
    fields: dict[str, Any] = {}
    metadata = {}
    for at, cell in enumerate(cells):
        column = columns[at] if at < len(columns) else ""
        if cell and not cell.isspace() and column is not None:
            if not column:
                raise InvalidInput(f"cell {at + 1} has no column; text that holds the delimiter needs quotes")
            if column.startswith("metadata."):
                metadata[column.removeprefix("metadata.")] = cell.strip()
            else:
                fields[column] = _field(column, cell if column == "comment" else cell.strip(), zone)
    return fields | {"metadata": fields.get("metadata", {}) | metadata} if metadata else fields


def _field(column: str, cell: str, zone: tzinfo | None) -> Any:
    if column == "timestamp":
        return _time(cell, zone)
    if column == "value" and not cell.startswith("'"):
        value = read_value(cell)
        if isinstance(value, str) and UNCLEAR_NUMBER.fullmatch(value):
            raise InvalidInput(f"write {cell!r} as a plain number such as 4.5, or as text with ' before it", column)
        if not isinstance(value, str):
            return value
    if column == "tags" and not cell.startswith("["):
        return [tag.strip() for tag in cell.split(",") if tag.strip()]
    if column in ("tags", "metadata", "scope"):
        try:
            return msgspec.json.decode(cell, type=list if column == "tags" else dict)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(str(error), column) from None
    if column.endswith("Id") and _ROUNDED_ID.fullmatch(cell):
        raise InvalidInput(f"a spreadsheet rounded this id to {cell}; format the column as text", column)
    return cell_text(column, cell)


def _time(cell: str, zone: tzinfo | None) -> datetime:
    try:
        instant = datetime.fromisoformat(cell.upper().removesuffix(" UTC") + "Z" * cell.endswith(" UTC"))
    except ValueError:
        raise InvalidInput(f"write {cell!r} year first, as in 2026-03-01 14:30:00", "timestamp") from None
    if not (instant.tzinfo or zone):
        raise InvalidInput(f"{cell!r} has no offset; say its zone with --timezone", "timestamp")
    return instant if instant.tzinfo else instant.replace(tzinfo=zone)


def _zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"there is no zone {name!r}; use a name such as UTC or Europe/Paris", "--timezone") from None
