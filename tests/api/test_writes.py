"""Create, batch create, get, replace and review."""

import uuid
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import pytest

from otel_feedback.model.record import FIELDS_BY_JSON_NAME
from otel_feedback.model.requests import SERVER_SET_FIELDS
from tests.api.calls import NOON, Poller, fill, ids, put, refused_field, review
from tests.support import wire
from tests.support.waiting import eventually


def create(api, context_mode=None, **fields):
    body = {"feedback": {"feedbackType": "rating", "value": 5} | fields, "contextMode": context_mode}
    return api.http.post("/feedback", json=body)


def test_a_bare_create_gets_an_id_a_time_and_every_key(api):
    answer = create(api).json()
    record = api.get(answer["data"]["feedbackId"])
    assert answer == {"success": True, "data": {k: record[k] for k in ("feedbackId", "traceId", "spanId", "timestamp")}}
    assert uuid.UUID(record.pop("feedbackId")).version == 4
    for name in "timestamp", "updatedAt":
        assert abs(datetime.fromisoformat(record.pop(name)) - datetime.now(UTC)) < timedelta(minutes=5)
    assert len(record) == len(FIELDS_BY_JSON_NAME) - 3
    assert record.pop("revision")
    assert {name: value for name, value in record.items() if value is not None} == {
        "feedbackType": "rating",
        "value": 5,
        "feedbackSource": "",
        "source": "",
        "reviewStatus": "needs-review",
        "linkStatus": "none",
    }


def test_every_field_comes_back_as_sent(api):
    sent = {name: f"{name} \0'\"\\ 👍" for name in FIELDS_BY_JSON_NAME if name not in SERVER_SET_FIELDS}
    sent |= {"value": 2, "durationMs": 1500, "inputTokens": 0, "outputTokens": 7, "cost": 0.25}
    sent |= {"tools": ["a"], "failedTools": [], "documents": ["kb"]}
    sent |= dict.fromkeys(("entityType", "parentEntityType", "rootEntityType"), "tool")
    sent |= {"timestamp": NOON, "reviewStatus": "reviewed", "tags": ["b", "a", "b"], "source": sent["feedbackSource"]}
    sent |= {"metadata": {"a": [1, None, {"b": 1.5}]}, "scope": {}}
    record = api.get(api.create(**sent))
    assert {name: record[name] for name in sent} == sent


def test_values_keep_their_type_and_empty_stays_apart_from_null(api):
    for fields in {"value": "5"}, {"value": ""}, {"value": 0}, {"value": -0.25}, {"tags": []}, {"metadata": {}}:
        record = api.get(api.create(**fields))
        assert repr({name: record[name] for name in fields}) == repr(fields)


def test_a_callers_timestamp_is_kept_in_utc_milliseconds(api):
    assert api.get(api.create(timestamp="2026-03-01T17:45:00.123987+05:45"))["timestamp"] == "2026-03-01T12:00:00.123Z"


def test_source_is_an_alias_that_loses(api):
    records = [api.get(api.create(source="old", **new)) for new in ({}, {"feedbackSource": "new"})]
    assert [(r["source"], r["feedbackSource"]) for r in records] == [("old", "old"), ("new", "new")]


def test_anonymous_feedback_is_not_credited_to_the_traced_user(api):
    api.send("traces", wire.traces(*wire.agent_run(attributes={"user.id": "ann"})))
    for fields in {"userId": "ann"}, {"traceId": wire.TRACE}:
        record = api.get(api.create(**fields))
        assert (record["userId"], record["feedbackUserId"]) == ("ann", None)


def test_a_bad_field_is_named_and_nothing_is_stored(api):
    bad = {
        "value": [None, {}, [1], 1e101],
        "cost": [-1, "1"],
        "feedbackType": ["", None, 3],
        "feedbackId": ["", " ", "x" * 1025],
        "timestamp": ["yesterday", "2026-03-01T12:00:00", "1969-12-31T00:00:00Z"],
        "reviewStatus": [None, "done"],
        "entityType": ["robot"],
        "traceId": ["", "0" * 32],
        "metadata": [[]],
    }
    for name, values in bad.items():
        assert {refused_field(create(api, **{name: value})) for value in values} == {f"feedback.{name}"}
    assert refused_field(create(api, tags=["a", 1])) == "feedback.tags.1"
    assert refused_field(create(api, "guess")) == "contextMode"
    assert api.total() == 0


def test_a_broken_body_is_refused_in_mastras_shape(api):
    for body, field in (b"", "root"), (b"{", "body"), (b"[]", "root"), (b"{}", "feedback"), (b'"\xff"', "root"):
        reply = api.http.post("/feedback", content=body)
        assert (refused_field(reply), reply.json()["error"]) == (field, "Invalid request body")


def test_a_create_rehydrates_what_was_left_out_unless_context_is_provided(api):
    api.send("traces", wire.traces(*wire.agent_run(), resource={"service.name": "shop"}))
    for mode, derived in (None, "helper"), ("resolve", "helper"), ("provided", None):
        record = api.get(create(api, mode, traceId=wire.TRACE, serviceName="mine").json()["data"]["feedbackId"])
        assert (record["entityName"], record["serviceName"], record["linkStatus"]) == (derived, "mine", "linked")


def test_feedback_on_a_trace_not_yet_stored_is_kept_and_linked_later(api):
    early = api.create(traceId=wire.TRACE)
    assert [record["linkStatus"] for record in api.list()] == ["pending"]
    attributes = {"mastra.metadata.entityVersionId": "v7", "app.secret": "x"}
    api.send("traces", wire.traces(*wire.agent_run(attributes=attributes)))
    record = api.get(early)
    assert (record["linkStatus"], record["entityVersionId"], record["metadata"]) == ("linked", "v7", None)


