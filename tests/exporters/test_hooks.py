"""Slack and signed webhooks."""

import json
import logging

import pytest
from standardwebhooks import Webhook

from otel_feedback.exporters.engine import batches
from otel_feedback.model.requests import ReviewRequest
from otel_feedback.service.notify.slack import escape
from otel_feedback.service.notify.webhook import sign
from otel_feedback.service.write import api_writes
from tests.exporters.conftest import COMMENT, REPLACE, TENANT, WEBHOOK_SECRET
from tests.support.wire import TRACE, agent_run, rating

HOSTILE = "<!channel> <@U1> <https://evil.example|Review> *&amp;* @here"
TEXT = {"content-type": "text/plain"}


def verified(requests):
    return [Webhook(WEBHOOK_SECRET).verify(request.body, request.headers) for request in requests]


def texts(message, kind):
    found = [text for block in message["blocks"] for text in block.get("elements") or [block.get("text")] if text]
    return [text["text"] for text in found if text["type"] == kind]


def test_a_signature_matches_the_vector():
    signature = sign(bytes(range(32)), "msg_1", 1800000000, b'{"type":"feedback.created"}')
    assert signature == "v1,cUtnkdmpU2oOZuY7+wi8dUFlpOpvy8PbUdJ3D2aXY1M="


def test_a_webhook_gets_each_change_signed_and_a_retry_under_the_same_id(rig, hook):
    rig.start("webhook", hook.config(secret=WEBHOOK_SECRET))
    hook.script.append(hook.BUSY)
    for step in (
        lambda: rig.send(rating("a.b", 1, {COMMENT: "Größe"})),
        lambda: None,
        lambda: rig.send(rating("a.b", 2, REPLACE)),
        lambda: rig.delete("a.b"),
    ):
        step()
        rig.run(after_s=2)
    failed, created, changed, deleted = verified(hook.requests)
    assert failed == created and created.keys() == {"type", "timestamp", "data"}
    assert (created["type"], created["data"]["comment"], changed["data"]["value"]) == ("feedback.changed", "Größe", 2)
    assert (deleted["type"], deleted["data"]) == ("feedback.deleted", {"feedbackId": "a.b"})
    ids = [request.headers["webhook-id"] for request in hook.requests]
    assert ids[0] == ids[1] and len(set(ids)) == 3 and "." not in "".join(ids)


def test_an_event_that_a_webhook_rejects_is_tried_again_and_holds_up_no_other(rig, hook):
    rig.start("webhook", hook.config(secret=WEBHOOK_SECRET))
    hook.trouble = lambda request: b"unwanted" in request.body and (400, TEXT, b"no")
    rig.send(rating("unwanted"), rating("a"), rating("b"))
    rig.run()
    status = rig.status()
    assert (len(hook.taken), status.state, status.backlog, status.last_error) == (2, "retrying", 1, "HTTP 400: no")
    hook.trouble = lambda _: None
    rig.run(after_s=2)
    assert (len(hook.taken), rig.status().state) == (3, "ok")


def test_new_events_do_not_wait_behind_many_rejected_ones(rig, hook, monkeypatch):
    monkeypatch.setattr(batches, "BATCH", 4)
    now_ns = rig.core.now_ns()
    rig.core.now_ns = lambda: now_ns
    rig.start("webhook", hook.config(secret=WEBHOOK_SECRET))
    hook.trouble = lambda request: b"unwanted" in request.body and (400, TEXT, b"no")
    rig.send(*(rating(f"unwanted-{n}") for n in range(8)))
    rig.run()
    rig.send(rating("new"))
    now_ns += 60 * 10**9
    rig.run()
    assert hook.requests.index(hook.taken[0]) == 8


@pytest.mark.parametrize("kind", ["slack", "webhook"])
@pytest.mark.parametrize(("code", "state"), [(410, "paused"), (302, "paused"), (429, "retrying"), (500, "retrying")])
def test_a_failing_hook_loses_nothing_and_its_url_appears_nowhere(rig, standins, caplog, kind, code, state):
    hook, settings = standins[kind]
    caplog.set_level(logging.DEBUG, "httpx")
    rig.start(kind, settings)
    quoted = f"cannot POST {settings['url']} as {hook.PATH.rpartition('/')[2]}".encode()
    hook.trouble = lambda _: (code, TEXT | {"location": "/elsewhere"}, quoted)
    rig.send(rating("a"))
    rig.run()
    assert rig.status().state == state
    shown = f"{rig.status()} {caplog.text}"
    assert f"HTTP {code}" in shown and "s3cret" not in shown and str(hook.port) not in rig.status().last_error
    hook.trouble = lambda _: None
    rig.run(after_s=61)
    assert len(hook.taken) == 1


