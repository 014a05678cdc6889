"""The engine's promises, shown with the OTLP exporter."""

import time

import grpc
import pytest

from otel_feedback.exporters.engine import requests
from otel_feedback.exporters.engine.status import destinations_holding
from otel_feedback.model.requests import ReviewRequest, WriteRequest
from otel_feedback.service.query import listing
from otel_feedback.service.write import api_writes, ingest
from otel_feedback.service.write.versions import deleted
from tests.exporters.conftest import COMMENT, REPLACE, TENANT
from tests.support.otlp_receiver import GrpcReceiver, partial_success
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE, agent_run, rating, span

NAME = "otlp_http"
TEXT = {"content-type": "text/plain"}


def ratings(count):
    return [rating(f"f{n}") for n in range(count)]


def replay(rig, ids=None):
    requests.replay(rig.core, TENANT, NAME, requests.ReplayRequest(ids))
    rig.run()


def expire(rig, *ids):
    def work(tx):
        tx.put([deleted(entry, time.time_ns(), expired=True) for entry in tx.get(ids).values()])

    rig.core.store.write(TENANT, work)


def test_a_new_destination_starts_from_now_until_a_backfill_is_asked_for(rig, backend):
    rig.send(rating("old"))
    rig.start(NAME, backend.config())
    rig.send(rating("new"))
    rig.run()
    assert backend.ids == ["new"]
    requests.backfill(rig.core, TENANT, NAME, requests.BackfillRequest())
    rig.run()
    assert backend.ids == ["new", "old"]
    requests.backfill(rig.core, TENANT, NAME, requests.BackfillRequest(resend=True))
    rig.run()
    assert backend.ids == ["new", "old", "old", "new"]


def test_the_config_can_ask_for_a_backfill_once(rig, backend):
    rig.send(*ratings(2500))
    for _ in range(2):
        rig.run(rig.start(NAME, backend.config(backfill=True)))
    assert len(backend.ids) == len(set(backend.ids)) == rig.status().delivered == 2500
    assert len(backend.requests) == 3


@pytest.mark.parametrize(
    ("code", "state"),
    [(500, "retrying"), (503, "retrying"), (408, "retrying"), (401, "paused"), (402, "paused"), (404, "paused")],
)
def test_a_long_failure_loses_nothing(rig, backend, code, state):
    rig.start(NAME, backend.config())
    backend.trouble = lambda _: (code, {}, b"")
    rig.send(*ratings(20))
    for _ in range(12):
        rig.run(after_s=61)
    status = rig.status()
    assert (status.state, status.backlog, status.parked) == (state, 20, 0)
    assert status.lag_seconds > 700 and status.last_error.startswith(f"HTTP {code}")
    backend.trouble = lambda _: None
    rig.run(after_s=200)
    assert sorted(backend.ids) == sorted(f"f{n}" for n in range(20))
    assert (rig.status().state, rig.status().backlog, rig.status().lag_seconds) == ("ok", 0, 0)


def test_retry_after_is_honoured(rig, backend):
    rig.start(NAME, backend.config())
    backend.script.append((429, {"retry-after": "120"}, b""))
    rig.send(rating("a"))
    rig.run()
    rig.run(after_s=100)
    assert len(backend.requests) == 1
    rig.run(after_s=21)
    assert backend.ids == ["a"]


def test_a_refused_record_is_parked_alone_and_can_be_replayed(rig, backend):
    rig.start(NAME, backend.config())
    backend.trouble = lambda request: b"bad-" in request.body and (400, TEXT, b"not on my watch")
    rig.send(*ratings(20), rating("bad-1"), rating("bad-2"))
    rig.run()
    assert len(backend.ids) == 20
    assert rig.parked() == dict.fromkeys(("bad-1", "bad-2"), "HTTP 400: not on my watch")
    backend.trouble = lambda _: None
    replay(rig, ["bad-2", "unknown"])
    assert (backend.ids[20:], rig.status().parked) == (["bad-2"], 1)
    replay(rig)
    assert (backend.ids[21:], rig.status().parked) == (["bad-1"], 0)


def test_a_record_that_crashes_the_destination_does_not_block_the_rest(rig, backend):
    rig.start(NAME, backend.config())
    backend.trouble = lambda request: b"poison" in request.body and (500, {}, b"")
    rig.send(rating("poison"), *ratings(5))
    for _ in range(12):
        rig.run(after_s=31)
    assert (len(backend.ids), rig.status().backlog) == (5, 1)
    backend.trouble = lambda _: None
    rig.run(after_s=200)
    assert backend.ids[5:] == ["poison"]


def test_a_partial_success_is_not_resent_and_a_replay_finds_the_record_at_fault(rig, backend):
    rig.start(NAME, backend.config())
    backend.trouble = lambda request: b"bad-1" in request.body and backend.reply(partial_success(1, "out of range"))
    rig.send(*ratings(3), rating("bad-1"))
    rig.run()
    rig.run(after_s=600)
    assert len(backend.requests) == 1
    assert rig.parked()["f0"] == "1 refused in its request, which does not say which: out of range"
    replay(rig)
    assert rig.parked() == {"bad-1": "out of range"}


