from datetime import UTC, datetime

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from otel_feedback.model.record import FIELDS, TEXT_FIELDS
from otel_feedback.v1 import feedback_pb2 as pb
from otel_feedback.v1.feedback_pb2_grpc import FeedbackServiceStub
from tests.support import wire
from tests.support.docs import code_blocks, run_example

SERVICE = "otel_feedback.v1.FeedbackService"
RATING = {"feedback_type": "rating", "number_value": 0}


def caller(api):
    stub = FeedbackServiceStub(grpc.insecure_channel(api.server.grpc_target))

    def call(verb, **fields):
        request = getattr(pb, f"{verb}FeedbackRequest")(**fields)
        return getattr(stub, f"{verb}Feedback")(request, metadata=list(api.headers.items()), timeout=60)

    return call


@pytest.fixture
def call(api):
    return caller(api)


def failure(action):
    with pytest.raises(grpc.RpcError) as raised:
        action()
    return raised.value.code()


def test_every_field_is_the_same_over_grpc_and_http(call, api):
    texts = {name: "agent" if "entity_type" in name else name for name in TEXT_FIELDS if "_status" not in name}
    del texts["label"], texts["reviewed_by"]
    metadata = {"n": 5, "deep": {"list": [1.5, None, True, {}]}}
    sent = pb.Feedback(
        **texts, text_value="5", tags=["b", "a"], tools=["t"], cost=0.5, review_status=pb.REVIEW_STATUS_REVIEWED
    )
    sent.metadata.update(metadata)
    sent.scope.SetInParent()
    sent.timestamp.FromDatetime(datetime(2026, 3, 1, tzinfo=UTC))
    assert call("Create", feedback=sent).timestamp == sent.timestamp

    record = api.get("feedback_id")
    assert {name: record[FIELDS[name].json_name] for name in texts} == texts
    assert (record["value"], record["metadata"], record["scope"]) == ("5", metadata, {})
    assert api.total(**{"metadata.n": "5"}) == 1
    got = call("Get", feedback_id="feedback_id").feedback
    sent.link_status = pb.LINK_STATUS_PENDING
    sent.updated_at.CopyFrom(got.updated_at)
    sent.revision = record["revision"]
    assert got == sent


def test_a_create_is_rehydrated_unless_provided(call, api):
    api.send("traces", wire.traces(*wire.agent_run()))
    for mode, name in (pb.CONTEXT_MODE_UNSPECIFIED, "helper"), (pb.CONTEXT_MODE_PROVIDED, None):
        key = call("Create", feedback=RATING | {"trace_id": wire.TRACE}, context_mode=mode).feedback_id
        assert (api.get(key)["entityName"], api.get(key)["value"]) == (name, 0)


def test_list_review_and_delete(call, api):
    for n in range(3):
        api.create(feedbackId=f"r{n}", value=n, timestamp=f"2026-03-0{n + 1}T00:00:00Z", organizationId=f"o{n}")
    page = call("List", filters={"value": {"min": 1}, "timestamp": {"start": 1000}}, per_page=1, oldest_first=True)
    assert ([record.feedback_id for record in page.feedback], page.total, page.has_more) == (["r1"], 2, True)
    reviewed = call("Review", feedback_id="r1", review_status=pb.REVIEW_STATUS_REVIEWED)
    assert reviewed.feedback.review_status == pb.REVIEW_STATUS_REVIEWED
    call("Delete", feedback_ids=["r0", "r1"], organization_id="")
    call("Delete", feedback_ids=["r0", "r1"], organization_id="o0")
    assert [record.feedback_id for record in call("List").feedback] == ["r2", "r1"]


def test_mistakes_get_their_status(call):
    assert failure(lambda: call("Get", feedback_id="none")) == StatusCode.NOT_FOUND
    for action in [
        lambda: call("Create", feedback={"feedback_type": "rating"}),
        lambda: call("Create", feedback=RATING | {"number_value": float("nan")}),
        lambda: call("Create", feedback=RATING | {"timestamp": {"seconds": 2**60}}),
        lambda: call("Create", feedback=RATING | {"review_status": 7}),
        lambda: call("Review", feedback_id="a"),
        lambda: call("List", filters={"colour": "red"}),
        lambda: call("List", per_page=101),
        lambda: call("Delete", feedback_ids=["a"] * 1001),
        lambda: next(call("Watch", after="junk")),
        lambda: next(call("Watch", filters={"colour": "red"})),
    ]:
        assert failure(action) == StatusCode.INVALID_ARGUMENT


def test_each_call_needs_its_scope_and_sees_one_tenant(start_server):
    scopes = {"Create": "write", "Get": "read", "List": "read", "Watch": "read", "Review": "review", "Delete": "delete"}
    every = set(scopes.values())
    keys = [{"name": s, "key": f"no-{s}", "scopes": sorted(every - {s}), "tenant": s} for s in every]
    server = start_server(config={"auth": {"keys": keys}})
    for verb, scope in scopes.items():
        for key, status in (f"no-{scope}", StatusCode.PERMISSION_DENIED), (None, StatusCode.UNAUTHENTICATED):
            assert failure(lambda verb=verb, key=key: next(caller(server.api(key))(verb))) == status
    caller(server.api("no-review"))("Create", feedback=RATING)
    assert [caller(server.api(key))("List").total for key in ("no-review", "no-delete")] == [1, 0]


def test_a_watch_streams_changes_and_resumes_exactly(call, api):
    api.create(feedbackId="earlier")
    watch = call("Watch", filters={"feedbackType": "rating"})
    assert next(watch).WhichOneof("change") is None
    api.create(feedbackType="other")
    api.create(feedbackId="a")
    first = next(watch)
    call("Delete", feedback_ids=["earlier"])
    second = next(watch)
    assert (first.feedback.feedback_id, second.deleted_feedback_id) == ("a", "earlier")
    resumed = call("Watch", after=first.cursor)
    assert (next(resumed).cursor, next(resumed)) == (first.cursor, second)
    watch.cancel()
    resumed.cancel()


def test_a_watch_ends_cleanly_when_the_server_stops(server):
    call = caller(server.api())
    abandoned, watch = call("Watch"), call("Watch")
    next(abandoned), next(watch)
    abandoned.cancel()
    assert server.stop() == 0
    assert (list(watch), watch.code()) == ([], StatusCode.OK)
    assert "Traceback" not in server.log


def test_health_and_reflection_know_the_service(server):
    with grpc.insecure_channel(server.grpc_target) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=SERVICE))
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert answer.status == answer.SERVING
        assert SERVICE in reflection.get_services()
        assert len(reflection.FindFileContainingSymbol(SERVICE).service[0].method) == 6


def test_the_manuals_example_runs(server):
    assert run_example(code_blocks("docs/grpc.md", "python")[0], "python", server) == "1 Wrong city\n"
