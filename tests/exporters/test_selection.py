"""What reaches each destination, and what does not."""

import hashlib
import subprocess
import tracemalloc

import pytest
from msgspec.structs import replace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import ConfigError
from otel_feedback.model.entry import Derived
from otel_feedback.model.ids import vote_id
from otel_feedback.model.requests import ReviewRequest
from otel_feedback.otlp.views import StoredChunk
from otel_feedback.service.write import api_writes
from tests.exporters.conftest import COMMENT, REPLACE, TENANT
from tests.support.otlp_receiver import HttpReceiver
from tests.support.tools import require
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE, agent_run, log, rating, span

ALL = ["otlp_http", "posthog", "mastra_platform", "slack", "langfuse", "webhook"]


def sent_to(standin):
    return b"".join(request.body for request in standin.requests)


def change(rig, feedback_id, **parts):
    rig.core.store.write(TENANT, lambda tx: tx.put([replace(tx.get([feedback_id])[feedback_id], **parts)]))


def reviewed(rig, feedback_id, reviewer):
    api_writes.review(rig.core, TENANT, feedback_id, ReviewRequest("reviewed"), reviewer)


def test_the_filter_negative_follows_the_scale_as_it_becomes_known(rig, backend):
    rig.start("otlp_http", backend.config(filter={"negative": True}))
    rig.send(rating("one", 1), rating("four", 4))
    rig.run()
    rig.send(rating("ninety", 90), rating("forty", 40))
    rig.run()
    assert backend.ids == ["one", "forty"]


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("named", [{}, {"feedbackSource": "judge"}, {"evaluator": True}])
def test_evaluators_reach_destinations_for_people_only_when_named(rig, standins, kind, named):
    standin, settings = standins[kind]
    rig.core.evaluators |= {"judge"}
    rig.start(kind, settings | {"filter": named, "wait_for_trace_s": 0})
    rig.send(rating("a", 1, {"feedback.source": "judge", COMMENT: "by-program"}, trace_id=TRACE))
    rig.send(rating("b", 1, {COMMENT: "by-person"}, trace_id=TRACE))
    rig.run()
    assert (b"by-program" in sent_to(standin)) == (bool(named) or kind in ("otlp_http", "langfuse", "webhook"))
    assert (b"by-person" in sent_to(standin)) == (not named)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("omit", [[], ["documents", "reviewedBy", "metadata.plan", "label", "comment"]])
def test_facts_and_reviewers_leave_only_where_the_manual_says_and_can_be_omitted(rig, standins, kind, omit):
    standin, settings = standins[kind]
    rig.start(kind, settings | {"omit": omit})
    rig.send(rating("a", 1, {"gen_ai.evaluation.score.label": "own-label", COMMENT: "own-comment"}, trace_id=TRACE))
    change(rig, "a", derived=Derived({"documents": ["own-document"], "metadata": {"plan": "own-plan"}}, 1))
    reviewed(rig, "a", "own-reviewer")
    rig.run()
    body, is_whole = sent_to(standin), kind in ("otlp_http", "webhook")
    assert body and (b"own-" in body) == (not omit)
    assert (b"own-document" in body) == (b"own-reviewer" in body) == (is_whole and not omit)
    assert (b"reviewed" in body) == is_whole


@pytest.mark.parametrize("omitted", ["metadata", "metadata.plan"])
def test_rated_traces_cannot_carry_out_omitted_metadata(rig, backend, omitted):
    rig.core.conventions = Conventions({"metadata.plan": "app.plan"})
    with pytest.raises(ConfigError, match=r"exporters\.otlp_http: .* they hold metadata\.plan"):
        rig.start("otlp_http", backend.config(rated_traces=True, omit=[omitted]))
    rig.start("otlp_http", backend.config(rated_traces=True, omit=["metadata.email"]))


def test_omitting_a_new_comment_does_not_revive_the_review_that_it_outdated(rig, backend):
    rig.start("otlp_http", backend.config(omit=["comment"]))
    rig.send(rating("a", 1, REPLACE))
    reviewed(rig, "a", "ann")
    rig.send(rating("a", 1, REPLACE | {COMMENT: "new"}))
    rig.run()
    assert backend.entries[0].record().review_status == "needs-review"


def test_a_vote_replaced_under_another_name_is_deleted_there(rig, backend):
    rig.start("otlp_http", backend.config())
    rig.send_spans(*agent_run(message_id="m-1"))
    by_trace, by_message = vote_id("rating", "ann", trace_id=TRACE), vote_id("rating", "ann", message_id="m-1")
    vote = REPLACE | {"feedback.author.id": "ann"}
    rig.send(rating(by_trace, 1, vote, trace_id=TRACE))
    rig.run()
    rig.send(rating(by_message, 5, vote | {"feedback.message.id": "m-1"}))
    rig.run()
    assert {entry.id: entry.action for entry in backend.entries} == {by_trace: "delete", by_message: "replace"}


