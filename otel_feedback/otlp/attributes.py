"""How each attribute of a feedback log record is read and checked."""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Action
from otel_feedback.model.record import (
    ENTITY_TYPES,
    FIELDS,
    LIST_FIELDS,
    NUMBER_FIELDS,
    REVIEW_STATUSES,
    Feedback,
    LinkStatus,
    ReviewStatus,
)
from otel_feedback.model.validation import NORMAL_FORMS
from otel_feedback.otlp import wire
from otel_feedback.otlp.values import read_value


def _text(value: Any) -> str:
    if type(value) is int:  # numeric user and message ids are common
        return str(value)
    if type(value) is not str:
        raise InvalidInput("must be text")
    return value


def _number(value: Any) -> Any:
    if not isinstance(value, (int, float)):
        raise InvalidInput(f"must be a number; text goes in {wire.TEXT}")
    return value


def _amount(value: Any) -> Any:
    if type(value) not in (int, float):
        raise InvalidInput("must be a number")
    return value


def _version(value: Any) -> int:
    # JavaScript has no 64-bit attribute, so its senders write a string or a double.
    digits = type(value) is str and value.isascii() and value.isdigit() and len(value) < 20
    if (digits or type(value) in (int, float)) and 0 <= (float(value) if digits else value) < 2**63:
        return int(value)
    raise InvalidInput("must be a whole number from 0 to 2^63")


def _one_of(choices: Collection[str]) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if type(value) is not str or value not in choices:
            raise InvalidInput(f"must be one of {', '.join(sorted(choices))}")
        return value

    return read


def _structure(kind: Any, description: str) -> Callable[[Any], Any]:
    """SDKs without structured attributes send JSON text instead."""

    decode, is_map = msgspec.json.Decoder(kind).decode, kind != list[str]

    def read(value: Any) -> Any:
        if is_map and type(value) is dict:
            return value
        try:
            return decode(value) if type(value) is str else msgspec.convert(value, kind)
        except (msgspec.DecodeError, RecursionError):
            raise InvalidInput(f"must be {description}, or that as JSON text") from None

    return read


_texts = _structure(list[str], "an array of text")
_object = _structure(dict[str, Any], "a map")
_FIELD_READERS: dict[str, Callable[[Any], Any]] = {
    "value": _number,
    **dict.fromkeys(LIST_FIELDS, _texts),
    **dict.fromkeys(NUMBER_FIELDS, _amount),
    "metadata": _object,
    "scope": _object,
    **{name: _one_of(ENTITY_TYPES) for name in FIELDS if name.endswith("entity_type")},
}


class Extras(msgspec.Struct, gc=False):
    """What a log record's attributes say beside the fields of the feedback."""

    version: int | None = None
    action: Action = "create"
    text: str | None = None
    response_id: str | None = None
    context_mode: str | None = None
    derived: list[str] | None = None
    derived_version: int = 0
    derived_link: LinkStatus = "linked"
    review_status: ReviewStatus | None = None
    review_version: int | None = None
    reviewer: str = ""
    event_name: str | None = None
    older_event_name: str | None = None
    problem: str | None = None  # why a value has the wrong type
    unfit: str | None = None  # why no record may hold a value of the right one
    ignored: None = None


# Attributes are read into a row: the arguments of Feedback, then those of Extras. Keywords would cost a tenth more.
_PLACES = {name: at for at, name in enumerate(FIELDS)}
_EXTRA_PLACES = {name: at for at, name in enumerate(Extras.__struct_fields__, len(FIELDS))}
BLANK_ROW: list[Any] = [
    None if field.default is msgspec.NODEFAULT else field.default
    for field in (*msgspec.structs.fields(Feedback), *msgspec.structs.fields(Extras))
]
_Form = Callable[[Any], Any] | None
_EXTRA_READERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    wire.VERSION: ("version", _version),
    wire.ACTION: ("action", _one_of({"create", "replace"})),
    wire.TEXT: ("text", _text),
    wire.RESPONSE_ID: ("response_id", _text),
    wire.CONTEXT_MODE: ("context_mode", _one_of({"provided", "resolve"})),
    wire.DERIVED: ("derived", _texts),
    wire.DERIVED_VERSION: ("derived_version", _version),
    wire.DERIVED_LINK: ("derived_link", _one_of({"linked", "ambiguous"})),
    wire.REVIEW_STATUS: ("review_status", _one_of(REVIEW_STATUSES)),
    wire.REVIEW_VERSION: ("review_version", _version),
    wire.REVIEWER: ("reviewer", _text),
    wire.EVENT_NAME: ("event_name", str),
    wire.OLDER_EVENT_NAME: ("older_event_name", str),
}
_READERS: dict[str, tuple[int, Callable[[Any], Any], _Form]] = {
    key: (_PLACES[name], _FIELD_READERS.get(name, _text), None if name == "trace_id" else NORMAL_FORMS.get(name))
    for key, name in (wire.FIELD_OF_ATTRIBUTE | {wire.SCORE: "value"}).items()
} | {key: (_EXTRA_PLACES[name], reader, None) for key, (name, reader) in _EXTRA_READERS.items()}
_NOTHING, _NO_HEAD = (_EXTRA_PLACES["ignored"], None), (0, -1, None)
_MOST_KEPT = 384  # by then it has those that repeat, and more ids would only crowd the processor's cache
_SHORT_BYTES = 131  # 125 of text, and three tags with their lengths

# Ids differ from record to record, and parsing each would be a fifth of the decoder's cost. But a KeyValue with short
# text is a head, which depends only on the key and the size, and then the text. So each head is parsed once.
_HEADS: dict[bytes, tuple[int, int, _Form]] = {}  # its place, the whole size, the normal form


class AttributeReader(dict[bytes, tuple[int, Any]]):
    """Maps a serialized KeyValue to its place in the row and its checked value. Most repeat within a request."""

    __slots__ = ("_attribute",)

    def __init__(self) -> None:
        self._attribute = KeyValue()

    def __missing__(self, serialized: bytes) -> tuple[int, Any]:
        size = len(serialized)
        at = serialized[1] + 6 if size > 1 else 0
        place, known_size, normal_form = _HEADS.get(serialized[:at], _NO_HEAD)
        try:
            if size == known_size:
                text = serialized[at:].decode()
                found = place, normal_form(text) if normal_form else text
            else:
                self._attribute.ParseFromString(serialized)
                found = _read(self._attribute, serialized)
        except InvalidInput as error:
            found = _EXTRA_PLACES["unfit"], str(error)
        if len(self) < _MOST_KEPT:
            self[serialized] = found
        return found


def _read(attribute: KeyValue, serialized: bytes) -> tuple[int, Any]:
    key = attribute.key
    if key not in _READERS or (value := read_value(attribute.value)) is None:
        return _NOTHING
    if key == wire.MESSAGE_ID and value == "":
        return _NOTHING
    place, reader, normal_form = _READERS[key]
    if reader is _text and _is_short_text(serialized, key, value):
        _HEADS[serialized[: len(key) + 6]] = place, len(serialized), normal_form
    try:
        value = reader(value)
    except InvalidInput as error:
        return _EXTRA_PLACES["problem"], f"{key} {error}"
    return place, normal_form(value) if normal_form else value


def _is_short_text(serialized: bytes, key: str, value: Any) -> bool:
    """And spelt in the usual way, with one byte for each length."""
    if type(value) is not str or len(serialized) - len(key) > _SHORT_BYTES:
        return False
    return serialized == KeyValue(key=key, value=AnyValue(string_value=value)).SerializeToString()
