"""OTLP's AnyValue to and from the values of JSON."""

import base64
from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue


def read_value(value: AnyValue) -> Any:
    if plain := value.string_value or value.int_value:  # the usual cases, and quicker than asking which it is
        return plain
    match kind := value.WhichOneof("value"):
        case "kvlist_value":
            return read_attributes(value.kvlist_value.values)
        case "string_value" | "int_value" | "double_value" | "bool_value":
            return getattr(value, kind)
        case "array_value":
            return [read_value(item) for item in value.array_value.values[:]]
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None


def read_attributes(attributes: Sequence[KeyValue]) -> dict[str, Any]:
    return {attribute.key: read_value(attribute.value) for attribute in attributes[:]}


def write_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, dict):
        target.kvlist_value.SetInParent()
        for key, item in value.items():
            write_value(target.kvlist_value.values.add(key=key).value, item)
    elif value is not None:
        target.array_value.SetInParent()
        for item in value:
            write_value(target.array_value.values.add(), item)
