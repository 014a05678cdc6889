"""Deleting feedback and traces."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.api.calls import NOON, ask, delete, fill, ids, put, refused_field, review
from tests.support import wire

OWNERS = {"a": ("o", "r"), "b": ("o", "other"), "c": ("other", "r"), "d": (None, None)}
SCOPES = [
    ({}, ""),
    ({"organizationId": "o"}, "cd"),
    ({"resourceId": "r"}, "bd"),
    ({"organizationId": "o", "resourceId": "r"}, "bcd"),
    ({"organizationId": ""}, "abcd"),
]


def delete_traces(api, *trace_ids, **scope):
    return api.call("POST", "/traces/delete", {"traceIds": trace_ids, **scope})


def test_deleting_is_idempotent_and_shows_at_once_in_lists_and_analytics(api):
    fill(api, {"feedbackId": "a", "value": 1}, {"feedbackId": "b"})
    assert ask(api, "aggregate", aggregation="avg")["value"] == 3
    for _ in range(2):
        assert delete(api, "a", "a", "unknown", "") == {"success": True}
        assert (ids(api.list()), api.get("a"), ask(api, "aggregate", aggregation="avg")["value"]) == (["b"], None, 5)


def test_a_delete_takes_from_none_to_a_thousand_ids(api):
    keys = [str(n) for n in range(1001)]
    fill(api, *({"feedbackId": key} for key in keys))
    assert refused_field(api.http.request("DELETE", "/feedback", json={"feedbackIds": keys})) == "feedbackIds"
    assert refused_field(api.http.post("/traces/delete", json={"traceIds": keys})) == "traceIds"
    delete(api)
    delete_traces(api)
    delete(api, *keys[:1000])
    assert ids(api.list()) == ["1000"]


@pytest.mark.parametrize(("scope", "left"), SCOPES)
def test_a_scope_spares_the_feedback_of_others(api, scope, left):
    fill(api, *({"feedbackId": key, "organizationId": o, "resourceId": r} for key, (o, r) in OWNERS.items()))
    delete(api, *OWNERS, **scope)
    assert ids(api.list()) == list(left)


@pytest.mark.parametrize(("scope", "left"), SCOPES)
def test_a_scope_spares_the_traces_of_others(api, scope, left):
    for key, (organization, resource) in OWNERS.items():
        owner = {"mastra.metadata.organizationId": organization, "mastra.metadata.resourceId": resource}
        api.send("traces", wire.traces(*wire.agent_run(key * 32, attributes=owner)))
        api.create(feedbackId=key, traceId=key * 32)
    delete_traces(api, *(key * 32 for key in OWNERS), **scope)
    assert ids(api.list()) == [key for key in OWNERS if api.http.get(f"/traces/{key * 32}").is_success] == list(left)


def test_a_scope_that_is_misspelt_null_or_misplaced_deletes_nothing(api):
    api.create(feedbackId="a", traceId="t")
    for method, path, body in (
        ("DELETE", "/feedback", {"feedbackIds": ["a"]}),
        ("POST", "/traces/delete", {"traceIds": ["t"]}),
    ):
        for name, value in ("organization_id", "o"), ("organizationId", None):
            assert refused_field(api.http.request(method, path, json=body | {name: value})) == name
        assert refused_field(api.http.request(method, f"{path}?organizationId=o", json=body)) == "organizationId"
    assert api.total() == 1


def test_deleting_a_trace_takes_its_feedback_even_where_no_span_was_stored(api):
    fill(
        api,
        {"traceId": "ab" * 16},
        {"traceId": "trace-1"},
        {"feedbackId": "other", "traceId": "t"},
        {"feedbackId": "no"},
    )
    delete_traces(api, "AB" * 16, "trace-1", "unknown")
    assert ids(api.list()) == ["no", "other"]


def test_no_replay_late_span_or_review_brings_deleted_feedback_back(api):
    sent = wire.logs(wire.rating("otlp", attributes={"feedback.action": "replace"}, trace_id=wire.TRACE))

    def write():
        api.send("logs", sent)
        api.create(feedbackId="created", traceId=wire.TRACE)
        return put(api, "replaced", traceId=wire.TRACE).status_code

    assert (write(), api.total()) == (200, 3)
    delete(api, "otlp", "created", "replaced")
    assert write() == 409
    api.send("traces", wire.traces(*wire.agent_run()))
    assert review(api, "created").status_code == 404
    assert (api.list(), ask(api, "aggregate", aggregation="count")["value"]) == ([], 0)


def test_a_fresh_record_can_take_a_deleted_id(api):
    put(api, "a")
    delete(api, "a")
    assert put(api, "a", timestamp=(datetime.now(UTC) + timedelta(seconds=1)).isoformat()).is_success
    assert api.total() == 1


def test_what_was_on_its_way_when_a_trace_was_deleted_does_not_land(api):
    spans = wire.agent_run(message_id="m")
    buffered = wire.logs(wire.rating("buffered", trace_id=wire.TRACE, time_ns=time.time_ns()))
    api.send("traces", wire.traces(spans[1]))
    delete_traces(api, wire.TRACE)
    api.send("logs", buffered)
    api.send("traces", wire.traces(*spans))
    api.create(traceId=wire.TRACE, timestamp=NOON)
    api.create(messageId="m", timestamp=NOON)
    assert (api.list(), api.http.get(f"/traces/{wire.TRACE}").status_code) == ([], 404)


def test_a_trace_from_a_clock_that_runs_ahead_stays_deleted(api):
    spans = wire.traces(*wire.agent_run(start_ns=time.time_ns() + 600 * 10**9))
    api.send("traces", spans)
    delete_traces(api, wire.TRACE)
    api.send("traces", spans)
    assert api.http.get(f"/traces/{wire.TRACE}").status_code == 404


def test_feedback_that_a_scope_spared_outlives_a_replay_of_the_deleted_trace(api):
    spans = wire.traces(*wire.agent_run(attributes={"mastra.metadata.organizationId": "o"}))
    api.send("traces", spans)
    fill(api, {"traceId": wire.TRACE}, {"feedbackId": "spared", "traceId": wire.TRACE, "organizationId": "other"})
    delete_traces(api, wire.TRACE, organizationId="o")
    assert ids(api.list()) == ["spared"]
    api.send("traces", spans)
    assert (ids(api.list()), api.http.get(f"/traces/{wire.TRACE}").status_code) == (["spared"], 404)