def test_posthog_gets_a_trace_id_as_its_sender_wrote_it(rig, posthog):
    dashed = "-".join((TRACE[:8], TRACE[8:12], TRACE[12:16], TRACE[16:20], TRACE[20:]))
    rig.start("posthog", posthog.config())
    rig.send_spans(*agent_run(message_id="m-1"))
    rig.send(rating("dashed", 1, {"feedback.trace_id": dashed}), rating("linked", 1, {"feedback.message.id": "m-1"}))
    rig.run()
    links = [(event["properties"]["$ai_trace_id"], event["distinct_id"]) for event in posthog.named("$ai_feedback")]
    assert links == [(dashed, TRACE), (TRACE, TRACE)]


def test_posthogs_byte_rate_limit_is_temporary(rig, posthog):
    rig.start("posthog", posthog.config())
    limited = {"result": "drop", "details": "ai_byte_rate_limited"}
    posthog.verdict = lambda event: limited if event["properties"]["feedback_id"] == "b" else {"result": "ok"}
    rig.send(rating("a"), rating("b"))
    rig.run()
    assert (rig.status().state, rig.status().parked, len(posthog.requests)) == ("retrying", 0, 1)
    posthog.verdict = lambda _: {"result": "ok"}
    rig.run(after_s=6)
    assert (len(posthog.events), rig.status().state) == (4, "ok")


@pytest.mark.parametrize(("media", "body"), [("application/json", b'{"queued": 1}'), ("text/plain", b"")])
def test_an_otlp_success_may_have_unknown_keys_or_no_body(rig, backend, media, body):
    rig.start("otlp_http", backend.config())
    backend.trouble = lambda _: (200, {"content-type": media}, body)
    rig.send(rating("a"))
    rig.run()
    rig.run(after_s=100)
    assert (rig.status().state, rig.status().delivered, len(backend.requests)) == ("ok", 1, 1)


def test_the_roots_in_requests_ca_bundle_are_trusted(rig, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require("openssl"), *request.split(), "-out", cert, "-keyout", key], check=True)
    with HttpReceiver((cert, key)) as receiver:
        settings = {"endpoint": receiver.endpoint, "cert_file": str(cert), "key_file": str(key)}
        rig.start("otlp_http", settings)
        rig.send(rating("a"))
        rig.run()
        assert "CERTIFICATE_VERIFY_FAILED" in rig.status().last_error
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(cert))
        rig.run(rig.start("otlp_http", settings))
        assert [entry.id for entry in receiver.entries] == ["a"]


def test_a_rated_traces_content_records_go_once_and_as_logs(rig, backend):
    def content(role):
        return log({"content": f"said by {role}"}, event=f"gen_ai.{role}.message", trace_id=TRACE, span_id=LLM_SPAN)

    rig.start("otlp_http", backend.config(rated_traces=True))
    rig.send_spans(*agent_run())
    rig.send(content("user"), rating("a", trace_id=TRACE))
    rig.run()
    rig.send(content("assistant"), rating("b", trace_id=TRACE))
    rig.run(after_s=30)
    groups = [group for body in backend.log_bodies for group in ExportLogsServiceRequest.FromString(body).resource_logs]
    events = [record.event_name for group in groups for scope in group.scope_logs for record in scope.log_records]
    assert [name for name in events if name.endswith(".message")] == ["gen_ai.user.message", "gen_ai.assistant.message"]
    assert backend.span_ids == [ROOT_SPAN, LLM_SPAN]
    assert not any(StoredChunk.FromString(body).content for body in backend.span_bodies)


@pytest.mark.slow
def test_large_rated_traces_are_read_a_few_at_a_time(rig, backend):
    digests = set()
    backend.take = lambda request: digests.add(hashlib.sha1(request.body).digest()) or backend.reply(b"")
    backend.trouble = lambda _: backend.requests.clear()
    rig.start("otlp_http", backend.config(rated_traces=True))
    for n in range(1, 25):
        rig.send_spans(span(ROOT_SPAN, {"image": "x" * 11_000_000}, trace_id=f"{n:032x}"))
    rig.send(*(rating(f"f{n}", trace_id=f"{n:032x}") for n in range(1, 25)))
    tracemalloc.start()
    try:
        rig.run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rig.status().delivered == 24 and len(digests) > 24
    assert peak < 150_000_000
