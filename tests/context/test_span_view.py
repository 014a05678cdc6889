import math

from otel_feedback.context.span_view import describe_spans
from tests.context.spans import SAMPLES, TRACE_ID, add_span, new_request, set_attributes, stored, stored_span, tool

MASTRA_KEYS = """traceId spanId parentSpanId name spanType isEvent startedAt endedAt entityType entityId
    entityName entityVersionId parentEntityVersionId rootEntityVersionId userId organizationId resourceId runId
    sessionId threadId requestId environment source serviceName experimentId attributes metadata tags scope links
    input output error requestContext createdAt updatedAt status"""


def test_a_mastra_span_reads_as_mastra_gives_it():
    root, child, *_ = describe_spans("t", stored((SAMPLES / "mastra.pb").read_bytes()))
    assert root.keys() >= {*MASTRA_KEYS.split(), "model", "messageId", "events"}
    assert (root["spanType"], root["status"], root["parentSpanId"]) == ("agent_run", "success", None)
    assert (root["startedAt"], root["metadata"]["userId"]) == ("2027-01-02T03:59:24.526Z", "user-dee-55")
    assert (root["input"], root["output"]["files"]) == ("東京の天気は？", [])
    assert (root["tags"], child["tags"], child["entityId"]) == (["experiment-a", "ja"], None, "weather-agent")


def test_a_failed_span_shows_its_error_events_and_links():
    request, scope = new_request()
    scope.scope.name, scope.scope.version = "library", "1.0"
    links = [{"trace_id": TRACE_ID, "span_id": b"12345678"}]
    span = add_span(scope, 1, tool("t"), status={"code": 2}, kind=3, links=links)
    raised = {"exception.type": "Timeout", "exception.message": "too slow"}
    set_attributes(span.events.add(name="exception", time_unix_nano=10**9), raised)
    [view] = describe_spans("t", stored(request.SerializeToString()))
    assert (view["spanType"], view["kind"], view["status"]) == ("tool_call", "client", "error")
    assert view["error"] == {"name": "Timeout", "message": "too slow", "stack": None}
    assert view["events"] == [{"name": "exception", "timestamp": "1970-01-01T00:00:01.000Z", "attributes": raised}]
    assert (view["links"][0]["traceId"], view["scope"]) == (TRACE_ID.hex(), {"library": "1.0"})


def test_odd_numbers_and_times_stay_valid():
    [view] = describe_spans("t", stored_span({"x": [math.nan, math.inf]}, start_time_unix_nano=2**64 - 1, kind=77))
    assert view["attributes"] == {"x": ["nan", "inf"]}
    assert view["startedAt"] == view["endedAt"] == "2554-07-21T23:34:33.709Z"
    [view] = describe_spans("t", stored_span({}, end_time_unix_nano=0))
    assert (view["status"], view["endedAt"]) == ("running", None)
