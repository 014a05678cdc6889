import subprocess
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from otel_feedback import AsyncFeedbackClient, FeedbackClient, errors
from otel_feedback.client.fields import Fields, Filters, json_name
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.record import FIELDS
from tests.support import wire
from tests.support.docs import code_blocks, run_example

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("key", ["plain", "a/b?c#d %2F", "..", "aggregate", "日本語", "x/review-status"])
def test_a_record_can_be_created_read_replaced_reviewed_and_deleted(client, key):
    assert client.create("thumbs", False, feedback_id=key, tags=["a"], timestamp=NOON).feedback_id == key
    record = client.get(key)
    assert (record.value, record.tags, record.timestamp) == (-1, ["a"], NOON)
    client.replace(msgspec.structs.replace(record, value=1))
    reviewed = client.review(key)
    assert (reviewed.value, reviewed.review_status) == (1, "reviewed")
    client.delete(key)
    assert client.get(key) is None


def test_batches_have_no_size_limit_and_name_rejected_records(client):
    records = [{"feedback_type": "rating", "value": n} for n in range(1100)]
    records[1050]["feedback_type"] = ""
    result = client.create_many(records)
    assert (result.success, len(result.data), [r.index for r in result.rejected]) == (False, 1099, [1050])
    client.delete(written.feedback_id for written in result.data[1:])
    assert client.page().pagination.total == 1


def test_filters_reach_the_server_whatever_their_text(client):
    wanted = {"tags": ['["x"]'], "comment": "50% & more", "metadata": {"plan": "pro"}, "entity_name": "{}"}
    key = client.create('["a"]', '["b"]', timestamp=NOON, **wanted).feedback_id
    client.create("a", 3, tags=["x"], model="m")
    for filters in [
        *({name: value} for name, value in wanted.items()),
        {"feedback_type": '["a"]'},
        {"feedback_type": ['["a"]', "other"]},
        {"tags": '["x"]'},
        {"label": '["b"]'},
        {"metadata_key": "plan"},
        {"unset": "model"},
        {"until": timedelta(hours=1)},
        {"since": NOON, "until": NOON},
    ]:
        assert [record.feedback_id for record in client.iterate(**filters)] == [key], filters
    assert [record.value for record in client.iterate(value={"min": 2})] == [3]
    assert client.page(feedback_type=[]).feedback == []


def test_analytics_and_discovery(client):
    for value, model in (1, "a"), (2, "a"), (6, "b"):
        client.create("rating", value, model=model, timestamp=NOON, environment="prod")
    assert client.aggregate("rating").value == 3
    groups = client.breakdown("rating", "model", "sum").groups
    assert [(group.dimensions, group.value) for group in groups] == [({"model": "b"}, 6), ({"model": "a"}, 3)]
    [point] = client.time_series("rating", "1h", model="a").series[0].points
    assert (point.time, point.value) == (NOON, 1.5)
    assert client.percentiles("rating", [0.5]).series[0].points[0].value == 2
    assert client.discover("environments") == ["prod"]
    assert client.feedback_types()[0]["count"] == 3
    assert client.capabilities()["capabilities"]["feedback"] is True


def test_a_comparison_without_a_range_covers_the_last_day_or_week(client):
    for value, hours in (1, 1), (10, 30), (100, 200), (1000, 400):
        client.create("rating", value, timestamp=datetime.now(UTC) - timedelta(hours=hours))

    def sums(**options):
        result = client.aggregate("rating", "sum", **options)
        return result.value, result.previous_value

    assert sums(compare="previous_day") == (1, 10)
    assert sums(compare="previous_week") == (11, 100)
    assert sums(compare="previous_week", until=timedelta(weeks=1)) == (100, 1000)
    assert sums(compare="previous_period", since=timedelta(hours=20)) == (1, 10)
    with pytest.raises(errors.InvalidInput, match="needs the start"):
        sums(compare="previous_period")


def test_traces_can_be_read_and_deleted(client, api):
    api.send("traces", wire.traces(*wire.agent_run()))
    key = client.create("rating", 5, trace_id=wire.TRACE).feedback_id
    assert len(client.get_trace(wire.TRACE)["spans"]) == 2
    client.delete_traces([wire.TRACE], organization_id="another")
    with pytest.raises(errors.InvalidInput):
        client.delete(key, organization_id=None)
    assert client.get(key).entity_name == "helper"
    client.delete_traces(wire.TRACE)
    assert client.get(key) is None