def test_grpc_splits_what_is_too_large_and_retries_an_internal_error(rig):
    with GrpcReceiver() as receiver:
        rig.start("otlp_grpc", {"endpoint": receiver.endpoint})
        receiver.max_bytes = 1000
        receiver.script.append((grpc.StatusCode.INTERNAL, {}, b"oops"))
        rig.send(*ratings(30))
        rig.run()
        rig.run(after_s=2)
        assert [entry.id for entry in receiver.entries] == [f"f{n}" for n in range(30)]


def test_a_grpc_quota_without_a_retry_hint_pauses_and_parks_nothing(rig):
    with GrpcReceiver() as receiver:
        rig.start("otlp_grpc", {"endpoint": receiver.endpoint})
        receiver.max_bytes = 0
        rig.send(*ratings(8))
        rig.run()
        assert (rig.status().state, rig.status().parked, len(receiver.requests)) == ("paused", 0, 4)
        receiver.max_bytes = 10**6
        rig.run(after_s=2)
        assert len(receiver.entries) == 8


def test_feedback_waits_for_its_whole_trace_without_holding_up_others(rig, backend):
    rig.start(NAME, backend.config())
    agent, call = agent_run()
    rig.send(rating("early", trace_id=TRACE, span_id=LLM_SPAN), rating("lost", trace_id="c3" * 16), rating("plain"))
    rig.send_spans(call)
    rig.run()
    assert (backend.ids, rig.status().waiting, rig.status().backlog) == (["plain"], 2, 0)
    rig.send_spans(agent)
    rig.run(after_s=5)
    assert backend.ids == ["plain", "early"] and backend.entries[1].record().entity_name == "helper"
    rig.run(rig.start(NAME, backend.config()), after_s=26)
    assert (backend.ids, rig.status().waiting) == (["plain", "early", "lost"], 0)


def test_changes_reviews_and_deletions_follow_a_record(rig, backend):
    rig.start(NAME, backend.config())
    for step in (
        lambda: rig.send(rating("a", 1)),
        lambda: rig.send(rating("a", 2, REPLACE)),
        lambda: api_writes.review(rig.core, TENANT, "a", ReviewRequest("reviewed")),
        lambda: rig.delete("a"),
    ):
        step()
        rig.run()
    seen = [(e.action, e.sent and e.sent.value, e.review and e.review.status) for e in backend.entries]
    assert seen == [("create", 1, None), ("replace", 2, None), ("replace", 2, "reviewed"), ("delete", None, None)]
    assert rig.notes() == []


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_feedback_deleted_before_delivery_leaves_no_trace_at_the_destination(rig, backend, protocol):
    with GrpcReceiver() as over_grpc:
        receiver = backend if protocol == "http" else over_grpc
        rig.start(f"otlp_{protocol}", {"endpoint": receiver.endpoint})
        receiver.stop()
        rig.send(rating("tried"), rating("waiting", trace_id=TRACE), rating("kept"))
        rig.run()
        assert rig.status().state == "retrying"
        assert destinations_holding(rig.core, TENANT, ["tried", "waiting"]) == []
        rig.delete("tried", "waiting", "never-seen")
        receiver.start()
        rig.run(after_s=60)
        assert [entry.id for entry in receiver.entries] == ["kept"]


def test_a_deletion_follows_a_record_that_may_have_arrived(rig, backend):
    rig.start(NAME, backend.config())
    backend.script.append((504, {}, b""))
    rig.send(rating("a"))
    rig.run()
    rig.core.exporters = {}
    assert destinations_holding(rig.core, TENANT, ["other", "a"]) == [NAME]
    assert destinations_holding(rig.core, "another-tenant", ["a"]) == []
    rig.delete("a")
    rig.run(after_s=2)
    assert [(entry.id, entry.action) for entry in backend.entries] == [("a", "delete")]


def test_retention_sends_nothing_and_leaves_no_notes_even_while_the_destination_is_down(rig, backend):
    rig.start(NAME, backend.config(rated_traces=True))
    backend.trouble = lambda request: b"bad-1" in request.body and (400, {}, b"")
    rig.send_spans(*agent_run())
    rig.send(rating("a", trace_id=TRACE), rating("b"), rating("bad-1"))
    rig.run()
    expire(rig, "b")
    rig.run()
    assert len(rig.notes()) == 4
    backend.trouble = lambda _: (401, {}, b"")
    rig.send(rating("stuck"))
    expire(rig, "a", "bad-1")
    for _ in range(3):
        rig.run(after_s=61)
    assert (rig.notes(), rig.status().parked) == ([], 0)
    backend.trouble = lambda _: None
    rig.run(after_s=61)
    assert backend.ids == ["a", "b", "stuck"]


