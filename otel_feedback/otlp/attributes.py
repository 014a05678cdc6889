"""How each attribute of a feedback log record is read and checked."""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import ENTITY_TYPES, FIELDS, REVIEW_STATUSES
from otel_feedback.otlp import wire
from otel_feedback.otlp.values import read_value

IGNORED = ""
PROBLEM = "!"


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
    key: (name, _FIELD_READERS.get(name, _text)) for key, name in wire.FIELD_OF_ATTRIBUTE.items()
} | {
    key: (key, reader)
    for key, reader in {
        wire.SCORE: _number,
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
}

# A KeyValue with short text is its key's field, four bytes that depend only on the size, and the text.
_NAME_OF_TEXT_KEY = {
    KeyValue(key=key).SerializeToString(): name for key, (name, reader) in _READERS.items() if reader is _text
}
_SHORT_TEXT_HEADS = {n + 4: KeyValue(value=AnyValue(string_value="x" * n)).SerializeToString()[:4] for n in range(126)}


class AttributeReader(dict[bytes, tuple[str, Any]]):
    """Maps a serialized KeyValue to a name and a checked value. Most repeat within a request.

    The name is the record's field, else the attribute itself, IGNORED, or PROBLEM with the reason as value.
    """

    def __missing__(self, serialized: bytes) -> tuple[str, Any]:
        # Ids differ from record to record, and parsing each would be half the cost of the decoder.
        at = serialized[1] + 2 if len(serialized) > 1 else 0
        name = _NAME_OF_TEXT_KEY.get(serialized[:at])
        if name and serialized[at : at + 4] == _SHORT_TEXT_HEADS.get(len(serialized) - at):
            found = name, serialized[at + 4 :].decode()
        else:
            found = _read(KeyValue.FromString(serialized))
        self[serialized] = found
        return found


def _read(attribute: KeyValue) -> tuple[str, Any]:
    known = _READERS.get(attribute.key)
    if known is None or (value := read_value(attribute.value)) is None:
        return IGNORED, None
    try:
        return known[0], known[1](value)
    except InvalidInput as error:
        return PROBLEM, f"{attribute.key} {error}"
