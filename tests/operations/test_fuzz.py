"""Our decoders, fed damaged copies of good input. Only our own errors may come out, and what goes in must read back.

FUZZ_ROUNDS and FUZZ_SEED make a longer or another run.
"""

import asyncio
import json
import os
import random
import re

import pytest
import yaml
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_feedback.api.operation import json_response
from otel_feedback.api.query_string import parse_query
from otel_feedback.context.span_view import describe_spans
from otel_feedback.edge.access import Access
from otel_feedback.edge.context import Edge
from otel_feedback.errors import ConfigError, InvalidInput, TooLarge
from otel_feedback.model.filters import FILTER_TYPES, parse_filter
from otel_feedback.model.parsing import decode_json
from otel_feedback.model.requests import BatchRequest, PageRequest
from otel_feedback.model.transfer import ImportRequest
from otel_feedback.otlp import request as outline
from otel_feedback.receivers import export as receiver
from otel_feedback.server.config import load_config
from otel_feedback.service.privacy.redaction import Redaction, Redactor
from otel_feedback.service.query import listing, traces
from otel_feedback.service.query.export import export as export_file
from otel_feedback.service.write import api_writes, bulk
from tests.support import wire

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 300)), os.environ.get("FUZZ_SEED", "1")
ODD = [None, True, 0, -1, 2**63, 2**64, 10**400, 1e308, -0.5, "", " ", "\0", "\ud800", "x" * 2000, "9" * 30, "NaN"]
ODD += ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", [], {}, [[]], [None], {"": {}}, "replace", "delete"]
THEN = 1_750_000_000 * 10**9
ATTRIBUTES = {
    "gen_ai.evaluation.explanation": "héllo", "feedback.tags": ["a"], "feedback.metadata": {"k": [1, {"x": 0.5}]},
    "feedback.version": THEN, "feedback.action": "replace", "feedback.review.status": "reviewed", "user.id": "u",
    "feedback.review.version": THEN, "feedback.derived": ["user.id"], "feedback.derived.version": 2,
}  # fmt: skip
MESSAGES = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "hi"}]}])
SPANS = wire.agent_run(message_id="m", attributes={"gen_ai.input.messages": MESSAGES, "tag.tags": ["t"]}, start_ns=THEN)
REQUESTS = {
    "logs": wire.logs(
        wire.rating("f", 1, ATTRIBUTES, trace_id=wire.TRACE, time_ns=THEN), wire.deletion("d", time_ns=THEN)
    ),
    "traces": wire.traces(*SPANS, resource={"service.name": "s"}),
}
RECORD = {"feedbackId": "f", "feedbackType": "t", "value": 1, "timestamp": "2026-01-01T00:00:00Z", "tags": ["a"]}
RECORD |= {"metadata": {"k": 1}, "traceId": wire.TRACE, "reviewStatus": "reviewed", "entityType": "agent"}


def export(core, *request):
    return asyncio.run(receiver.export(Edge(core, Access([])), *request))


def damaged_bytes(good):
    chance = random.Random(SEED)
    for _ in range(ROUNDS):
        data = bytearray(good)
        for _ in range(chance.randint(1, 3)):
            at, other = chance.randrange(len(data)), chance.randrange(len(good))
            if chance.random() < 0.7:
                data[at] = chance.choice([0, 0xFF, 0x80, data[at] ^ 1 << chance.randrange(8), good[other]])
            else:
                data[at : at + chance.randint(0, 8)] = good[other : other + chance.randint(1, 8)]
        yield bytes(data)


