"""OTLP/JSON as protobuf.

`json_format` would read hex ids as base64, fail a whole request for one bad item, and take ten times as long.
"""

import base64
import json
from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_feedback.errors import InvalidInput
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.parsing import check_json_size
from otel_feedback.otlp.request import Refusals, Signal
from otel_feedback.otlp.views import ExportRequest

_Convert = Callable[[Any], Any]
_BAD_JSON = (TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_OUTLINES: dict[Signal, tuple[str, str, str, Any]] = {
    "logs": ("resourceLogs", "scopeLogs", "logRecords", logs_pb2.LogRecord),
    "traces": ("resourceSpans", "scopeSpans", "spans", trace_pb2.Span),
}
_CONVERTERS: dict[str, _Convert] = {}


def json_to_protobuf(signal: Signal, body: bytes) -> tuple[bytes, Refusals]:
    """A serialized export request, and the items that could not be read."""
    check_json_size(body)
    resources_key, scopes_key, items_key, item_type = _OUTLINES[signal]
    request, refusals = ExportRequest(), Refusals()
    try:
        # The standard parser lets a lone surrogate through, so that it costs only its own item.
        for resource in _objects(json.loads(body), resources_key):
            scopes = request.resources.add(
                resource=_serialize(Resource, resource.get("resource")),
                schema_url=(resource.get("schemaUrl") or "").encode(),
            ).scopes
            for scope in _objects(resource, scopes_key):
                items = scopes.add(
                    scope=_serialize(InstrumentationScope, scope.get("scope")),
                    schema_url=(scope.get("schemaUrl") or "").encode(),
                ).items
                for item in _objects(scope, items_key):
                    try:
                        items.append(_serialize(item_type, item))
                    except InvalidInput as error:
                        refusals.add(error)
                    except UnicodeError:
                        refusals.add("text holds a lone surrogate, which is not Unicode")
                    except _BAD_JSON:
                        refusals.add(f"an item of {items_key} has a field of the wrong type")
    except json.JSONDecodeError as error:
        raise InvalidInput(f"the body is not valid JSON: {error}") from None
    except _BAD_JSON:
        raise InvalidInput("the body is JSON, but not an OTLP export request") from None
    return request.SerializeToString(), refusals


def _objects(parent: Any, key: str) -> list[Any]:
    children = parent.get(key) or []
    if not isinstance(children, list):
        raise TypeError(key)
    return children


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
        return _hex_id if field.name.endswith("_id") else base64.b64decode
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
        return bytes.fromhex(normal_span_id(normal_trace_id(text)))
    except ValueError:
        raise InvalidInput("a traceId or spanId is not hex; other ids go in feedback.trace_id") from None


for _message_type in Resource, InstrumentationScope, logs_pb2.LogRecord, trace_pb2.Span:
    _converter(_message_type.DESCRIPTOR)  # now, so that no thread meets a half-made plan
