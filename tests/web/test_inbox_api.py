import time
from random import Random

import pytest

from otel_feedback.model.ids import vote_id
from otel_feedback.model.times import iso_ms
from otel_feedback.service.review import inbox
from otel_feedback.service.review.presence import Presence, Visit
from otel_feedback.service.write import ingest
from tests.support import wire
from tests.web.answers import create_many, send_answer, send_tool_call, trace_id


def ids(item):
    return [record["feedbackId"] for exchange in item["exchanges"] for record in exchange["feedback"]]


def pages(api, limit, **filters):
    page = api.call("GET", "/review/inbox", limit=limit, **filters)
    yield page["items"]
    while page["next"]:
        page = api.call("GET", "/review/inbox", limit=limit, after=page["next"], **filters)
        yield page["items"]


def test_the_worst_come_first_on_each_types_own_scale(api):
    values = [("rating", 5), ("nps", 4), ("comment", "Hmm"), ("rating", 2), ("thumbs", -1), ("nps", 1), ("nps", 9)]
    create_many(
        api, [{"feedbackId": f"{kind} {value}", "feedbackType": kind, "value": value} for kind, value in values]
    )
    [items] = pages(api, 25)
    expected = ["thumbs -1", "nps 1", "rating 2", "nps 4", "comment Hmm", "nps 9", "rating 5"]
    assert [ids(item) for item in items] == [[name] for name in expected]


def test_complaints_on_one_answer_are_one_item_with_its_text(api):
    trace = send_answer(api, 1, "When do you open?", "Never.")
    api.create(feedbackId="mild", value=2, traceId=trace, spanId=wire.LLM_SPAN)
    api.create(feedbackId="harsh", value=1, traceId=trace)
    create_many(api, [{"feedbackId": f"early-{value}", "value": value, "messageId": "m"} for value in (4, 3)])
    [[linked, waiting]] = pages(api, 25)
    [exchange] = linked["exchanges"]
    assert (exchange["question"], exchange["answer"], ids(linked)) == ("When do you open?", "Never.", ["harsh", "mild"])
    assert (ids(waiting), waiting["hasTrace"]) == (["early-3", "early-4"], False)