def test_failures_are_the_packages_errors(client, connect, api):
    client.create("rating", 1, feedback_id="a")
    for kind, call in [
        (errors.NotFound, lambda: client.review("nobody")),
        (errors.Conflict, lambda: client.replace(msgspec.structs.replace(client.get("a"), timestamp=NOON))),
        (errors.Unauthenticated, lambda: connect(api.url, "wrong").page()),
        (errors.InvalidInput, lambda: client.page(colour="red")),
        (errors.InvalidInput, lambda: client.page(since=datetime(2026, 1, 1))),
        (errors.InvalidInput, lambda: client.create("rating", 1, coment="misspelt")),
        (errors.InvalidInput, lambda: client.create("rating", float("nan"))),
        (errors.InvalidInput, lambda: client.create("rating", 1, metadata={"a": object()})),
        (errors.ConfigError, lambda: FeedbackClient("localhost:4318")),
    ]:
        with pytest.raises(kind):
            call()
    with pytest.raises(errors.InvalidInput) as raised:
        client.create("rating", 1, entity_type="robot")
    assert raised.value.field == "feedback.entityType"


def test_a_retry_after_a_lost_answer_writes_once(connect, stand_in, api):
    bodies = []

    def lose_the_first_answer(request):
        bodies.append(request.body)
        reply = api.http.post("/feedback", content=request.body)
        return (200, reply.content, {}) if len(bodies) > 1 else None

    connect(stand_in(lose_the_first_answer)).create("rating", 5)
    assert (len(bodies), len(set(bodies)), api.total()) == (2, 1, 1)


def test_retries_end_and_a_raw_write_gets_none(connect, stand_in):
    calls = []
    client = connect(stand_in(lambda request: calls.append(request.command) or (503, b"<html>", {})), retries=1)
    for method in "GET", "POST":
        with pytest.raises(errors.Unavailable, match="HTTP 503"):
            client.request(method, "/anything")
    assert calls == ["GET", "GET", "POST"]


def test_a_cut_export_raises(connect, stand_in):
    client = connect(stand_in(lambda _: (200, b"3\r\n{}\n\r\n", {"transfer-encoding": "chunked"})))
    with pytest.raises(errors.Unavailable, match="cut short"):
        list(client.export())


def test_the_typed_keywords_are_the_records_fields_and_filters():
    given_otherwise = {"feedback_type", "value", "source", "link_status", "updated_at", "revision", "reviewed_by"}
    assert set(Fields.__annotations__) == set(FIELDS) - given_otherwise
    assert set(map(json_name, Filters.__annotations__)) - {"since", "until"} == set(FILTER_TYPES) - {"source"}


def test_both_clients_have_the_same_calls():
    assert {n for n in set(dir(FeedbackClient)) ^ set(dir(AsyncFeedbackClient)) if n[0] != "_"} == {"close", "aclose"}


def test_the_client_needs_nothing_of_the_server_extra():
    code = "import sys; from otel_feedback import FeedbackClient; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"starlette", "apsw", "duckdb", "typer", "yaml", "grpc", "otel_feedback.service"}


def test_the_manuals_examples_run(server):
    examples = [code for code in code_blocks("docs/client.md", "python") if ":4318" in code]
    assert [run_example(code, "python", server) for code in examples] == ["2 Wrong city\n2.0 1\n", "1\n"]


def test_a_review_of_an_outdated_revision_is_refused(client):
    record = client.get(client.create("rating", 2).feedback_id)
    client.replace(
        {"feedback_id": record.feedback_id, "timestamp": record.timestamp, "feedback_type": "rating", "value": 1}
    )
    with pytest.raises(errors.Conflict):
        client.review(record.feedback_id, revision=record.revision)
    assert (
        client.review(record.feedback_id, revision=client.get(record.feedback_id).revision).review_status == "reviewed"
    )


def test_otlp_goes_to_its_own_path(client):
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "answer"}
    assert client.send_otlp("traces", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}) == {}
    assert [own["name"] for own in client.get_trace("a" * 32)["spans"]] == ["answer"]