def damaged_json(good):
    def places(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(item, dict | list):
                yield from places(item)

    chance = random.Random(SEED)
    for _ in range(ROUNDS):
        document = json.loads(json.dumps(good))
        for parent, key in chance.sample(list(places(document)), chance.randint(1, 2)):
            parent[key] = chance.choice(ODD)
        yield json.dumps(document).encode()


def feed(decode, inputs):
    """Some inputs must get through and some be refused, or the damage tests nothing."""
    outcomes = set()
    for data in inputs:
        try:
            decode(data)
            outcomes.add("taken")
        except (InvalidInput, TooLarge):
            outcomes.add("refused")
        except Exception as error:
            error.add_note(f"input: {data!r}")
            raise
    assert outcomes == {"taken", "refused"}


def read_back(core):
    assert json_response(listing.page(core, "t", (), PageRequest(per_page=100))).body
    for kind in "jsonl", "csv", "dataset":
        list(export_file(core, "t", (), kind, False))
    with core.store.read("t") as reader:
        trace_ids = reader.arrivals("", 2**62, 10_000)[0]
    for key in trace_ids:
        assert json_response(describe_spans(key, traces.get_trace(core, "t", key))).body
        assert json_response(traces.conversation(core, "t", key, None)).body


@pytest.mark.parametrize("signal", REQUESTS)
@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_otlp(core, signal, encoding, monkeypatch):
    monkeypatch.setattr(outline, "_ROOMY_BYTES", 0)
    monkeypatch.setattr(outline, "SLICE_BYTES", 200)
    core.redactor = Redactor(Redaction(["hi"]), core.conventions.id_keys)
    for name, body in REQUESTS.items():
        export(core, "t", name, body)
    inputs = damaged_bytes(REQUESTS[signal])
    if encoding == "json":
        message = {"logs": ExportLogsServiceRequest, "traces": ExportTraceServiceRequest}[signal].FromString(
            REQUESTS[signal]
        )
        text = re.sub(r'"traceId": "[^"]*"', f'"traceId": "{wire.TRACE}"', json.dumps(MessageToDict(message)))
        inputs = damaged_json(json.loads(re.sub(r'"spanId": "[^"]*"', f'"spanId": "{wire.LLM_SPAN}"', text)))
    feed(lambda body: export(core, "t", signal, body, encoding == "json"), inputs)
    read_back(core)


def test_api_records_and_imported_lines(core):
    export(core, "t", "logs", REQUESTS["logs"])
    lines = list(map(json.loads, b"".join(export_file(core, "t", (), "jsonl", True)).splitlines()))
    feed(
        lambda body: api_writes.create_batch(core, "t", decode_json(body, BatchRequest)),
        damaged_json({"feedback": [RECORD]}),
    )
    feed(
        lambda body: bulk.import_records(core, "t", decode_json(body, ImportRequest)), damaged_json({"records": lines})
    )
    read_back(core)


def test_query_strings_and_filters(core):
    def query(filters):
        listing.page(core, "t", parse_filter(filters), PageRequest())

    text = b'tags=["a"]&timestamp[start]=2026-01-01&value={"min":1}&metadata.k=%F0%9F%91%8D&comment=x&unset=model'
    feed(lambda data: query(parse_query(data, FILTER_TYPES)), damaged_bytes(text))
    filters = parse_query(text, FILTER_TYPES) | {"timestamp": {"start": 1, "end": "2026-01-01"}, "label": ["a"]}
    feed(lambda body: query(decode_json(body)), damaged_json(filters))


def test_configuration(tmp_path):
    good = {
        "auth": {"keys": [{"name": "a", "key": "${env:K:-k}", "scopes": ["write"]}], "metrics_key": "m"},
        "exporters": {"otlp_http/x": {"endpoint": "http://127.0.0.1:1", "filter": {"tags": ["a"]}, "omit": ["tags"]}},
        "attributes": {"userId": "a.b"}, "types": {"t": {"min": 1, "max": 5}, "u": {"values": [1, "a"]}},
        "retention": {"feedback": "1d"}, "redaction": {"patterns": ["x+"], "replacement": "-"},
    }  # fmt: skip

    def load(data):
        (tmp_path / "config.yaml").write_bytes(data)
        try:
            load_config(tmp_path / "config.yaml")
        except ConfigError as error:
            raise InvalidInput(str(error)) from None

    feed(load, damaged_json(good))
    feed(load, damaged_bytes(yaml.safe_dump(good).encode()))
