"""The rows of a file of JSON, JSON lines or CSV, whichever tool wrote it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

import msgspec

from otel_feedback.cli.importing import other_tools
from otel_feedback.cli.importing.cells import folded
from otel_feedback.cli.importing.columns import Columns, known_fields
from otel_feedback.cli.importing.rows import Item, Reading, Record, Row
from otel_feedback.errors import InvalidInput
from otel_feedback.model.limits import MAX_REQUEST_BYTES
from otel_feedback.model.parsing import decode_mending
from otel_feedback.model.transfer import STATE

_HEADER_WITHIN_LINES = 20  # titles may stand above it
_NOT_TEXT = {"PK\x03\x04": "a workbook or an archive; save it as CSV", "PAR1": "Parquet; import JSONL or CSV"}
_UNDECODED = re.compile("[\udc80-\udcff]")
_WRONG_ENCODING = "the text is not in the expected encoding; name the right one with --encoding"
_LISTINGS = ("feedback", "data", "items")  # of our list route, Langfuse's and Open WebUI's
_OF_DATASETS = ("input", "output", "correction", "messages", "cut")
_OTLP = frozenset(("resourceLogs", "resourceSpans", "resourceMetrics"))


def read_rows(lines: Iterator[str], suffix: str, reading: Reading) -> Iterator[Row]:
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    first, lines = next(filter(None, map(str.strip, head)), ""), chain(head, lines)
    if not first:
        return _json_rows(lines, reading)
    for start, kind in _NOT_TEXT.items():
        if first.startswith(start):
            raise InvalidInput(f"this is {kind}")
    if "\0" in first:
        raise InvalidInput(_WRONG_ENCODING)
    is_lines = suffix in (".jsonl", ".ndjson")
    if is_lines or suffix == ".json" or first.startswith("{") or (first.startswith("[") and suffix != ".csv"):
        is_whole = first == "{" or (first.startswith("[") and not first.endswith("]"))
        is_whole |= first.endswith(("[", ",")) and not is_lines
        return _json_rows(["".join(lines)] if is_whole else lines, reading, is_whole)
    return _csv_rows(head, lines, reading)


def _rows(place: str, read: Callable[[], Iterable[Item]]) -> list[Row]:
    try:
        return [(place, item) for item in read()]
    except InvalidInput as error:
        return [(place, error)]


def _json_rows(lines: Iterable[str], reading: Reading, is_whole: bool = False) -> Iterator[Row]:
    columns = lru_cache(256)(partial(Columns, reading=reading))
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        place = "the file" if is_whole else f"line {number}"
        try:
            found = _decode(line.lstrip("\ufeff").encode())
        except UnicodeError:
            yield place, InvalidInput(_WRONG_ENCODING)
        except (msgspec.DecodeError, RecursionError) as error:
            yield place, InvalidInput(str(error))
        else:
            listed = isinstance(found, list) or _listing(found) is not None
            for at, item in enumerate(_objects(found), 1):
                read = partial(_read_object, item, reading, columns)
                yield from _rows(f"{place}, record {at}" if listed else place, read)


def _decode(text: bytes) -> Any:
    try:
        return decode_mending(text)
    except msgspec.DecodeError:  # perhaps several pages, saved one after another
        return msgspec.json.Decoder().decode_lines(text)


def _listing(found: Any) -> Any:
    if not isinstance(found, dict) or "feedbackType" in found or "value" in found:
        return None
    if isinstance(found.get("feedback"), dict):
        return [found["feedback"]]
    return next((found[key] for key in _LISTINGS if isinstance(found.get(key), list)), None)


def _objects(found: Any) -> Iterator[Any]:
    """A record, a page of them, or a list of either."""
    for item in found if isinstance(found, list) else [found]:
        yield from [item] if (listed := _listing(item)) is None else listed


def _read_object(found: Any, reading: Reading, columns: Callable[[tuple[str, ...]], Columns]) -> Iterable[Item]:
    if not isinstance(found, dict):
        raise InvalidInput("expected a JSON object")
    if STATE in found:
        return [Record(found)]
    try:
        if not _OTLP.isdisjoint(found):
            return list(other_tools.otlp(found, reading))
        if other_tools.is_langfuse(found):
            return [other_tools.langfuse(found, reading)]
        if other_tools.is_open_webui(found):
            return [other_tools.open_webui(found, reading)]
    except InvalidInput:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidInput(f"this is not in the shape that its tool writes ({error})") from None
    if found.keys() >= {"linkStatus", "messages", "correction"}:
        reading.note(f"A dataset's {', '.join(_OF_DATASETS)} are left out: they come from traces and other records.")
        found = {key: value for key, value in found.items() if key not in _OF_DATASETS}
    return columns(tuple(found)).read(list(found.values()))


def _csv_rows(head: list[str], lines: Iterator[str], reading: Reading) -> Iterator[Row]:
    csv.field_size_limit(MAX_REQUEST_BYTES)
    skipped, delimiter, titles = _header(head, reading)
    if absent := [title for title in (*reading.columns, *reading.skipped) if folded(title) not in map(folded, titles)]:
        raise InvalidInput(f"there is no column {absent[0]!r}; the header has {', '.join(titles)}")
    columns = None if other_tools.is_langfuse(titles) else Columns(titles, reading, delimiter)

    def read(cells: list[str]) -> Iterable[Item]:
        if _UNDECODED.search("".join(cells)):
            raise InvalidInput(_WRONG_ENCODING)
        if any(map(str.strip, cells[len(titles) :])):
            raise InvalidInput("there are more cells than columns; text that holds the delimiter needs quotes")
        if columns:
            return columns.read(cells)
        return [other_tools.langfuse(dict(zip(titles, cells, strict=False)), reading, delimiter)]

    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        first = skipped + reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            last = skipped + reader.line_num
            place = f"line {first}" if last == first else f"lines {first} to {last}"
            yield place, InvalidInput(f"{error}; check the quotes")
        else:
            if _titles(cells) not in ([], titles):  # files that were joined repeat their header
                yield from _rows(f"line {first}", partial(read, cells))


def _header(head: list[str], reading: Reading) -> tuple[int, str, list[str]]:
    """The number of the header's last line, its delimiter and its titles. It is the row that names the most fields."""
    best, header = (False, 0, 0), (0, ",", list[str]())
    for delimiter in ",;\t|":
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        for titles in map(_titles, reader):
            fields = known_fields(titles, reading).values()
            rank = not {"value", "correction"}.isdisjoint(fields), len(fields), 0 if fields else len(titles)
            if rank > best:
                best, header = rank, (reader.line_num, delimiter, titles)
    if _UNDECODED.search("".join(header[2])):
        raise InvalidInput(_WRONG_ENCODING)
    if not best[0]:
        found = ", ".join(header[2])[:400]
        raise InvalidInput(
            f"expected JSON, or CSV with a column of values; name one of {found} with --column TITLE=value"
        )
    return header


def _titles(cells: list[str]) -> list[str]:
    titles = [cell.strip().lstrip("\ufeff") for cell in cells]
    while titles and not titles[-1]:
        titles.pop()
    return titles
