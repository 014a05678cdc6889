"""Small traces to test with, live or as OTLP."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.rehydrate import Trace
from otel_feedback.model.record import FACT_FIELDS
from otel_feedback.otlp.spans import load_spans, split_traces
from otel_feedback.otlp.values import write_value
from otel_feedback.otlp.views import ExportRequest, StoredChunk

SAMPLES = Path(__file__).parent.parent / "data" / "traces"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
TRACE_ID = bytes(range(1, 17))
CHAT = {"gen_ai.operation.name": "chat"}


@dataclass
class LiveSpan:
    span_id: str
    parent_id: str | None = None
    attributes: dict = field(default_factory=dict)
    end_unix_nano: int = 2
    start_unix_nano: int = 1
    name: str = "span"
    resource: dict = field(default_factory=dict)
    has_remote_parent: bool = False
    failed: bool = False


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def tool(name):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


def chat(model):
    return CHAT | {"gen_ai.request.model": model}


def live(*spans, mapping=None):
    return Trace(spans, Conventions(mapping))


def hex_id(number):
    return f"{number:016x}"


def set_attributes(message, attributes):
    for key, value in attributes.items():
        write_value(message.attributes.add(key=key).value, value)


def add_span(scope, number, attributes=None, parent=0, **fields):
    fields = {"trace_id": TRACE_ID, "span_id": number.to_bytes(8), "end_time_unix_nano": 2} | fields
    span = scope.spans.add(parent_span_id=parent.to_bytes(8) if parent else b"", **fields)
    set_attributes(span, attributes or {})
    return span


def new_request():
    request = ExportTraceServiceRequest()
    return request, request.resource_spans.add().scope_spans.add()


def stored(body, mapping=None):
    """The largest trace in a request, as the server would read it back."""
    chunks, refusals = split_traces(body, ())
    assert refusals.count == 0
    return Trace(load_spans(max(chunks, key=lambda chunk: chunk.span_count).data), Conventions(mapping))


def content_chunk(logs):
    """An ExportLogsServiceRequest's records, as they are stored beside their trace's spans."""
    return StoredChunk(content=ExportRequest.FromString(logs).resources).SerializeToString()


def without_facts(context):
    return {name: value for name, value in context.items() if name not in FACT_FIELDS}


def stored_span(attributes, **fields):
    request, scope = new_request()
    add_span(scope, 1, attributes, **fields)
    return stored(request.SerializeToString())
