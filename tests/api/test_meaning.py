"""What records mean to the server: who made them, which are negative, and what a review covers."""

import time

from tests.api.calls import ask, fill, ids, path_of, review
from tests.support import wire

SCORE = {"gen_ai.evaluation.name": "quality", "gen_ai.evaluation.score.value": 0.2}


def test_a_bare_evaluation_event_is_a_programs_and_keeps_its_label(api):
    marks = [
        {"gen_ai.evaluation.score.label": "fail"},
        {"gen_ai.evaluation.evaluator.type": "llm_judge"},
        {"gen_ai.evaluation.evaluator.type": "human"},
        {"microsoft.gen_ai.human_evaluation.source": "end_user"},
        {"feedback.author.id": "ada"},
    ]
    api.send("logs", wire.logs(*(wire.log(SCORE | mark, time_ns=n * 10**9) for n, mark in enumerate(marks, 1))))
    assert [r["feedbackSource"] for r in api.list(direction="ASC")] == ["evaluator"] * 2 + [""] * 3
    assert (api.total(evaluator=True), api.total(evaluator=False), api.total(label="fail")) == (2, 3, 1)
    for aggregation, groups in ("count", {"fail": 1}), ("max", {"fail": 0.2, None: 0.2}):
        found = ask(api, "breakdown", feedbackType="quality", aggregation=aggregation, groupBy=["label"])["groups"]
        assert {group["dimensions"]["label"]: group["value"] for group in found} == groups


def test_the_configuration_names_more_evaluators(start_server):
    api = start_server(config={"evaluators": ["nightly"]}).api()
    fill(api, *({"feedbackId": source, "feedbackSource": source} for source in ("evaluator", "nightly", "user")))
    assert ids(api.list(evaluator=False)) == ["user"]


def test_negative_is_below_the_middle_of_each_sources_own_scale(api):
    votes = {
        ("thumbs", "web"): [1, -1],
        ("thumbs", "app"): [1, 0],
        ("thumbs", "mail"): [0],
        ("quality", "user"): [1, 2, 3, 5, "bad"],
        ("quality", "studio"): [1],
        ("quality", "evaluator"): [0.2, 0.7],
        ("stars", "people"): [2, 5],
        ("stars", "evaluator"): [10, 95],
    }
    named = (
        {"feedbackId": f"{source} {value}", "feedbackType": name, "feedbackSource": source, "value": value}
        for (name, source), values in votes.items()
        for value in values
    )
    fill(api, *named)
    negative = [
        "app 0",
        "evaluator 0.2",
        "evaluator 10",
        "mail 0",
        "people 2",
        "studio 1",
        "user 1",
        "user 2",
        "web -1",
    ]
    assert ids(api.list(negative=True)) == negative
    assert ids(api.call("GET", "/feedback", mode="delta", after="0", negative=True)["feedback"]) == negative
    assert ids(api.list(negative=False)) == [
        "app 1",
        "evaluator 0.7",
        "evaluator 95",
        "people 5",
        "user 3",
        "user 5",
        "web 1",
    ]
    assert ids(api.list(negative=True, value=2)) == ["people 2", "user 2"]  # other filters do not move the scale
    assert ask(api, "aggregate", feedbackType="thumbs", aggregation="count", filters={"negative": True})["value"] == 3


def test_true_and_false_are_thumbs(api):
    assert [api.get(api.create(value=value))["value"] for value in (True, False)] == [1, -1]


def vote(api, comment, at_ns):
    attributes = {"feedback.action": "replace", "gen_ai.evaluation.explanation": comment}
    api.send("logs", wire.logs(wire.rating("a", 1, attributes, time_ns=at_ns)))
    return api.get("a")


def test_a_review_covers_only_the_revision_that_was_seen(api):
    began = time.time_ns() - 10**10
    seen = vote(api, "first", began)
    assert review(api, "a").json()["reviewedBy"] == "tests"
    again = vote(api, "first", time.time_ns())
    assert (again["reviewStatus"], again["revision"]) == ("reviewed", seen["revision"])
    changed = vote(api, "second", time.time_ns())
    assert (changed["reviewStatus"], changed["reviewedBy"]) == ("needs-review", None)
    for record, status in (seen, 409), (changed, 200):
        body = {"reviewStatus": "reviewed", "revision": record["revision"]}
        assert api.http.patch(f"{path_of('a')}/review-status", json=body).status_code == status
    assert api.total(reviewedBy="tests") == 1


def test_a_comment_typed_before_a_review_and_delivered_after_it_is_open(api):
    began = time.time_ns() - 10**10
    vote(api, "", began)
    review(api, "a")
    assert vote(api, "typed offline", began + 1)["reviewStatus"] == "needs-review"


def test_a_late_trace_changes_no_revision(api):
    before = api.get(api.create(feedbackId="a", traceId=wire.TRACE))
    api.send("traces", wire.traces(*wire.agent_run()))
    assert (api.get("a")["linkStatus"], api.get("a")["revision"]) == ("linked", before["revision"])


def test_every_spelling_of_a_trace_id_links(api):
    short = "8c72becd3cc84eab"
    api.send("traces", wire.traces(*wire.agent_run(), *wire.agent_run(short.zfill(32))))
    created = [api.create(traceId=text) for text in (short, f"0x{short.upper()}", f"tr-{wire.TRACE}")]
    api.send("logs", wire.logs(wire.rating("a", trace_id=short), wire.rating("b", 1, {"feedback.trace_id": short})))
    assert [api.get(key)["linkStatus"] for key in (*created, "a", "b")] == ["linked"] * 5
    assert (api.total(traceId=short), api.total(traceId=f"tr-{wire.TRACE}")) == (4, 1)