def test_pages_and_summary_hold_just_the_filtered_records_each_once(api):
    random = Random(1)
    targets = [{"traceId": trace_id(n + 1)} for n in range(20)] + [{"messageId": "a"}, {"messageId": "b"}, {}, {}]
    records = [
        {"feedbackId": f"f{n}", "value": random.randint(1, 5), "model": random.choice("xy"), **random.choice(targets)}
        | {"timestamp": f"2026-01-0{random.randint(1, 2)}T00:00:00Z"}
        for n in range(200)
    ]
    create_many(api, records)
    wanted = [record for record in records if record["model"] == "x"]
    items = [item for page in pages(api, 3, model="x") for item in page]
    assert sorted(key for item in items for key in ids(item)) == sorted(r["feedbackId"] for r in wanted)
    assert [item["score"] for item in items] == sorted(item["score"] for item in items)
    assert len(items) == len({r.get("traceId") or r.get("messageId") or r["feedbackId"] for r in wanted})
    assert api.call("GET", "/review/summary", model="x") == {
        "records": len(wanted),
        "answers": len(items),
        "negative": sum(record["value"] < 3 for record in wanted),
        "hasMoreAnswers": False,
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_order_holds_whether_or_not_the_latest_day_fills_a_page(api, seed):
    random, hour_ms = Random(seed), 3_600_000
    hours = random.sample(range(24 * (2 + seed)), 45)
    records = [
        {"feedbackId": f"f{hour}", "value": random.choice([1, 1, 2, 5]), "timestamp": iso_ms(hour * hour_ms)}
        for hour in sorted(hours, reverse=True)
    ]
    create_many(api, records)
    expected = [record["feedbackId"] for record in sorted(records, key=lambda record: record["value"])]
    assert [key for page in pages(api, 1) for item in page for key in ids(item)] == expected


@pytest.mark.parametrize("rows_counted_first", [1, 100])
def test_the_summary_stops_counting_answers_but_not_records(core, monkeypatch, rows_counted_first):
    monkeypatch.setattr(inbox, "_ROWS_COUNTED_FIRST", rows_counted_first)
    monkeypatch.setattr(inbox, "_ANSWERS_COUNTED", 2)
    for count, expected in (2, (2, 2, False)), (3, (3, 2, True)):
        ingest.receive_logs(core, "t", wire.logs(*(wire.rating(f"f{n}") for n in range(count))))
        summary = inbox.summary(core, "t", ())
        assert (summary.records, summary.answers, summary.has_more_answers) == expected


@pytest.mark.parametrize(("sessions", "answers"), [(["other"], 2), (["other", "same"], 2), (["same"], 1)])
def test_the_summary_tells_conversations_apart_by_their_ids_in_whichever_field(api, sessions, answers):
    for conversation in {"threadId": "same"}, *({"sessionId": session} for session in sessions):
        api.create(value=1, messageId="1", **conversation)
        summary = api.call("GET", "/review/summary")
    [items] = pages(api, 25)
    assert summary["answers"] == len(items) == answers


def test_reviewing_a_page_skips_nothing_on_the_next(api):
    create_many(api, [{"feedbackId": f"f{n}", "value": 1} for n in range(7)])
    for items in pages(api, 2, reviewStatus="needs-review"):
        for item in items:
            api.call("PATCH", f"/feedback/{ids(item)[0]}/review-status", {"reviewStatus": "reviewed"})
    assert api.total(reviewStatus="reviewed") == 7


def test_a_flood_on_one_answer_does_not_hide_the_others(api):
    create_many(api, [{"value": 1, "traceId": trace_id(1)}] * 300 + [{"value": 2, "traceId": trace_id(2)}])
    assert [(item["count"], len(ids(item))) for page in pages(api, 1) for item in page] == [(300, 50), (1, 1)]


def test_a_reviewers_rating_is_one_vote_under_their_key_and_needs_no_review(api):
    for kind, value in ("rating", 2), ("rating", 4), ("comment", "One"), ("comment", "Two"):
        remark = {"feedbackType": kind, "value": value, "traceId": trace_id(1), "author": "someone else"}
        api.call("POST", "/review/remarks", remark)
    records = api.list()
    assert sorted(str(record["value"]) for record in records) == ["4", "One", "Two"]
    assert {(r["feedbackSource"], r["feedbackUserId"], r["reviewStatus"]) for r in records} == {
        ("studio", "tests", "reviewed")
    }


def test_search_finds_a_reviewers_comment(api):
    api.call("POST", "/review/remarks", {"feedbackType": "comment", "value": "Wrong city", "traceId": trace_id(1)})
    assert [record["value"] for record in api.list(comment="CITY")] == ["Wrong city"]


def test_reviewers_rate_on_the_scale_already_in_use(api):
    assert api.call("GET", "/review/rating-choices")["values"] == [1, 2, 3, 4, 5]
    api.create(value=9)
    assert api.call("GET", "/review/rating-choices")["values"] == list(range(11))


def test_a_conversation_has_the_earlier_turns_of_its_thread_only(api):
    for number, thread in (3, "t"), (1, "t"), (2, "other"), (5, "t"), (4, "t"):
        send_answer(api, number, f"q{number}", f"a{number}", thread, start_ns=1_700_000_000 * 10**9 + number * 10**9)
    found = api.call("GET", f"/review/conversation/{trace_id(4)}")
    assert found["turn"]["output"] == "a4"
    assert [(turn["input"], turn["output"]) for turn in found["earlier"]] == [("q1", "a1"), ("q3", "a3")]


def test_feedback_on_a_whole_session_shows_its_last_turn_and_those_before(api):
    for number in 1, 2, 3:
        said = {"gen_ai.operation.name": "chat", "session.id": "s", "input.value": f"q{number}", "output.value": "a"}
        start_ns = (1_700_000_000 + number * 60) * 10**9
        api.send("traces", wire.traces(wire.span(wire.ROOT_SPAN, said, trace_id(number), start_ns=start_ns)))
    api.create(value=1, sessionId="s")
    api.create(value=2, threadId="unknown", sessionId="s", timestamp="2023-11-14T22:15:50Z")  # before the third
    [items] = pages(api, 25)
    assert [item["exchanges"][0]["question"] for item in items] == ["q3", "q2"]
    earlier = api.call("GET", f"/review/conversation/{items[0]['traceId']}")["earlier"]
    assert [turn["input"] for turn in earlier] == ["q1", "q2"]


def test_each_source_is_ranked_and_counted_on_its_own_scale(api):
    votes = [("web", 0), ("web", 1), ("app", -1), ("app", 1), ("evaluator", -1)]
    create_many(api, [{"feedbackType": "thumbs", "feedbackSource": source, "value": value} for source, value in votes])
    [items] = pages(api, 25)
    tones = [(item["score"], item["exchanges"][0]["feedback"][0]["tone"]) for item in items]
    assert tones == [(0, "bad")] * 2 + [(1_000_000, "good")] * 2
    for filters, negative in ({}, 2), ({"evaluator": "any"}, 3), ({"feedbackSource": "evaluator"}, 1):
        assert api.call("GET", "/review/summary", **filters)["negative"] == negative


def test_a_comment_typed_before_a_review_and_delivered_after_it_is_open(api):
    def deliver(comment, time_ns):
        attributes = {"gen_ai.evaluation.explanation": comment, "feedback.action": "replace"}
        api.send("logs", wire.logs(wire.rating("f", 1, attributes, time_ns=time_ns)))

    def mark():
        api.call("PATCH", "/feedback/f/review-status", {"reviewStatus": "reviewed"})

    def waiting():
        return api.call("GET", "/review/summary", reviewStatus="needs-review")["records"]

    earlier_ns = time.time_ns() - 60 * 10**9
    deliver(None, earlier_ns)
    mark()
    deliver("Typed offline", earlier_ns + 10**9)
    assert waiting() == 1
    mark()
    deliver("Typed offline", time.time_ns())
    assert waiting() == 0


def test_text_is_sent_again_only_when_the_item_or_its_trace_has_changed(api):
    api.create(value=1, traceId=send_answer(api, 1))
    known = {"known": [api.call("GET", "/review/inbox")["items"][0]["version"]]}
    assert api.call("POST", "/review/inbox", known)["items"][0]["exchanges"] is None
    send_tool_call(api, 1)
    assert api.call("POST", "/review/inbox", known)["items"][0]["exchanges"][0]["question"] == "Is it open?"


def test_corrections_made_before_the_trace_came_end_as_one_on_its_answer(api):
    targets = [{"messageId": "m"}, {"traceId": wire.TRACE, "spanId": "c1" * 8}, {"messageId": "m"}]
    for number, target in enumerate(targets):
        api.call("POST", "/review/remarks", {"feedbackType": "correction", "value": f"No. {number}", **target})
    api.send("traces", wire.traces(*wire.agent_run(message_id="m")))
    assert [record["value"] for record in api.list()] == ["No. 2"]
    assert api.call("GET", "/review/correctable", traceId=wire.TRACE)["correction"] == "No. 2"


def test_a_remark_cannot_take_a_customers_record_or_an_undeclared_type(api):
    taken = api.create(feedbackId=vote_id("rating", "studio:tests", trace_id=wire.TRACE), traceId=wire.TRACE, value=5)
    for kind, status in ("rating", 409), ("thumbs", 400):
        reply = api.http.post("/review/remarks", json={"feedbackType": kind, "value": 1, "traceId": wire.TRACE})
        assert reply.status_code == status
    assert [(record["feedbackId"], record["value"]) for record in api.list()] == [(taken, 5)]


def test_a_reader_is_shown_to_their_own_tenant_until_they_fall_silent():
    now_s = 0
    presence = Presence(lambda: now_s)
    presence.visit("t", "ann", Visit(browser="1", item="a"))
    assert presence.visit("other", "eve", Visit(browser="2", item="a")) == {}
    assert presence.visit("t", "ann", Visit(browser="3", item="b")) == {"a": ["ann"]}  # a shared key
    now_s = 60
    assert presence.visit("t", "bob", Visit(browser="4", item="a")) == {}


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("inbox?after=1_2_x", "after"),
        ("inbox?limit=0", "limit"),
        ("overview?edges=3,2,1", "edges"),
        ("groups?edges=1,2,3&by=value", "by"),
    ],
)
def test_a_bad_parameter_is_named(api, path, field):
    reply = api.http.get(f"/review/{path}")
    assert (reply.status_code, reply.json()["issues"][0]["field"]) == (400, field)
