"""Records to and from the gRPC service's messages."""

from datetime import UTC
from typing import Any

from google.protobuf import struct_pb2
from google.protobuf.timestamp_pb2 import Timestamp

from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import FIELDS, Feedback
from otel_feedback.model.requests import SERVER_SET_FIELDS
from otel_feedback.v1 import feedback_pb2 as pb

_ENUM_FIELDS = ("review_status", "link_status")


def to_message(record: Feedback) -> pb.Feedback:
    fields = {name: value for name in FIELDS if (value := getattr(record, name)) is not None}
    del fields["source"]
    fields["text_value" if isinstance(record.value, str) else "number_value"] = fields.pop("value")
    for name in _ENUM_FIELDS:
        fields[name] = f"{name}_{fields[name]}".upper().replace("-", "_")
    for name in fields.keys() & {"metadata", "scope"}:
        content, fields[name] = fields[name], struct_pb2.Struct()
        fields[name].update(content)
    return pb.Feedback(**fields)


def to_fields(message: pb.Feedback) -> dict[str, Any]:
    """The fields that are set, as the HTTP API takes them."""
    fields = {}
    for field, value in message.ListFields():
        name = "value" if field.name in ("number_value", "text_value") else FIELDS[field.name].json_name
        if name in SERVER_SET_FIELDS:
            continue
        if field.enum_type:
            value = enum_text(message, field.name)
        elif isinstance(value, Timestamp):
            try:
                value = value.ToDatetime(UTC)
            except (ValueError, OverflowError):
                raise InvalidInput("not a valid time", f"feedback.{name}") from None
        fields[name] = list(value) if field.is_repeated else plain(value)
    return fields


def enum_text(message: Any, name: str) -> str | None:
    """An enum field in the HTTP API's spelling; None if it is unspecified."""
    number = getattr(message, name)
    known = message.DESCRIPTOR.fields_by_name[name].enum_type.values_by_number.get(number)
    if known is None:
        raise InvalidInput(f"{number} is not one of its values", name)
    return str(known.name).lower().removeprefix(f"{name}_").replace("_", "-") if number else None


def plain(value: Any) -> Any:
    """A Struct as JSON values. It has only doubles, so whole numbers become integers again."""
    if isinstance(value, struct_pb2.Value):
        kind = value.WhichOneof("kind")
        return None if kind in (None, "null_value") else plain(getattr(value, str(kind)))
    if isinstance(value, struct_pb2.Struct):
        return {key: plain(item) for key, item in sorted(value.fields.items())}
    if isinstance(value, struct_pb2.ListValue):
        return list(map(plain, value.values))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
