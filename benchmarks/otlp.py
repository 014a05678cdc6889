"""The workload as OTLP requests. Protobuf is joined from cached pieces, which is many times faster than building it."""

import base64
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.workload import Record, Span
from otel_feedback.model.record import FIELDS
from otel_feedback.otlp import wire

REQUESTS = {"logs": ExportLogsServiceRequest, "traces": ExportTraceServiceRequest}

_ATTRIBUTES = {field.json_name: field.attribute for field in FIELDS.values() if field.attribute}
del _ATTRIBUTES["traceId"]
_LOG_ATTRIBUTE, _SPAN_ATTRIBUTE = 6, 9  # field numbers
_NS_PER_MS = 1_000_000


def logs(records: Iterable[Record], replace_at_ns: int | None = None) -> bytes:
    replacing = {wire.ACTION: "replace", wire.VERSION: replace_at_ns} if replace_at_ns else {}
    ending = _attributes(_LOG_ATTRIBUTE, replacing) + _field(12, wire.FEEDBACK_EVENT.encode())
    encoded = []
    for record in records:
        attributes = {_ATTRIBUTES[name]: value for name, value in record.items() if name in _ATTRIBUTES}
        value = record["value"]
        attributes |= {wire.TEXT: value} if isinstance(value, str) else {wire.SCORE: float(value)}
        start = _time(1, record["timestamp"]) + _field(9, bytes.fromhex(record["traceId"]))
        encoded.append(start + _attributes(_LOG_ATTRIBUTE, attributes) + ending)
    return _request(encoded)


def traces(spans: Iterable[Span]) -> bytes:
    return _request(
        _field(1, bytes.fromhex(span.trace_id))
        + _field(2, bytes.fromhex(span.span_id))
        + _field(4, bytes.fromhex(span.parent_id or ""))
        + _field(5, f"{span.operation} {span.agent}".encode())
        + _time(7, span.start_ms)
        + _time(8, span.end_ms)
        + _attributes(_SPAN_ATTRIBUTE, _span_attributes(span))
        for span in spans
    )


def as_json(signal: str, request: bytes) -> bytes:
    document = MessageToDict(REQUESTS[signal].FromString(request), use_integers_for_enums=True)
    outer, inner, items = (
        ("resourceLogs", "scopeLogs", "logRecords") if signal == "logs" else ("resourceSpans", "scopeSpans", "spans")
    )
    for item in document[outer][0][inner][0][items]:
        for name in item.keys() & {"traceId", "spanId", "parentSpanId"}:
            item[name] = base64.b64decode(item[name]).hex()
    return msgspec.json.encode(document)


def plain_attributes(span: Span) -> dict[str, Any]:
    """All but the input and output."""
    if span.operation == "invoke_agent":
        return {"gen_ai.agent.name": span.agent, "user.id": span.user, "gen_ai.conversation.id": span.trace_id[::-2]}
    if span.operation == "execute_tool":
        return {"gen_ai.tool.name": "search", "gen_ai.tool.call.id": f"call_{span.span_id[::-1]}"}
    return {
        "gen_ai.request.model": "large-2",
        "gen_ai.response.id": f"resp_{span.span_id[::-1]}",
        "gen_ai.usage.input_tokens": len(span.input),
        "gen_ai.usage.output_tokens": len(span.output),
    }


def _span_attributes(span: Span) -> dict[str, Any]:
    attributes = {"gen_ai.operation.name": span.operation, **plain_attributes(span)}
    if span.operation == "execute_tool":
        return attributes | {"gen_ai.tool.call.arguments": span.input, "gen_ai.tool.call.result": span.output}
    message = '[{"role":"%s","parts":[{"type":"text","content":"%s"}]}]'
    attributes["gen_ai.input.messages"] = message % ("user", span.input)
    attributes["gen_ai.output.messages"] = message % ("assistant", span.output)
    return attributes


def _request(items: Iterable[bytes]) -> bytes:
    """Logs and traces nest alike: request, resource, scope, item."""
    resource = _attributes(1, {"service.name": "assistant", "deployment.environment.name": "production"})
    return _field(1, _field(1, resource) + _field(2, b"".join([_field(2, item) for item in items])))


def _attributes(number: int, attributes: dict[str, Any]) -> bytes:
    return b"".join([(_pair if type(v) in (list, dict) else _cached_pair)(number, k, v) for k, v in attributes.items()])


def _pair(number: int, key: str, value: Any) -> bytes:
    return _field(number, _key(key) + _field(2, _value(value)))


_cached_pair = lru_cache(4096)(_pair)


@lru_cache(None)
def _key(key: str) -> bytes:
    return _field(1, key.encode())


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return _field(1, value.encode())
    if isinstance(value, int):
        return b"\x18" + _varint(value)
    if isinstance(value, float):
        return struct.pack("<Bd", 0x21, value)
    if isinstance(value, list):
        return _field(5, b"".join(_field(1, _value(item)) for item in value))
    return _field(6, _attributes(1, value))


def _time(number: int, unix_ms: int) -> bytes:
    return struct.pack("<BQ", number << 3 | 1, unix_ms * _NS_PER_MS)


def _field(number: int, content: bytes) -> bytes:
    return _head(number, len(content)) + content


@lru_cache(16_384)
def _head(number: int, size: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(size)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