def test_a_record_that_stops_matching_the_filter_is_withdrawn_without_its_new_content(rig, backend):
    rig.start(NAME, backend.config(filter={"value": {"max": 2}}))
    rig.send(rating("never", 5))
    for value in 1, 5, 4, 2:
        rig.send(rating("vote", value, REPLACE))
        rig.run()
    rig.delete("never")
    rig.run()
    assert [(e.id, e.sent and e.sent.value) for e in backend.entries] == [("vote", 1), ("vote", None), ("vote", 2)]


def test_a_withdrawal_that_loops_back_deletes_nothing(rig, backend):
    rig.start(NAME, backend.config(filter={"value": 1}))
    for value in 1, 5:
        rig.send(rating("vote", value, REPLACE))
        rig.run()
    ingest.receive_logs(rig.core, TENANT, backend.log_bodies[1])
    assert listing.get(rig.core, TENANT, "vote").value == 5


@pytest.mark.parametrize("kind", ["otlp_http", "posthog", "mastra_platform"])
def test_omitted_fields_leave_in_no_form(rig, backend, posthog, mastra, kind):
    standin = {"otlp_http": backend, "posthog": posthog, "mastra_platform": mastra}[kind]
    omit = ["comment", "feedbackUserId", "userId", "sessionId", "serviceName", "metadata.email"]
    rig.start(kind, standin.config(omit=omit))
    rig.send_spans(*agent_run(attributes={"user.id": "hidden-user", "session.id": "hidden-session"}))
    metadata = {"email": "hidden-email", "userId": "hidden-copy", "sessionId": "hidden-too", "plan": "shown-plan"}
    sent = {COMMENT: "hidden-comment", "feedback.author.id": "hidden-author", "feedback.metadata": metadata}
    rig.send(rating("a", 5, sent, trace_id=TRACE), resource={"service.name": "hidden-service"})
    remark = {"feedbackType": "comment", "value": "hidden-remark", "traceId": TRACE}
    api_writes.create(rig.core, TENANT, WriteRequest(feedback=remark))
    rig.run()
    [request] = standin.requests
    assert b"hidden" not in request.body and b"shown-plan" in request.body and b"helper" in request.body
    assert b"[omitted]" in request.body


@pytest.mark.parametrize("code", [400, 503])
def test_an_error_that_quotes_feedback_or_a_secret_is_kept_without_them(rig, backend, caplog, code):
    rig.start(NAME, backend.config(headers={"authorization": "Bearer hunter2-token"}))
    said = rb'cannot index "my diagnosis is Bj\u00f6rnstad syn..." of bob, key hunter2-token'
    backend.trouble = lambda _: (code, TEXT, said)
    rig.send(rating("a", 5, {COMMENT: "my diagnosis is Björnstad syndrome", "feedback.author.id": "bob"}))
    rig.run()
    assert rig.status().last_error == f'HTTP {code}: cannot index "…..." of …, key [hidden]'
    kept = b"".join(rig.notes()) + caplog.text.encode()
    assert b"cannot index" in kept
    assert not any(word in kept for word in (b"diagnosis", b"rnstad", b"bob", b"hunter2"))


def test_rated_traces_are_forwarded_once_with_their_late_spans(rig, backend):
    rig.start(NAME, backend.config(rated_traces=True))
    rig.send_spans(*agent_run(), span("d1" * 8, trace_id="e1" * 16))
    rig.send(rating("a", trace_id=TRACE), rating("b", trace_id=TRACE))
    rig.run()
    assert [request.path for request in backend.requests] == ["/v1/traces", "/v1/logs"]
    rig.send(rating("c", trace_id=TRACE))
    rig.send_spans(*agent_run(), span("b3" * 8, parent=ROOT_SPAN))
    rig.run(after_s=30)
    assert (backend.span_ids, backend.ids) == ([ROOT_SPAN, LLM_SPAN, "b3" * 8], ["a", "b", "c"])
    rig.send_spans(span("b4" * 8, parent=ROOT_SPAN))
    backend.script.append(backend.BUSY)
    rig.run(after_s=86_400)
    rig.run(after_s=5)
    assert (backend.span_ids[3:], backend.ids) == (["b4" * 8], ["a", "b", "c"])


def test_one_of_two_servers_delivers_and_the_other_takes_over_when_it_dies(rig, backend):
    standby, owner = rig.start(NAME, backend.config()), rig.start(NAME, backend.config())
    rig.run(after_s=3600)
    rig.send(rating("a"))
    rig.run(standby, owner, standby)
    assert backend.ids == ["a"]
    rig.send(rating("b"), rating("waits", trace_id=TRACE))
    rig.run(standby)
    assert backend.ids == ["a"]
    rig.run(standby, after_s=40)
    assert backend.ids == ["a", "b", "waits"]
    standby.close()
    rig.send(rating("c"))
    rig.run(owner)
    assert backend.ids[3:] == ["c"]


def test_an_idle_exporter_writes_nothing(rig, backend, monkeypatch):
    rig.start(NAME, backend.config())
    rig.send(rating("a"))
    rig.run()
    monkeypatch.setattr(rig.core.store, "write", lambda *_: pytest.fail("it wrote"))
    for _ in range(3):
        rig.run(after_s=100)