def test_a_span_whose_ancestors_are_late_is_not_taken_for_the_root(api):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    api.send("traces", wire.traces(wire.span("b3" * 8, tool, parent=wire.ROOT_SPAN)))
    key = api.create(traceId=wire.TRACE, spanId="b3" * 8)
    assert [api.get(key)[name] for name in ("entityName", "rootEntityName")] == ["search", None]
    api.send("traces", wire.traces(*wire.agent_run()))
    assert [api.get(key)[name] for name in ("entityName", "rootEntityName")] == ["search", "helper"]


def test_feedback_created_over_http_is_exported(start_server, server):
    source = start_server(config={"exporters": {"otlp_http": {"endpoint": server.url}}}).api()
    key = source.create(timestamp=NOON)
    assert eventually(lambda: server.api().get(key))["timestamp"] == NOON


def test_a_resent_create_changes_nothing_whoever_sends_it(api):
    api.create(feedbackId="a", organizationId="ours")
    reviewed = review(api, "a").json()
    poller = Poller(api).until(lambda p: p.records.get("a") == reviewed)
    poller.seen.clear()
    for organization in "ours", "theirs":
        api.create(feedbackId="a", organizationId=organization, value=1)
    api.create(feedbackId="last")
    assert (api.get("a"), poller.until(lambda p: "last" in p.records).seen) == (reviewed, ["last"])


def test_a_batch_rejects_a_bad_record_alone(api):
    batch = [{"feedbackId": key, "feedbackType": "t", "value": v} for key, v in (("a", 1), ("b", None), ("a", 2))]
    answer = api.call("POST", "/feedback/batch", {"feedback": batch})
    assert (answer["success"], ids(answer["data"])) == (False, ["a", "a"])
    assert [(r["index"], r["field"]) for r in answer["rejected"]] == [(1, "feedback.value")]
    assert [(r["feedbackId"], r["value"]) for r in api.list()] == [("a", 1)]


def test_a_batch_holds_up_to_a_thousand(api):
    fill(api, *[{}] * 1000)
    assert refused_field(api.http.post("/feedback/batch", json={"feedback": [{}] * 1001})) == "feedback"
    assert api.total() == 1000


def test_any_id_can_be_read_replaced_and_reviewed(api):
    awkward = ["a", "a\n", "a\nb", "a/b", "a/", "50% ?#", "aggregate", "batch", "x/review-status", "评"]
    fill(api, *({"feedbackId": key} for key in awkward))
    for key in awkward:
        assert put(api, key, comment=key).status_code == 200
        assert review(api, key).json() == api.get(key)
    assert {r["feedbackId"]: r["comment"] for r in api.list(reviewStatus="reviewed")} == {key: key for key in awkward}
    assert api.get("unknown") is None


def test_a_replace_clears_what_it_omits_and_a_retried_create_cannot_undo_it(api):
    first = {"feedbackId": "a", "timestamp": NOON, "comment": "first", "tags": ["x"]}
    api.create(**first)
    assert put(api, "a", value=1).json()["success"]
    api.create(**first)
    assert [(r["value"], r["comment"], r["tags"]) for r in api.list()] == [(1, None, None)]


def test_a_replace_creates_an_unknown_id(api):
    put(api, "a", value=2)
    assert api.get("a")["value"] == 2


@pytest.mark.parametrize("name", ["traceId", "timestamp", "organizationId", "resourceId"])
def test_a_replace_cannot_change_identity(api, name):
    identity = {"traceId": "t", "timestamp": NOON, "organizationId": "o", "resourceId": "r"}
    before = api.get(api.create(feedbackId="a", **identity))
    reply = put(api, "a", **identity | {name: "2026-03-02T12:00:00Z"})
    assert (reply.status_code, name in reply.json()["error"], api.get("a")) == (409, True, before)


def test_a_replace_needs_its_id_and_timestamp(api):
    assert refused_field(put(api, "a", feedbackId="b")) == "feedback.feedbackId"
    assert refused_field(put(api, "a", timestamp=None)) == "feedback.timestamp"


def test_a_record_that_was_read_can_be_edited_and_put_back(api):
    api.send("traces", wire.traces(*wire.agent_run(message_id="m")))
    record = api.get(api.create(feedbackId="a", messageId="m"))
    assert put(api, "a", **record | {"value": 1}).status_code == 200
    assert api.get("a") | {"updatedAt": None} == record | {"value": 1, "updatedAt": None, "revision": ANY}


def test_only_a_replace_that_changes_something_reopens_the_review(api):
    put(api, "a")
    review(api, "a")
    for value, status in (5, "reviewed"), (1, "needs-review"):
        put(api, "a", value=value)
        assert api.get("a")["reviewStatus"] == status


def test_review_sets_one_field_either_way_and_repeatably(api):
    before = api.get(api.create(feedbackId="a", comment="kept"))
    for status in "reviewed", "reviewed", "needs-review":
        assert review(api, "a", status).json() | {"updatedAt": None} == before | {
            "reviewStatus": status,
            "reviewedBy": "tests" if status == "reviewed" else None,
            "updatedAt": None,
        }
    assert refused_field(review(api, "a", "done")) == "reviewStatus"
    assert review(api, "unknown").status_code == 404


def test_tenants_share_nothing(new_api):
    ours, theirs = new_api(), new_api()
    ours.create(feedbackId="a", environment="ours")
    assert (theirs.get("a"), theirs.total(), review(theirs, "a").status_code) == (None, 0, 404)
    theirs.call("DELETE", "/feedback", {"feedbackIds": ["a"]})
    assert theirs.call("GET", "/discovery/environments") == {"environments": []}
    assert ids(ours.list()) == ["a"]
