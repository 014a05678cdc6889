"""OTLP/JSON as protobuf.

`json_format` would read hex ids as base64, fail a whole request for one bad item, and take ten times as long.
"""

import base64
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_feedback.errors import InvalidInput
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.parsing import check_json_size, decode_mending
from otel_feedback.otlp.request import Placed, Refusals, Signal, check_count, check_size, check_values, join_slices
from otel_feedback.otlp.views import ResourceItems, ScopeItems

_Convert = Callable[[Any], Any]
_Object = dict[str, msgspec.Raw]  # its values stay in the body, unread
_BAD_JSON = (TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_OUTLINES: dict[Signal, tuple[str, str, str, Any]] = {
    "logs": ("resourceLogs", "scopeLogs", "logRecords", logs_pb2.LogRecord),
    "traces": ("resourceSpans", "scopeSpans", "spans", trace_pb2.Span),
}
_BARE_NUMBER = re.compile(rb'("doubleValue"\s*:\s*)(NaN|-?Infinity)')  # as Python's `json` writes them
_CONVERTERS: dict[str, _Convert] = {}


def json_slices(signal: Signal, body: bytes, refusals: Refusals) -> Iterator[bytes]:
    """The request as serialized ones of a few MiB. Its items are read only as their slice is asked for."""
    check_json_size(body)
    try:
        scopes = list(_read_scopes(signal, decode_mending(_BARE_NUMBER.sub(rb'\1"\2"', body), _Object)))
    except InvalidInput:
        raise
    except (msgspec.DecodeError, *_BAD_JSON) as error:
        if type(error) is msgspec.DecodeError:  # its subclass is for JSON of the wrong shape
            raise InvalidInput(f"the body is not valid JSON: {error}") from None
        raise InvalidInput("the body is JSON, but not an OTLP export request") from None
    check_count(len(items) for _, _, items in scopes)
    return join_slices(_read_items(signal, scopes, refusals))


def _read_scopes(signal: Signal, request: _Object) -> Iterator[tuple[bytes, bytes, list[msgspec.Raw]]]:
    resources_key, scopes_key, items_key, _ = _OUTLINES[signal]
    if request and not request.keys() & _spellings(resources_key):
        raise InvalidInput(f"the body has no {resources_key}, so it is not an OTLP export request for {signal}")
    for resource in _member(request, resources_key, list[_Object] | None) or ():
        resource_head = _head(ResourceItems, "resource", Resource, resource)
        for scope in _member(resource, scopes_key, list[_Object] | None) or ():
            items = _member(scope, items_key, list[msgspec.Raw] | None) or []
            yield resource_head, _head(ScopeItems, "scope", InstrumentationScope, scope), items


def _head(outline: Any, key: str, message_type: Any, group: _Object) -> bytes:
    schema_url = (_member(group, "schemaUrl") or "").encode()
    head = outline(schema_url=schema_url, **{key: _serialize(message_type, _member(group, key))})
    return bytes(head.SerializeToString())


def _member(parent: _Object, key: str, kind: Any = Any) -> Any:
    raw = next((parent[spelling] for spelling in _spellings(key) if spelling in parent), None)
    return None if raw is None else decode_mending(raw, kind)


@cache
def _spellings(key: str) -> tuple[str, str]:
    """OTLP's own, and the field's name in protobuf, which its parsers take too."""
    return key, re.sub("([A-Z])", r"_\1", key).lower()


def _read_items(
    signal: Signal, scopes: list[tuple[bytes, bytes, list[msgspec.Raw]]], refusals: Refusals
) -> Iterator[Placed]:
    *_, items_key, item_type = _OUTLINES[signal]
    for resource, scope, items in scopes:
        for item in items:
            try:
                check_size(len(resource) + len(scope) + len(item))
                serialized = _serialize(item_type, decode_mending(item))
                check_values(serialized, item_type)
            except InvalidInput as error:
                refusals.add(error)
            except (UnicodeError, msgspec.DecodeError):
                refusals.add(f"an item of {items_key} has text that is not UTF-8, or a number out of range")
            except _BAD_JSON:
                refusals.add(f"an item of {items_key} has a field of the wrong type")
            else:
                yield resource, scope, serialized


def _serialize(message_type: Any, fields: Any) -> bytes:
    return bytes(message_type(**_converter(message_type.DESCRIPTOR)(fields or {})).SerializeToString())


def _converter(descriptor: Descriptor) -> _Convert:
    """From a JSON object to the keywords of the message's constructor. Unknown keys are passed over."""
    if known := _CONVERTERS.get(descriptor.full_name):
        return known
    plan: dict[str, tuple[str, _Convert]] = {}

    def convert(fields: Any) -> dict[str, Any]:
        keywords = {}
        for key, value in fields.items():
            if value is not None and (step := plan.get(key)):
                keywords[step[0]] = step[1](value)
        return keywords

    _CONVERTERS[descriptor.full_name] = convert  # before its fields, which may hold it again
    for field in descriptor.fields:
        one = _field_converter(field)
        plan[field.json_name] = plan[field.name] = field.name, _each(one) if field.is_repeated else one
    return convert


def _each(convert: _Convert) -> _Convert:
    return lambda values: list(map(convert, values))


def _field_converter(field: FieldDescriptor) -> _Convert:
    if field.message_type:
        return _converter(field.message_type)
    if field.type == FieldDescriptor.TYPE_BYTES:
        normal = normal_trace_id if field.name == "trace_id" else normal_span_id
        return (lambda text: _hex_id(normal(text))) if field.name.endswith("_id") else base64.b64decode
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return float
    if field.cpp_type in (
        FieldDescriptor.CPPTYPE_STRING,
        FieldDescriptor.CPPTYPE_BOOL,
        FieldDescriptor.CPPTYPE_ENUM,
    ):
        return _unchanged
    return _integer


def _unchanged(value: Any) -> Any:
    return value


def _integer(value: Any) -> Any:
    return int(value) if isinstance(value, str) or (isinstance(value, float) and value.is_integer()) else value


def _hex_id(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InvalidInput("a traceId or spanId is not hex; other ids go in feedback.trace_id") from None


for _message_type in Resource, InstrumentationScope, logs_pb2.LogRecord, trace_pb2.Span:
    _converter(_message_type.DESCRIPTOR)  # now, so that no thread meets a half-made plan