def test_a_thumbs_down_lands_in_slack_with_its_conversation_and_links(rig, hook):
    rig.core.public_url, rig.core.trace_url = "https://feedback.example", "https://jaeger.example/trace/{traceId}"
    rig.start("slack", hook.config(filter={"negative": True}))
    rig.start("slack/brief", hook.config(filter={"negative": True}, conversation=False, omit=["comment"]))
    said = {
        f"gen_ai.{side}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
        for side, role, text in (("input", "user", "Where is it?"), ("output", "assistant", HOSTILE + "<" * 5000))
    }
    rig.send_spans(*agent_run(attributes=said))
    rig.send(rating("a|b> <!here", 1, {COMMENT: HOSTILE}, trace_id=TRACE), rating("liked", 5))
    rig.run()
    full, brief = hook.bodies
    verdict, comment, question, answer, context = texts(full, "plain_text")
    assert (verdict, comment, question) == ("rating: 1", f"Comment: {escape(HOSTILE)}", "Question: Where is it?")
    assert answer.endswith("&lt;…") and len(answer) <= 3000 and context.startswith("helper · model-1")
    review, trace = texts(full, "mrkdwn")
    assert review.startswith("<https://feedback.example/#/inbox?") and review.endswith("|Review>")
    assert [review.count(mark) for mark in "<|>"] == [1, 1, 1]
    assert trace == f"<https://jaeger.example/trace/{TRACE}|Trace>"
    assert hook.taken[0].body.count(b"<") == 2
    assert texts(brief, "plain_text") == [verdict, context]


def test_slack_hears_only_of_a_new_value_or_comment(rig, hook):
    rig.start("slack", hook.config(wait_for_trace_s=0))
    for step in (
        lambda: rig.send(rating("a", 1, REPLACE, trace_id=TRACE)),
        lambda: rig.send_spans(*agent_run()),
        lambda: api_writes.review(rig.core, TENANT, "a", ReviewRequest("reviewed")),
        lambda: rig.send(rating("a", 1, REPLACE, trace_id=TRACE)),
        lambda: rig.send(rating("a", 1, REPLACE | {COMMENT: "late"}, trace_id=TRACE)),
        lambda: rig.delete("a"),
    ):
        step()
        rig.run(after_s=2)
    assert ["Comment: late" in texts(message, "plain_text") for message in hook.bodies] == [False, True]
    assert rig.notes() == []


def test_a_flood_becomes_digests_within_slacks_rate(rig, hook):
    rig.core.public_url = "https://feedback.example"
    rig.send(*(rating(f"f{n}", n % 7, {COMMENT: f"{HOSTILE} {n}" * 30}) for n in range(1500)))
    now_ns = rig.core.now_ns()
    rig.core.now_ns = lambda: now_ns
    rig.start("slack", hook.config(backfill=True))
    for step in range(20):
        before, now_ns = len(hook.taken), now_ns + 500_000_000
        rig.run()
        assert len(hook.taken) - before <= (step % 2 == 0)
    assert sum(int(message["text"].split()[0].replace(",", "")) for message in hook.bodies) == 1500
    assert all(len(message["blocks"]) <= 50 and len(texts(message, "mrkdwn")) == 1 for message in hook.bodies)
    assert all(request.body.count(b"<") == 1 for request in hook.taken)


@pytest.mark.parametrize(
    ("reply", "state", "parked"),
    [
        ((400, {}, b"invalid_payload"), "ok", 3),
        ((400, {}, b"invalid_token"), "paused", 0),
        ((200, {}, b"<html>"), "paused", 0),
    ],
)
def test_slacks_word_tells_a_bad_message_from_a_dead_hook(rig, hook, reply, state, parked):
    rig.start("slack", hook.config())
    hook.trouble = lambda _: reply
    rig.send(rating("a"), rating("b"), rating("c"))
    rig.run()
    assert (rig.status().state, rig.status().parked, len(hook.requests)) == (state, parked, 1)
