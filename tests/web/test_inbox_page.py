"""The inbox while data changes under it, and while a team works in it."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support import wire
from tests.support.waiting import eventually
from tests.web.answers import create_many, send_answer, send_tool_call, trace_id

CORRECTION = "What the answer should have been"
ROWS = "**/review/inbox?*"


def selected(page):
    return page.get_by_role("region", name="Selected item")


def complain(api, *numbers):
    for number in numbers:
        trace = send_answer(api, number, f"Question {number}")
        api.create(feedbackId=f"f{number}", value=number, traceId=trace, comment=f"Complaint {number}")


def rewrite(api, feedback_id, **changes):
    record = api.get(feedback_id)
    kept = {name: record[name] for name in ("feedbackId", "timestamp", "feedbackType", "value", "traceId")}
    api.call("PUT", f"/feedback/{feedback_id}", {"feedback": kept | changes})


def reviewed(api):
    return sorted(record["feedbackId"] for record in api.list(reviewStatus="reviewed"))


def correct(page, text):
    page.get_by_label(CORRECTION).fill(text)
    page.get_by_role("button", name="Save correction").click()


def test_a_mark_covers_only_what_was_on_the_screen(api, open_view):
    complain(api, 1, 2, 3)
    page = open_view(api, "inbox")
    expect(selected(page)).to_contain_text("Complaint 1")
    page.route(ROWS, lambda route: route.abort())
    rewrite(api, "f1", comment="It also leaked my address")
    page.keyboard.press("e")
    expect(page.get_by_text("changed after you read it")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")  # though only the rows fail
    page.unroute(ROWS)
    expect(page.locator(".row").first).to_contain_text(re.compile("New.*leaked my address"))
    assert reviewed(api) == []

    page.keyboard.press("e")  # marks the second, and goes back up to what is new
    expect(selected(page)).to_contain_text("leaked my address")
    page.get_by_role("button", name="Mark reviewed").dblclick()
    expect(page.locator(".row.done")).to_have_count(2)
    assert reviewed(api) == ["f1", "f2"]

    api.create(feedbackId="second", value=1, traceId=trace_id(2), comment="Me too")
    expect(page.locator(".row").filter(has_text="Me too")).to_contain_text("New")
    page.keyboard.press("e")
    expect(selected(page)).to_contain_text("Me too")


def test_a_key_pressed_just_as_the_item_changes_marks_nothing(api, open_view):
    complain(api, 1)
    page = open_view(api, "inbox")
    expect(selected(page)).to_contain_text("Complaint 1")
    page.evaluate("""() => new MutationObserver((_, observer) => {
        if (!document.querySelector('.detail').innerText.includes('Rewritten')) return;
        observer.disconnect();
        document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'e', bubbles: true}));
    }).observe(document.body, {subtree: true, characterData: true, childList: true})""")
    page.evaluate("() => { performance.now = () => 0 }")  # however slow the machine, it is the same instant
    rewrite(api, "f1", comment="Rewritten")
    expect(page.get_by_text("This item has just changed")).to_be_visible()
    assert reviewed(api) == []


def test_back_from_a_trace_is_the_same_item_as_it_is_stored_now(api, open_view):
    complain(api, 2, 3)
    page = open_view(api, "inbox")
    page.get_by_role("link", name="Trace").click()
    complain(api, 1)
    page.go_back()
    expect(page.locator(".row")).to_have_count(3)
    page.keyboard.press("e")
    assert eventually(lambda: reviewed(api)) == ["f2"]

    expect(selected(page)).to_contain_text("Complaint 1")
    page.keyboard.press("o")
    page.get_by_role("button", name="Feedback 1").click()
    page.get_by_role("button", name="Delete rating").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("No feedback on this trace")).to_be_visible()
    page.go_back()
    expect(selected(page)).to_contain_text("That item is no longer here")
    expect(page.get_by_text("Complaint 1")).to_have_count(0)
    for key in "ej":  # no other item took its place, so there is nothing to mark
        page.keyboard.press(key)
    expect(page.locator(".row[aria-current]")).to_have_count(1)
    assert reviewed(api) == ["f2"]


def test_a_hung_mark_holds_back_no_other_and_is_reported(api, open_view):
    complain(api, 1, 2)
    page, hung = open_view(api, "inbox"), []
    expect(selected(page)).to_contain_text("Complaint 1")
    page.route("**/f1/review-status*", lambda route: hung.append(route))
    page.keyboard.press("e")
    expect(selected(page)).to_contain_text("Complaint 2")
    page.keyboard.press("e")
    expect(page.locator(".row")).to_have_text([re.compile("Saving…"), re.compile("Reviewed")])
    hung[0].abort()
    expect(page.get_by_text("A mark may not have been saved")).to_be_visible()
    expect(page.locator(".row.done")).to_have_count(1)
    assert reviewed(api) == ["f2"]


def test_an_item_and_a_draft_follow_their_trace_as_it_arrives(api, open_view):
    api.create(value=1, messageId="m", comment="Early")
    page = open_view(api, "inbox")
    page.get_by_role("button", name="Correct").click()
    page.get_by_label(CORRECTION).fill("Half a thought")
    page.keyboard.press("Escape")
    agent, call = wire.agent_run(trace_id(1), message_id="m")
    api.send("traces", wire.traces(agent, call))
    expect(selected(page)).to_contain_text("The trace holds no message content")
    expect(page.locator(".row")).to_have_count(1)

    # This span changes no record, so nothing but the trace itself shows that it came.
    late = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model-1", "gen_ai.response.id": "m"}
    late |= {"input.value": "Late question", "output.value": "Late answer"}
    api.send("traces", wire.traces(wire.span("b3" * 8, late, trace_id(1), wire.ROOT_SPAN)))
    expect(selected(page)).to_contain_text("Late answer")
    page.keyboard.press("c")
    expect(page.get_by_label(CORRECTION)).to_have_value("Half a thought")


def test_typing_goes_on_while_a_trace_arrives_and_grows(api, open_view):
    page = open_view(api, f"trace?id={trace_id(1)}")
    page.get_by_label("Why (optional)").press_sequentially("Half ")
    send_answer(api, 1, start_ns=1_700_000_000 * 10**9)
    expect(page.get_by_text("2 spans")).to_be_visible()
    page.keyboard.type("a thought")
    send_tool_call(api, 1, start_ns=1_700_000_000 * 10**9)
    expect(page.get_by_text("3 spans")).to_be_visible()
    for name in "Conversation", "chat model-1", "Whole trace", "Feedback 0", "Comment":
        page.get_by_role("button", name=name).click()
    page.reload()
    expect(page.get_by_label("Your comment")).to_have_value("Half a thought")

    page.route("**/review/remarks*", lambda route: (route.fetch(), route.abort()), times=1)  # stored, but unanswered
    page.get_by_role("button", name="Save comment").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.get_by_role("button", name="Save comment").click()
    expect(page.get_by_label("Your comment")).to_have_value("")
    assert [record["value"] for record in api.list()] == ["Half a thought"]


def test_a_link_selects_its_item_however_far_down(api, open_view):
    times = [(datetime.now(UTC) - timedelta(minutes=n)).isoformat() for n in range(90)]
    create_many(
        api,
        [
            {"feedbackId": f"f{n}", "value": 1, "comment": f"No. {n}.", "timestamp": time}
            for n, time in enumerate(times)
        ],
    )
    page = open_view(api, "inbox?item=feedback:f80")
    expect(selected(page)).to_contain_text("No. 80.")
    page.goto(f"{api.url}/#/inbox?item=feedback:f70")
    expect(page.locator(".row[aria-current]")).to_contain_text("No. 70.")
    expect(page.get_by_text("New", exact=True)).to_have_count(0)


def test_an_answer_has_one_correction_and_the_dataset_has_the_latest(api, open_view):
    send_answer(api, 1, answer="At nine.")
    api.create(feedbackId="on-tool", value=1, traceId=trace_id(1), spanId=send_tool_call(api, 1))
    api.create(feedbackId="on-answer", value=2, traceId=trace_id(1), spanId=wire.LLM_SPAN)
    page = open_view(api, "inbox")
    page.get_by_role("button", name="Correct").click()
    expect(page.get_by_label(CORRECTION)).to_have_value("At nine.")
    correct(page, "At ten.")
    expect(selected(page).locator("ins")).to_have_text("ten")
    page.keyboard.press("o")
    for name in "chat model-1", "Feedback 1", "Correction":
        page.get_by_role("button", name=name).click()
    expect(page.get_by_label(CORRECTION)).to_have_value("At ten.")
    correct(page, "At eleven.")
    expect(page.get_by_text("Correction saved")).to_be_visible()
    expect(page.get_by_text("Not saved yet")).to_have_count(0)
    page.go_back()
    page.get_by_role("button", name="Correct").click()
    expect(page.get_by_label(CORRECTION)).to_have_value("At eleven.")
    correct(page, "At noon.")
    expect(selected(page).locator("ins")).to_have_text("noon")
    assert [(r["value"], r["spanId"]) for r in api.list(feedbackType="correction")] == [("At noon.", None)]

    page.keyboard.press("e")
    expect(page.get_by_role("button", name="Reopen")).to_be_visible()
    page.get_by_role("button", name="Export as Dataset").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 row whose review status has changed")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export reviewed or not").click()
    lines = map(json.loads, download.value.path().read_text().splitlines())
    assert {line["feedbackId"]: line["correction"] for line in lines}["on-answer"] == "At noon."

    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Reopen").click()
    expect(page.get_by_role("button", name="Mark reviewed")).to_be_visible()
    assert [record["feedbackType"] for record in api.list(reviewStatus="reviewed")] == ["correction"]


def test_evaluators_stand_beside_people_and_make_no_item_or_export_row(api, open_view, check_accessible):
    complain(api, 1)
    score = {"feedbackType": "faithful", "feedbackSource": "evaluator", "value": 0.1, "label": "fail"}
    create_many(api, [score | {"traceId": trace_id(number)} for number in (1, 2)])
    page = open_view(api, "inbox", color_scheme="dark")
    expect(selected(page)).to_contain_text(re.compile("From evaluators.*faithful 0.1 / 1 · fail"))
    expect(page.locator(".row")).to_have_count(1)
    check_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 2
    page.goto(f"{api.url}/#/inbox?evaluator=any")
    expect(page.get_by_text("2 answers · 3 records")).to_be_visible()


def test_long_answers_tool_calls_and_whole_conversations_are_read_by_keyboard(api, open_view, check_accessible):
    send_answer(api, 1, "Asked first", "A line.\n" * 200, thread="t")
    send_tool_call(api, 1)
    send_answer(api, 2, "Asked last", thread="t")
    api.create(value=1, traceId=trace_id(1))
    api.create(feedbackType="reason", value="It went nowhere", threadId="t")
    page = open_view(api, "inbox")
    expect(selected(page)).to_contain_text("Asked first")
    page.keyboard.press("Shift+J")
    assert page.locator(".detail-body").evaluate("pane => pane.scrollTop") > 0
    page.keyboard.press("t")
    expect(selected(page).locator(".tool-use")).to_contain_text(["opening_hours", "nine to five"])
    check_accessible(page)

    page.keyboard.press("/")
    page.keyboard.type("NOWHERE\n")
    expect(page.locator(".row")).to_have_count(1)
    expect(selected(page).locator(".bubble.user .text:visible")).to_have_text(["Asked first", "Asked last"])


@pytest.fixture
def team(start_server):
    keys = [{"name": name, "key": name, "scopes": ["read", "review"]} for name in ("ann", "bob")]
    keys.append({"name": "app", "key": "app", "scopes": ["read", "write"]})
    types = {"cause": {"values": ["retrieval", "prompt"]}, "team": {"values": ["search", "billing"]}}
    return start_server(config={"auth": {"keys": keys}, "types": types, "trace_url": "http://127.0.0.1/t/{traceId}"})


def test_reviewers_see_each_other_and_lose_no_text_to_an_outage_or_a_removed_key(team, open_view, check_accessible):
    app = team.api("app")
    complain(app, 1, 2)
    ann, bob = (open_view(team.api(name), "inbox") for name in ("ann", "bob"))
    expect(selected(ann)).to_contain_text("bob has this open")
    expect(ann.get_by_role("link", name="Tracing tool")).to_have_attribute("href", f"http://127.0.0.1/t/{trace_id(1)}")
    for key, label in ("1", "retrieval"), ("2", "prompt"), ("l", "team"), ("2", "billing"):
        bob.keyboard.press(key)
        expect(bob.get_by_role("button", name=label, exact=True)).to_have_attribute("aria-pressed", "true")
    check_accessible(bob)
    bob.keyboard.press("e")
    expect(selected(ann)).to_contain_text(re.compile("Reviewed by bob.*From reviewers.*billing.*prompt"))
    assert sorted(record["value"] for record in app.list(feedbackUserId="bob")) == ["billing", "prompt"]
    bob.close()

    tab = ann.context.new_page()
    tab.goto(f"{team.url}/#/inbox")
    expect(selected(tab)).to_contain_text("Complaint 2")
    tab.close()

    ann.keyboard.press("c")
    ann.get_by_label(CORRECTION).fill("Half a thought")
    team.stop()
    expect(ann.locator(".notices")).to_contain_text("The server cannot be reached")
    team.config["auth"]["keys"][0]["key"] = "rotated"
    team.start()
    expect(ann.get_by_role("alert")).to_contain_text("no longer accepts your key")
    ann.get_by_label("Key").fill("rotated")
    ann.keyboard.press("Enter")
    ann.get_by_role("button", name="Correct").click()
    expect(ann.get_by_label(CORRECTION)).to_have_value("Half a thought")


def hold(page, key):
    for _ in range(5):
        page.keyboard.down(key)
    page.keyboard.up(key)


def test_a_held_key_acts_once_and_types_nothing(api, open_view):
    complain(api, 1)
    page = open_view(api, "inbox?status=misspelt")
    expect(selected(page)).to_contain_text("Complaint 1")
    hold(page, "/")
    expect(page.get_by_role("searchbox")).to_have_value("")
    page.keyboard.press("Enter")
    page.keyboard.down("c")
    expect(page.get_by_label(CORRECTION)).to_have_value("It opens at nine.")
    hold(page, "c")
    hold(page, "c")  # pressed anew, it is a letter like any other
    expect(page.get_by_label(CORRECTION)).to_have_value("It opens at nine.ccccc")


def test_the_last_label_stands_from_whichever_view_and_however_slow_the_first(start_server, open_view):
    keys = [{"name": "ann", "key": "ann", "scopes": ["read", "write"]}]
    api = start_server(config={"auth": {"keys": keys}, "types": {"cause": {"values": [*"abc"]}}}).api("ann")
    api.create(traceId=send_answer(api, 1), messageId="not on the trace", comment="Hm")
    page = open_view(api, "inbox")
    expect(selected(page)).to_contain_text("Hm")
    slow = []
    page.route("**/review/remarks?*", lambda route: route.continue_() if slow else slow.append(route))
    page.keyboard.press("1")
    page.keyboard.press("2")
    with page.expect_response(ROWS):  # by the next poll, a second request would have overtaken the first
        pass
    with page.expect_response(lambda reply: '"value":"b"' in (reply.request.post_data or "")):
        slow[0].continue_()
    assert [label["value"] for label in api.list(feedbackType="cause")] == ["b"]

    page.goto(f"{api.url}/#/trace?id={trace_id(1)}&tab=feedback")
    with page.expect_response("**/review/remarks?*"):
        page.get_by_role("button", name="c", exact=True).click()
    assert [label["value"] for label in api.list(feedbackType="cause")] == ["c"]


def test_messages_of_one_number_in_two_conversations_are_two_answers(api, open_view):
    api.create(value=1, messageId="1", threadId="a:b", comment="In the thread")
    api.create(value=2, messageId="1", sessionId="c", comment="In the session")
    for session in "de":
        api.create(value=3, messageId="msg_01XFDUDYJgAACzvnptvVoYEL", sessionId=session)
    page = open_view(api, "inbox")
    expect(page.locator(".summary")).to_contain_text("3 answers · 4 records")
    expect(page.locator(".row")).to_have_count(3)
    page.keyboard.press("c")
    correct(page, "For the thread")
    expect(selected(page)).to_contain_text("For the thread")
    page.keyboard.press("c")
    expect(page.get_by_label(CORRECTION)).to_have_value("For the thread")
    page.get_by_label(CORRECTION).fill("Only a draft")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("j")
    expect(selected(page)).to_contain_text("In the session")
    expect(selected(page)).not_to_contain_text("For the thread")
    page.keyboard.press("c")
    expect(page.get_by_label(CORRECTION)).to_be_editable()
    expect(page.get_by_label(CORRECTION)).to_have_value("")
    page.keyboard.press("Escape")
    rows = map(json.loads, api.http.get("/export?format=dataset&feedbackType=rating&messageId=1").text.splitlines())
    assert {row["comment"]: row["correction"] for row in rows} == {
        "In the thread": "For the thread",
        "In the session": None,
    }
