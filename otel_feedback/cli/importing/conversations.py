"""A file's own question and answer, as a small trace. Deletion, redaction and every view then treat it as any other."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from otel_feedback.cli.importing.rows import Reading, Record
from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import digest
from otel_feedback.model.ids import id_bytes, normal_span_id, normal_trace_id
from otel_feedback.model.parsing import convert
from otel_feedback.model.span_attributes import MESSAGE_ID
from otel_feedback.model.times import NS_PER_MS, from_ms, to_ms

_Json = dict[str, Any]


def with_span(record: Record, texts: dict[str, int], reading: Reading) -> tuple[_Json, _Json]:
    """The record's fields, naming the trace, and its one span in OTLP JSON. Equal answers get equal ids.

    `texts` remembers which conversation the file gave for each trace id of its own.
    """
    fields, conversation = record
    asked = len(conversation) - (conversation[-1].role == "assistant")
    messages = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in conversation]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": msgspec.json.encode(messages[:asked]).decode(),
        "gen_ai.output.messages": msgspec.json.encode(messages[asked:]).decode(),
        # The text must go when its person is erased, and the author is as a rule the one who asked.
        "user.id": fields.get("userId") or fields.get("feedbackUserId"),
        "feedback.context.organization_id": fields.get("organizationId"),
        "gen_ai.conversation.id": fields.get("threadId"),
        "gen_ai.response.model": fields.get("model"),
        MESSAGE_ID: fields.get("messageId"),
    }
    ids, now = digest(attributes).hex(), from_ms(time.time_ns() // NS_PER_MS)
    began = convert(fields.get("timestamp", now), datetime, path="timestamp")
    if began.tzinfo is None:
        raise InvalidInput("timestamp needs a time zone", "timestamp")
    span = {
        "traceId": ids[:32],
        "spanId": ids[32:48],
        "name": "imported answer",
        "startTimeUnixNano": str(to_ms(began) * NS_PER_MS),
        "attributes": [{"key": key, "value": {"stringValue": str(text)}} for key, text in attributes.items() if text],
    }
    trace_id, span_id = normal_trace_id(str(fields.get("traceId"))), normal_span_id(str(fields.get("spanId")))
    if id_bytes(trace_id, 16) and texts.setdefault(trace_id, text := hash(tuple(conversation))) == text:
        reading.note("Where a row's trace is stored already, the trace's text is used, and the row's is left out.")
        span |= {"traceId": trace_id, "parentSpanId": ids[48:]}  # so it gives way to the real root, if that comes
        if id_bytes(span_id, 8):
            span["spanId"] = span_id
        return fields, span
    metadata = {}
    if own := {name: fields[name] for name in ("traceId", "spanId") if name in fields}:
        reading.note("A traceId that is not hex, or that an earlier row gave to another answer, is kept in metadata.")
        metadata["metadata"] = (fields.get("metadata") or {}) | own
    return fields | metadata | {"traceId": span["traceId"], "spanId": None}, span


def request_of(spans: Iterable[Any]) -> _Json:
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "otel-feedback import"}, "spans": list(spans)}]}]}
