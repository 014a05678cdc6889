"""What reading any export request involves: its outline, its size, its slices and the items refused."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, chain, count, groupby, islice
from typing import Any, Literal

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_feedback.concurrency import BULK_TURN
from otel_feedback.errors import InvalidInput, TooLarge
from otel_feedback.model.limits import MAX_ITEM_BYTES, MAX_ITEM_VALUES, MAX_REQUEST_ITEMS, MIB
from otel_feedback.otlp.views import ExportRequest

Signal = Literal["logs", "traces"]
Placed = tuple[bytes, bytes, bytes | memoryview]
"""A span or log record, after its resource's group and its scope's, each serialized without its members."""

RESOURCES, MEMBERS = 1, 2  # field numbers: a request's resources; a resource's scopes or a scope's items
SLICE_BYTES = 4 * MIB
_REASONS_SHOWN = 5
_TOO_MANY = f"a request may hold at most {MAX_REQUEST_ITEMS} log records or spans"
_CROWDED = f"a span or log record may hold at most {MAX_ITEM_VALUES} attributes, events, links and members of lists"
_NOT_OTLP = "the body is not an OTLP export request"
_ROOMY_BYTES = 2 * MAX_ITEM_VALUES  # a value takes two bytes or more, so no smaller message can hold too many
_MOST_FIELDS = 7 * MAX_REQUEST_ITEMS  # each item may have a resource and a scope of its own, of three fields each
_FIXED_SIZES = {1: 8, 3: 0, 4: 0, 5: 4}  # by wire type
_LEVELS: dict[Signal, tuple[Any, Any, Any]] = {
    "logs": (logs_pb2.ResourceLogs, logs_pb2.ScopeLogs, logs_pb2.LogRecord),
    "traces": (trace_pb2.ResourceSpans, trace_pb2.ScopeSpans, trace_pb2.Span),
}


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
    """A slice as an `ExportRequest` view, its items still serialized."""
    try:
        request = ExportRequest.FromString(body)
    except DecodeError:
        raise InvalidInput(_NOT_OTLP) from None
    check_count(sum(len(scope.items) or 1 for scope in group.scopes) or 1 for group in request.resources)
    return request


def check_count(items_by_resource: Iterable[int]) -> None:
    if any(total > MAX_REQUEST_ITEMS for total in accumulate(items_by_resource)):
        raise TooLarge(_TOO_MANY)


def check_size(item_bytes: int) -> None:
    if item_bytes > MAX_ITEM_BYTES:
        raise InvalidInput(f"a span or log record may be at most {MAX_ITEM_BYTES // MIB} MiB")


def check_values(message: bytes | memoryview, message_type: Any) -> None:
    """Before parsing: an empty event is two bytes as sent, and fifty times that once parsed."""
    if len(message) > _ROOMY_BYTES:
        with suppress(DecodeError):  # the parser will stop there too, and refuse it
            if next(islice(_values(memoryview(message), message_type.DESCRIPTOR), MAX_ITEM_VALUES, None), False):
                raise InvalidInput(_CROWDED)


def slices(signal: Signal, body: bytes, refusals: Refusals) -> Iterable[bytes]:
    """The request as requests of a few MiB that are safe to parse, so that it is never held several times over.

    What makes all of it unfit is raised before the first.
    """
    if len(body) <= _ROOMY_BYTES or (len(body) <= SLICE_BYTES and _largest_part(body) <= _ROOMY_BYTES):
        return [body]
    try:
        placed = list(_place_items(signal, memoryview(body), refusals))
    except DecodeError:
        raise InvalidInput(_NOT_OTLP) from None
    check_count([len(placed)])
    return join_slices(placed)


def _largest_part(body: bytes) -> int:
    """The size of its largest resource, scope or item. The parser finds that ten times as fast as `_place_items`."""
    with BULK_TURN:  # an outline of empty resources takes thirty times its size
        groups = read_outline(body).resources
        scopes = (part for group in groups for scope in group.scopes for part in (scope.scope, *scope.items[:]))
        return max(map(len, chain((group.resource for group in groups), scopes)), default=0)


def join_slices(placed: Iterable[Placed]) -> Iterator[bytes]:
    """Serialized requests, each closed by the item that fills it."""
    batch: list[Placed] = []
    size, resource, scope = 0, None, None
    for one in placed:
        batch.append(one)
        size += len(one[2]) + (one[0] is not resource) * len(one[0]) + (one[1] is not scope) * len(one[1])
        resource, scope, _ = one
        if size >= SLICE_BYTES:
            yield _join(batch)
            batch, size = [], 0
    if batch:
        yield _join(batch)


def _join(batch: list[Placed]) -> bytes:
    parts: list[bytes | memoryview] = []
    for (resource, scope), members in groupby(batch, lambda one: one[:2]):
        items = [part for _, _, item in members for part in (header(MEMBERS, len(item)), item)]
        scope_size = len(scope) + sum(map(len, items))
        head = resource + header(MEMBERS, scope_size)
        parts += (header(RESOURCES, len(head) + scope_size), head, scope, *items)
    return b"".join(parts)


def _place_items(signal: Signal, body: memoryview, refusals: Refusals) -> Iterator[Placed]:
    """Walks the outline in place. The parser would copy it, and take gigabytes for millions of empty fields."""
    seen = count()

    def divide(message: memoryview, number: int) -> tuple[bytes, list[memoryview]]:
        head, members, member_tag = bytearray(), [], number << 3 | 2
        for tag, start, content, end in _fields(message):
            if next(seen) > _MOST_FIELDS:
                raise TooLarge(_TOO_MANY)
            if tag == member_tag:
                members.append(message[content:end])
                if len(members) > MAX_REQUEST_ITEMS:
                    raise TooLarge(_TOO_MANY)
            else:
                head += message[start:end]
        return bytes(head), members

    resource_type, scope_type, item_type = _LEVELS[signal]
    for group in divide(body, RESOURCES)[1]:
        resource, scopes = divide(group, MEMBERS)
        check_values(resource, resource_type)
        for scope, items in (divide(members, MEMBERS) for members in scopes):
            check_values(scope, scope_type)
            for item in items:
                try:
                    check_size(len(resource) + len(scope) + len(item))
                    check_values(item, item_type)
                except InvalidInput as error:
                    refusals.add(error)
                else:
                    yield resource, scope, item


def _values(message: memoryview, descriptor: Descriptor) -> Iterator[bool]:
    """One for each member of a repeated field, at any depth."""
    unread = [(message, descriptor)]
    while unread:
        message, descriptor = unread.pop()
        for at, (tag, _, content, end) in enumerate(_fields(message)):
            field = descriptor.fields_by_number.get(tag >> 3)
            # More fields than the type has are repeats or unknown, and cost as members do.
            if at >= len(descriptor.fields) or (field and field.is_repeated):
                yield True
            if field and field.message_type and tag & 7 == 2 and content < end:
                unread.append((message[content:end], field.message_type))


def _fields(message: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's tag, and where it starts, where its content does, and where it ends."""
    start = 0
    while start < len(message):
        tag, content = _varint(message, start)
        size = _FIXED_SIZES.get(tag & 7)
        if size is None:
            number, content = _varint(message, content)
            size = number if tag & 7 else 0
        if content + size > len(message) or not 8 <= tag < 1 << 32 or tag & 7 > 5:
            raise DecodeError
        yield tag, start, content, content + size
        start = content + size


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    number = shift = 0
    while shift < 70 and start < len(message):
        byte = message[start]
        number |= (byte & 0x7F) << shift
        start += 1
        if byte < 0x80:
            return number, start
        shift += 7
    raise DecodeError


def frame(number: int, message: bytes) -> bytes:
    """A message as a field of another. Joining bytes is several times faster than building messages."""
    return header(number, len(message)) + message


@lru_cache(maxsize=1 << 14)
def header(number: int, size: int) -> bytes:
    """The tag of a length-delimited field, then its size."""
    varints = []
    for value in number << 3 | 2, size:
        while value > 0x7F:
            varints.append(value & 0x7F | 0x80)
            value >>= 7
        varints.append(value)
    return bytes(varints)
