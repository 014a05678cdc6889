"""Values, numbers and times as people type them and spreadsheets save them."""

import re
from datetime import UTC, datetime, timedelta

from dateutil import parser

from otel_feedback.cli.importing.rows import DateOrder, Reading
from otel_feedback.csv_cells import UNCLEAR_NUMBER, read_value
from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import Value

_THUMBS = {
    **dict.fromkeys(("👍", "up", "thumbsup", "thumbup", "upvote"), 1),
    **dict.fromkeys(("👎", "down", "thumbsdown", "thumbdown", "downvote"), -1),
}
# In any other type these may well be categories.
_VERDICTS = {
    **dict.fromkeys(("yes", "good", "like", "positive"), 1),
    **dict.fromkeys(("no", "bad", "dislike", "negative"), -1),
}
_NOT_SPELLING = re.compile("[\\s_\\-\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")  # with an emoji's style and skin tone
_DECIMAL_COMMA = re.compile(r"[-+−]?\d*,\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")
_SPACED_DATE = re.compile(r"^(\d{1,2}) (\d{1,2}) (?=\d)")
_SERIAL_DAY, _UNIX_TIME = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?"), re.compile(r"1\d{9}(?:\.\d+)?|1\d{12}")
_UNLIKE_DAYS = datetime(2000, 1, 1), datetime(2004, 3, 3)
_DAY_ZERO = datetime(1899, 12, 30)  # of a spreadsheet's serial days


def folded(text: str) -> str:
    """A title or a word, whatever its case and spacing."""
    return _NOT_SPELLING.sub("", text.casefold())


def word_key(word: str) -> str:
    """One spelling for a value that --value gives a meaning. A number keeps its sign."""
    value = read_value(word) if any(map(str.isdigit, word)) else word
    return (folded(word) or word.strip()) if isinstance(value, str) else str(value)


def meant(value: object, reading: Reading) -> Value | None:
    """What --value says that it means."""
    return reading.meanings.get(word_key(str(value))) if reading.meanings else None


def thumb(cell: str, feedback_type: str) -> int | None:
    word = folded(cell)
    return _THUMBS.get(word) or (_VERDICTS.get(word) if "thumb" in feedback_type.casefold() else None)


def value_in(cell: str, delimiter: str) -> Value:
    value = _plain(cell, delimiter)
    if isinstance(value, str) and UNCLEAR_NUMBER.fullmatch(value):
        raise InvalidInput(f"write {cell!r} as a plain number such as 4.5, or say what it means with --value", "value")
    return value


def amount_in(cell: str, column: str, delimiter: str) -> Value:
    amount = _plain(cell, delimiter)
    # Where the comma is not the delimiter, 1.250 may be a thousand and more.
    if isinstance(amount, str) or (delimiter != "," and _GROUPED.fullmatch(cell)):
        raise InvalidInput(f"write {cell!r} as a plain number, with no unit or thousands separator", column)
    return amount


def _plain(cell: str, delimiter: str) -> Value:
    """Spreadsheets save with semicolons just where the comma is the decimal mark."""
    if _DECIMAL_COMMA.fullmatch(cell) and (delimiter == ";" or (delimiter != "," and not _GROUPED.fullmatch(cell))):
        return read_value(cell.replace(",", "."))
    return read_value(cell)


def time_in(cell: str, reading: Reading) -> datetime:
    try:
        instant = _instant(" ".join(cell.strip('"').split()), reading.date_order)
    except InvalidInput:
        raise
    except (ValueError, OverflowError):
        raise InvalidInput(f"{cell!r} is not a whole date; write it as in 2026-03-14 14:30", "timestamp") from None
    if not (instant.tzinfo or reading.zone):
        raise InvalidInput(f"{cell!r} has no offset; say its zone with --timezone", "timestamp")
    return instant if instant.tzinfo else instant.replace(tzinfo=reading.zone)


def _instant(text: str, order: DateOrder | None) -> datetime:
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if _SERIAL_DAY.fullmatch(text):
        return _DAY_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = _NUMERIC_DATE.sub(lambda date: _year_first(date, order), _SPACED_DATE.sub(r"\1/\2/", text), 1)
    # dateutil would read GMT+2 as POSIX does, two hours behind, and fill a missing part from its default.
    text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)", "", text)
    first, second = (parser.parse(text, default=default, tzinfos=_offset) for default in _UNLIKE_DAYS)
    if first != second:
        raise ValueError(text)
    return first  # type: ignore[no-any-return]


def _year_first(date: re.Match[str], order: DateOrder | None) -> str:
    parts = int(date[1]), int(date[3]), int(date[4])
    if order is None:
        if parts[0] != parts[1] and max(parts[:2]) <= 12:
            raise InvalidInput(f"{date[0]!r} can be read two ways; give --date-order dmy or mdy", "timestamp")
        order = "dmy" if parts[0] > 12 else "mdy"
    year, month, day = (parts[order.index(part)] for part in "ymd")
    try:
        return datetime(year + 2000 * (year < 100), month, day).date().isoformat()
    except ValueError:
        raise InvalidInput(f"{date[0]!r} is not a date in the order {order}", "timestamp") from None


def _offset(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise InvalidInput(f"{name} names different zones in different places; write an offset", "timestamp")
    return offset_s
