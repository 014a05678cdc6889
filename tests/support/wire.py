"""OTLP requests built from the published names, apart from the product's encoder."""

import time

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_feedback.otlp.values import write_value
from tests.support.tools import ROOT

SAMPLES = ROOT / "tests" / "data" / "traces"
TRACE, ROOT_SPAN, LLM_SPAN = "a1" * 16, "b1" * 8, "b2" * 8


def key_values(attributes):
    pairs = [KeyValue(key=key) for key, value in attributes.items() if value is not None]
    for pair in pairs:
        write_value(pair.value, attributes[pair.key])
    return pairs


def log(attributes, trace_id="", span_id="", time_ns=None, event="gen_ai.evaluation.result"):
    return LogRecord(
        event_name=event,
        time_unix_nano=time.time_ns() if time_ns is None else time_ns,
        trace_id=bytes.fromhex(trace_id),
        span_id=bytes.fromhex(span_id),
        attributes=key_values(attributes),
    )


def rating(feedback_id, value=5, attributes=None, **fields):
    named = {"feedback.id": feedback_id, "gen_ai.evaluation.name": "rating", "gen_ai.evaluation.score.value": value}
    return log(named | (attributes or {}), **fields)


def deletion(feedback_id, **fields):
    return log({"feedback.id": feedback_id}, event="feedback.deleted", **fields)


def logs(*records, resource=None):
    group = {"resource": {"attributes": key_values(resource or {})}, "scope_logs": [{"log_records": records}]}
    return ExportLogsServiceRequest(resource_logs=[group]).SerializeToString()


def span(span_id, attributes=None, trace_id=TRACE, parent="", name="span", start_ns=None):
    start_ns = start_ns or time.time_ns()
    return Span(
        trace_id=bytes.fromhex(trace_id),
        span_id=bytes.fromhex(span_id),
        parent_span_id=bytes.fromhex(parent),
        name=name,
        start_time_unix_nano=start_ns,
        end_time_unix_nano=start_ns + 1000,
        attributes=key_values(attributes or {}),
    )


def agent_run(trace_id=TRACE, agent="helper", message_id=None, attributes=None, **fields):
    """An agent's span and its model call."""
    own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent} | (attributes or {})
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model-1", "gen_ai.response.id": message_id}
    return [span(ROOT_SPAN, own, trace_id, **fields), span(LLM_SPAN, call, trace_id, ROOT_SPAN, **fields)]


def traces(*spans, resource=None):
    group = {"resource": {"attributes": key_values(resource or {})}, "scope_spans": [{"spans": spans}]}
    return ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()
