import random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_feedback.errors import InvalidInput, TooLarge
from otel_feedback.otlp.spans import load_spans, split_traces
from tests.context.spans import SAMPLES, TRACE_ID, add_span, hex_id, new_request, set_attributes


def placed_spans(body):
    return sorted(
        (
            span.SerializeToString(),
            group.resource.SerializeToString(),
            group.schema_url,
            scope.scope.SerializeToString(),
            scope.schema_url,
        )
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    )


def test_chunks_hold_every_span_under_its_resource_and_scope():
    request, scope = new_request()
    request.resource_spans[0].schema_url, scope.schema_url = "resource-schema", "scope-schema"
    for number in range(1, 300):  # sizes on both sides of each varint length
        add_span(scope, number, {"text": "x" * (number if number < 150 else 16_100 + number)})
    body = request.SerializeToString() + b"".join(path.read_bytes() for path in SAMPLES.glob("*.pb"))
    chunks, refusals = split_traces(body, ())
    assert refusals.count == 0
    assert placed_spans(b"".join(chunk.data for chunk in chunks)) == placed_spans(body)
    for chunk in chunks:
        groups = ExportTraceServiceRequest.FromString(chunk.data).resource_spans
        ids = [span.trace_id.hex() for group in groups for scope in group.scope_spans for span in scope.spans]
        assert ids == [chunk.trace_id] * chunk.span_count


def test_a_chunk_names_its_messages_threads_and_start():
    request, scope = new_request()
    add_span(scope, 1, {"feedback.message.id": 41, "gen_ai.response.id": "r", "thread": ["no"]})
    add_span(scope, 2, {"thread": 7, "feedback.message.id": "x" * 2000}, start_time_unix_nano=9)
    add_span(scope, 3, {"thread": "[Scrubbed due to 'session']"}, start_time_unix_nano=5)
    [chunk], _ = split_traces(request.SerializeToString(), ["thread"])
    assert (chunk.message_ids, chunk.thread_ids, chunk.start_unix_nano) == (("41", "r"), ("7",), 5)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"trace_id": bytes(16)}, "trace id"),
        ({"trace_id": b"short"}, "trace id"),
        ({"span_id": bytes(8)}, "span id"),
        ({"span_id": b""}, "span id"),
        ({"name": "BROKEN"}, "UTF-8"),
        ({"trace_state": "BROKEN"}, "UTF-8"),
        ({"attributes": {"key": "BROKEN"}}, "UTF-8"),
        ({"attributes": {"BROKEN": 1}}, "UTF-8"),
        ({"events": [{"name": "BROKEN"}]}, "UTF-8"),
        ({"links": [{"trace_state": "BROKEN"}]}, "UTF-8"),
        ({"status": {"message": "BROKEN"}}, "UTF-8"),
    ],
)
def test_a_bad_span_is_refused_alone(fields, reason):
    request, scope = new_request()
    add_span(scope, 1)
    add_span(scope, 2, **fields)
    add_span(scope, 3)
    [chunk], refusals = split_traces(request.SerializeToString().replace(b"BROKEN", b"\xff" * 6), ())
    assert [span.span_id for span in load_spans(chunk.data)] == [hex_id(1), hex_id(3)]
    assert refusals.count == 1
    assert reason in refusals.message


def test_a_span_is_accepted_only_as_deep_as_any_reader_can_parse():
    request, scope = new_request()
    for levels in range(40, 56):
        value = add_span(scope, levels).attributes.add(key="deep").value
        for _ in range(levels):
            value = value.array_value.values.add()
        value.int_value = 1
    [chunk], refusals = split_traces(request.SerializeToString(), ())
    assert 0 < refusals.count == 16 - chunk.span_count
    assert len(placed_spans(chunk.data)) == chunk.span_count
    assert all(span.attributes["deep"] for span in load_spans(chunk.data))


@pytest.mark.parametrize("part", ["resource", "scope"])
def test_a_bad_resource_or_scope_costs_only_its_own_spans(part):
    request, scope = new_request()
    set_attributes(scope.scope if part == "scope" else request.resource_spans[0].resource, {"key": "BROKEN"})
    add_span(scope, 1)
    add_span(request.resource_spans.add().scope_spans.add(), 2)
    [chunk], refusals = split_traces(request.SerializeToString().replace(b"BROKEN", b"\xff" * 6), ())
    assert (chunk.span_count, refusals.count) == (1, 1)
    assert part in refusals.message


def test_a_body_that_is_no_request_is_refused():
    with pytest.raises(InvalidInput):
        split_traces(b"\xff\xff", ())


def test_a_huge_resource_is_not_copied_for_thousands_of_traces():
    request, scope = new_request()
    set_attributes(request.resource_spans[0].resource, {"big": "x" * 1_000_000})
    for number in range(1, 5000):
        add_span(scope, 1, trace_id=number.to_bytes(16))
    with pytest.raises(TooLarge, match="128 MiB"):
        split_traces(request.SerializeToString(), ())


def test_loading_ignores_the_order_and_repetition_of_chunks():
    chunks = []
    for number, name, end in (1, "early", 5), (1, "late", 9), (2, "a", 5), (2, "b", 5), (3, "only", 1):
        request, scope = new_request()
        add_span(scope, number, name=name, end_time_unix_nano=end)
        chunks.append(split_traces(request.SerializeToString(), ())[0][0].data)
    chance = random.Random(1)
    for _ in range(30):
        sent = chunks + chance.choices(chunks, k=3)
        chance.shuffle(sent)
        assert [span.name for span in load_spans(b"".join(sent))] == ["late", "b", "only"]


def test_stored_attributes_are_a_plain_mapping():
    attributes = {"text": "a", "empty": "", "zero": 0, "no": False, "list": [1, "b"], "map": {"k": 1.5}}
    request, scope = new_request()
    add_span(scope, 1, attributes).parent_span_id = bytes(8)
    [chunk], _ = split_traces(request.SerializeToString(), ())
    [span] = load_spans(chunk.data)
    assert span.attributes.get("absent") is None
    assert (dict(span.attributes), span.parent_id, chunk.trace_id) == (attributes, None, TRACE_ID.hex())
