"""How each attribute of a feedback log record is read and checked."""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import ENTITY_TYPES, FIELDS, REVIEW_STATUSES
from otel_feedback.model.validation import NORMAL_FORMS
from otel_feedback.otlp import wire
from otel_feedback.otlp.values import read_value

IGNORED = ""
PROBLEM = "!"  # the value has the wrong type
UNFIT = "?"  # it has the right one, but no record may hold it
_NOTHING, _NO_HEAD = (IGNORED, None), (IGNORED, -1, None)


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
_FIELD_READERS: dict[str, Callable[[Any], Any]] = {"tags": _texts, "metadata": _object, "scope": _object} | {
    name: _one_of(ENTITY_TYPES) for name in FIELDS if name.endswith("entity_type")
}
_READERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    **{key: (name, _FIELD_READERS.get(name, _text)) for key, name in wire.FIELD_OF_ATTRIBUTE.items()},
    wire.SCORE: ("value", _number),
    **{
        key: (key, reader)
        for key, reader in {
            wire.LABEL: _text,
            wire.TEXT: _text,
            wire.RESPONSE_ID: _text,
            wire.VERSION: _version,
            wire.ACTION: _one_of({"create", "replace"}),
            wire.CONTEXT_MODE: _one_of({"provided", "resolve"}),
            wire.DERIVED: _texts,
            wire.DERIVED_VERSION: _version,
            wire.DERIVED_LINK: _one_of({"linked", "ambiguous"}),
            wire.REVIEW_STATUS: _one_of(REVIEW_STATUSES),
            wire.REVIEW_VERSION: _version,
            **dict.fromkeys(wire.EVENT_NAME_ATTRIBUTES, str),
        }.items()
    },
}
NAMES = frozenset((IGNORED, PROBLEM, UNFIT, *(name for name, _ in _READERS.values())))
_SHORT_BYTES = 131  # 125 of text, and three tags with their lengths

# Ids differ from record to record, and parsing each would be half the cost of the decoder. But a KeyValue with short
# text is a head, which depends only on the key and the size, and then the text. So each head is parsed once.
_HEADS: dict[bytes, tuple[str, int, Callable[[Any], Any] | None]] = {}  # its name, the whole size, the normal form


class AttributeReader(dict[bytes, tuple[str, Any]]):
    """Maps a serialized KeyValue to a name and a checked value. Most repeat within a request.

    The name is the record's field, else the attribute itself, IGNORED, or PROBLEM or UNFIT with the reason.
    """

    def __init__(self) -> None:
        self._attribute = KeyValue()

    def __missing__(self, serialized: bytes) -> tuple[str, Any]:
        size = len(serialized)
        at = serialized[1] + 6 if size > 1 else 0
        name, known_size, normal_form = _HEADS.get(serialized[:at], _NO_HEAD)
        try:
            if size == known_size:
                text = serialized[at:].decode()
                found = name, normal_form(text) if normal_form else text
            else:
                self._attribute.ParseFromString(serialized)
                found = _read(self._attribute, serialized)
        except InvalidInput as error:
            found = UNFIT, str(error)
        self[serialized] = found
        return found


def _read(attribute: KeyValue, serialized: bytes) -> tuple[str, Any]:
    key = attribute.key
    if key not in _READERS or (value := read_value(attribute.value)) is None:
        return _NOTHING
    name, reader = _READERS[key]
    if name == "message_id" and value == "":
        return _NOTHING
    if reader is _text and _is_short_text(serialized, key, value):
        _HEADS[serialized[: len(key) + 6]] = name, len(serialized), NORMAL_FORMS.get(name)
    try:
        value = reader(value)
    except InvalidInput as error:
        return PROBLEM, f"{key} {error}"
    return name, NORMAL_FORMS[name](value) if name in NORMAL_FORMS else value


def _is_short_text(serialized: bytes, key: str, value: Any) -> bool:
    """And spelt in the usual way, with one byte for each length."""
    if type(value) is not str or len(serialized) - len(key) > _SHORT_BYTES:
        return False
    return serialized == KeyValue(key=key, value=AnyValue(string_value=value)).SerializeToString()
