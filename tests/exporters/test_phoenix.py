"""Against the real Phoenix. It is slow to start, and a worker would start its own, so the cases share one test."""

import secrets
from contextlib import closing
from unittest.mock import patch

import pytest

from otel_feedback.exporters.engine import outcomes, requests
from otel_feedback.model.requests import WriteRequest
from otel_feedback.service.opening import open_core
from otel_feedback.service.write import api_writes
from otel_feedback.store.opening import open_store
from tests.exporters.conftest import COMMENT, REPLACE, TENANT, Rig
from tests.exporters.phoenix import Phoenix
from tests.support.waiting import eventually
from tests.support.wire import logs, rating, span

pytestmark = pytest.mark.slow
NAME = "phoenix"


@pytest.fixture
def phoenix(tmp_path_factory):
    server = Phoenix(tmp_path_factory.mktemp("phoenix"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


def new_span(attributes=None):
    """A span, and the ids that name it."""
    ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
    return span(attributes=attributes, **ids), ids


def start(rig, phoenix, **settings):
    rig.start(NAME, {"endpoint": phoenix.endpoint, "wait_for_trace_s": 0, "timeout_s": 120} | settings)


def votes_are_replaced_moved_and_removed_and_nobody_elses_are(rig, phoenix):
    answer, ids = new_span()
    phoenix.add("shop", answer)
    theirs = [
        {"span_id": ids["span_id"], "name": "rating", "annotator_kind": "CODE", "identifier": i} for i in ("", "ann")
    ]
    phoenix.http.post("/span_annotations?sync=true", json={"data": theirs}).raise_for_status()

    def ours(kind="span"):
        rig.run()
        found = phoenix.annotations("shop", kind, ids[f"{kind}_id"])
        assert sum(each["annotator_kind"] == "CODE" for each in found) == (2 if kind == "span" else 0)
        return sorted(
            (each["metadata"]["feedback_id"], each["name"], each["result"]["score"], each["result"]["explanation"])
            for each in found
            if each["annotator_kind"] == "HUMAN"
        )

    start(rig, phoenix, project="default")  # it exists, but the span is in another
    rig.send(rating("ann", 1, REPLACE | {COMMENT: "wrong"}, **ids), rating("bob", 2, **ids))
    assert ours() == [("ann", "rating", 1, "wrong"), ("bob", "rating", 2, None)]
    rig.send(rating("ann", 5, REPLACE, **ids))
    assert ours() == [("ann", "rating", 5, None), ("bob", "rating", 2, None)]
    rig.send(rating("ann", 4, REPLACE | {"gen_ai.evaluation.name": "note"}, **ids))
    assert ours() == [("ann", "feedback_note", 4, None), ("bob", "rating", 2, None)]
    rig.send(rating("ann", 3, REPLACE, trace_id=ids["trace_id"]))
    assert (ours(), ours("trace")) == ([("bob", "rating", 2, None)], [("ann", "rating", 3, None)])
    rig.delete("ann", "bob")
    assert (ours(), ours("trace"), rig.notes(), rig.status().state) == ([], [], [], "ok")


def text_sessions_and_evaluators_have_their_places(rig, phoenix):
    session = f"a, b {secrets.token_hex(4)}"
    answer, ids = new_span({"session.id": session})
    phoenix.add("chat", answer)
    start(rig, phoenix)
    for fields in (
        {"feedbackId": "label", "feedbackType": "reason", "value": "rude", "comment": "very", "sessionId": session},
        {"feedbackId": "lost", "feedbackType": "reason", "value": "rude", "sessionId": "c, d"},
        {"feedbackId": "prose", "feedbackType": "correction", "value": "Paris", "traceId": ids["trace_id"]},
        {
            "feedbackId": "judge",
            "feedbackType": "q",
            "value": 1,
            "feedbackSource": "evaluator",
            "traceId": ids["trace_id"],
        },
    ):
        api_writes.create(rig.core, TENANT, WriteRequest(feedback=fields))
    rig.run()
    [label] = phoenix.annotations("chat", "session", session)
    judge, prose = phoenix.annotations("chat", "trace", ids["trace_id"])
    assert label["result"] == {"label": "rude", "score": None, "explanation": "very"}
    assert (prose["result"]["explanation"], judge["annotator_kind"], rig.status().waiting) == ("Paris", "LLM", 1)
    rig.delete("label")
    rig.run()
    assert phoenix.annotations("chat", "session", session) == []


@patch.object(outcomes, "_MOST_TRIES", 4)
def a_vote_that_beats_its_span_waits_alone_and_is_parked_if_it_never_comes(rig, phoenix):
    (known, known_ids), (late, late_ids), (_, lost_ids) = new_span(), new_span(), new_span()
    phoenix.add("shop", known)
    start(rig, phoenix)
    rig.send(rating("late", **late_ids), rating("known", **known_ids), rating("lost", **lost_ids))
    rig.run()
    status = rig.status()
    assert (status.state, status.delivered, status.waiting, status.backlog) == ("ok", 1, 2, 0)
    phoenix.add("shop", late)
    for _ in range(3):
        rig.run(after_s=31)
    assert len(phoenix.annotations("shop", "span", known_ids["span_id"], late_ids["span_id"])) == 2
    assert rig.parked() == {"lost": "Phoenix does not have its span"}
    requests.replay(rig.core, TENANT, NAME, requests.ReplayRequest())
    rig.run()
    assert (rig.status().parked, rig.status().waiting) == (0, 1)


def rated_traces_bring_their_spans_to_the_project(rig, phoenix):
    answer, ids = new_span()
    start(rig, phoenix, project="rated", rated_traces=True)
    rig.send_spans(answer)
    rig.send(rating("a", **ids))
    eventually(lambda: rig.run(after_s=1) or phoenix.annotations("rated", "span", ids["span_id"]), 120)


def a_wrong_address_pauses(rig, phoenix):
    start(rig, phoenix, endpoint=f"{phoenix.endpoint}/elsewhere")
    rig.send(rating("a", **new_span()[1]))
    rig.run()
    assert (rig.status().state, rig.status().waiting) == ("paused", 0)


def nothing_is_lost_or_doubled_when_either_side_is_killed(start_server, phoenix):
    spans, ids = zip(*(new_span() for _ in range(10)), strict=True)
    phoenix.add("busy", *spans)
    server = start_server(config={"exporters": {NAME: {"endpoint": phoenix.endpoint, "wait_for_trace_s": 0}}})
    api = server.api()

    def votes(numbers, value):
        api.send("logs", logs(*(rating(f"f{n}", value, REPLACE, **ids[n % 10]) for n in numbers)))

    def there():
        found = phoenix.annotations("busy", "span", *(each["span_id"] for each in ids))
        return sorted((int(each["metadata"]["feedback_id"][1:]), each["result"]["score"]) for each in found)

    votes(range(600), 1)
    eventually(there, 120)
    server.kill()
    server.start()
    phoenix.kill()
    votes(range(200), 5)
    api.call("DELETE", "/feedback", {"feedbackIds": [f"f{n}" for n in range(150, 250)]})
    eventually(lambda: api.call("GET", "/exporters")["exporters"][0]["state"] == "retrying")
    server.kill()
    phoenix.start()
    server.start()
    expected = [(n, 5) for n in range(150)] + [(n, 1) for n in range(250, 600)]
    eventually(lambda: api.call("GET", "/exporters")["exporters"][0]["backlog"] == 0, 300)
    assert there() == expected


@pytest.mark.timeout(900)
def test_phoenix(phoenix, start_server, subtests, tmp_path):
    for case in (
        votes_are_replaced_moved_and_removed_and_nobody_elses_are,
        text_sessions_and_evaluators_have_their_places,
        a_vote_that_beats_its_span_waits_alone_and_is_parked_if_it_never_comes,
        rated_traces_bring_their_spans_to_the_project,
        a_wrong_address_pauses,
    ):
        store = open_store(None, tmp_path / case.__name__)
        with subtests.test(case.__name__), closing(store), closing(Rig(open_core(store))) as rig:
            case(rig, phoenix)
    nothing_is_lost_or_doubled_when_either_side_is_killed(start_server, phoenix)
