"""What reading any export request involves: its outline, its size and the items refused."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Literal

from google.protobuf.message import DecodeError

from otel_feedback.errors import InvalidInput, TooLarge
from otel_feedback.model.limits import MAX_REQUEST_ITEMS, MIB
from otel_feedback.otlp.views import ExportRequest

Signal = Literal["logs", "traces"]
_REASONS_SHOWN = 5
_TOO_MANY = f"a request may hold at most {MAX_REQUEST_ITEMS} log records or spans"
_WALKED_BYTES = 4 * MIB
_MOST_FIELDS = 7 * MAX_REQUEST_ITEMS  # each item may have a resource and a scope of its own, of three fields each
_FIXED_SIZES = {1: 8, 3: 0, 4: 0, 5: 4}  # by wire type


class Refusals:
    """The items of one request that were refused, by reason. Reasons never quote users' text."""

    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()

    def add(self, reason: object, count: int = 1) -> None:
        self.reasons[str(reason)] += count

    @property
    def count(self) -> int:
        return self.reasons.total()

    @property
    def message(self) -> str:
        shown = self.reasons.most_common(_REASONS_SHOWN)
        return "; ".join(reason if count == 1 else f"{reason} ({count} times)" for reason, count in shown)


def read_outline(body: bytes) -> Any:
    """The request as an `ExportRequest` view, its items still serialized."""
    if len(body) > _WALKED_BYTES and next(islice(_fields(body, 0, len(body), 3), _MOST_FIELDS, None), False):
        raise TooLarge(_TOO_MANY)
    try:
        request = ExportRequest.FromString(body)
    except DecodeError:
        raise InvalidInput("the body is not an OTLP export request") from None
    items = 0
    for resource in request.resources:
        items += sum(len(scope.items) or 1 for scope in resource.scopes) or 1
        if items > MAX_REQUEST_ITEMS:
            raise TooLarge(_TOO_MANY)
    return request


def _fields(body: bytes, at: int, end: int, levels: int) -> Iterator[bool]:
    """One for each field of the outline. Parsing millions of empty ones just to count them would take gigabytes."""
    with suppress(IndexError):  # the parser will say that it is cut short
        while at < end:
            yield True
            tag, at = _varint(body, at)
            size = _FIXED_SIZES.get(tag & 7)
            if size is None:
                number, at = _varint(body, at)
                size = number if tag & 7 else 0
                if size and levels > 1 and tag == (0x0A if levels == 3 else 0x12):
                    yield from _fields(body, at, at + size, levels - 1)
            at += size


def _varint(body: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number, at = number | (body[at] & 0x7F) << shift, at + 1
        if body[at - 1] < 0x80:
            break
    return number, at
