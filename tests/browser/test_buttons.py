"""The example chat app in Chromium and Firefox."""

import time

import jwt
import pytest
from playwright.sync_api import expect

from otel_feedback import FeedbackRecorder
from tests.support.firefox import ENTER, ESCAPE
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def ask(page, url):
    page.goto(url)
    page.get_by_label("Question").fill("Why <b>so</b> slow?")
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.get_by_text("off and on again?")).to_be_visible()
    eventually(lambda: page.request.get(f"{url}/api/history").json())
    return page.get_by_role("button", name="Good answer"), page.get_by_role("button", name="Bad answer")


def status(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)


def votes(server):
    return [(vote["value"], vote["comment"]) for vote in server.api().list()]


def test_vote_comment_reload_flip_and_undo_by_keyboard(page, chat):
    url, server = chat
    up, down = ask(page, url)
    down.press("Enter")
    status(page, "Thanks")
    comment = page.get_by_label("Add a comment")
    comment.fill("<img src=x> 遅い")
    comment.press("Enter")
    status(page, "Thanks")
    [vote] = eventually(lambda: server.api().list(linkStatus="linked"))
    assert (vote["value"], vote["comment"]) == (-1, "<img src=x> 遅い")
    assert (vote["entityName"], vote["model"], vote["serviceName"]) == ("help-desk", "scripted-1", "example-chat")

    page.reload()
    expect(down).to_have_attribute("aria-pressed", "true")
    expect(comment).to_have_value("<img src=x> 遅い")
    up.press("Space")
    status(page, "Thanks")
    expect(comment).to_have_value("<img src=x> 遅い")
    expect(page.get_by_text("Comment not sent yet")).to_be_visible()
    assert votes(server) == [(1, None)]

    page.get_by_role("button", name="Undo").press("Enter")
    status(page, "removed")
    expect(up).to_be_focused()
    expect(up).to_have_attribute("aria-pressed", "false")
    assert votes(server) == []


def test_the_main_flow_in_firefox(firefox, chat):
    url, server = chat

    def part(name):
        return f"document.querySelector('feedback-buttons')?.shadowRoot?.querySelector('[part={name}]:not(:disabled)')"

    firefox.goto(url)
    firefox.type("document.querySelector('input')", f"Why?{ENTER}")
    firefox.wait_for("fetch('/api/history').then((reply) => reply.json()).then((turns) => turns.length)")
    firefox.click(part("down"))
    firefox.click(part("reason"))
    one_line = firefox.evaluate(f"{part('comment')}.clientHeight")
    text = "It goes on and on. " * 10 + "Really."
    firefox.type(part("comment"), f"{text}{ESCAPE}{ENTER}")
    assert firefox.evaluate(f"{part('comment')}.clientHeight") > 2 * one_line
    eventually(lambda: votes(server) == [(-1, text)])
    assert server.api().list()[0]["tags"] == ["Wrong"]
    firefox.goto(url)
    assert firefox.wait_for(f"{part('comment')}?.value") == text
    firefox.click(part("undo"))
    eventually(lambda: votes(server) == [])


def test_a_turn_during_an_outage_keeps_its_thread_and_conversation(page, chat):
    url, server = chat
    ask(page, url)
    server.kill()
    page.reload()
    page.get_by_label("Question").fill("And now?")
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.get_by_text("off and on again?")).to_have_count(2)
    page.get_by_role("button", name="Bad answer").last.click()
    page.wait_for_timeout(2000)  # the outage itself, which is longer than the exporter's timeout
    server.start()
    [vote] = eventually(lambda: server.api().list(linkStatus="linked"))
    assert vote["threadId"] == f"thread-of-{vote['feedbackUserId']}"
    stored = eventually(
        lambda: "And now?" in (text := server.api().http.get(f"/traces/{vote['traceId']}").text) and text
    )
    assert "slow?" in stored


def test_the_last_choice_is_retried_through_a_server_restart(page, chat):
    url, server = chat
    up, down = ask(page, url)
    server.kill()
    up.click()
    down.click()
    status(page, "Trying again")
    server.start()
    status(page, "Thanks")
    assert votes(server) == [(-1, None)]


def test_an_unsent_choice_outlives_a_reload_and_an_expired_token(page, chat):
    url, server = chat
    up, _ = ask(page, url)
    buttons = page.locator("feedback-buttons")
    claims = jwt.decode(buttons.get_attribute("token"), options={"verify_signature": False})
    signer = FeedbackRecorder(endpoint=server.url, signing_key=server.env["FEEDBACK_SIGNING_KEY"])
    expired = signer.token("thumbs", author=claims["sub"], message_id=claims["messageId"], expires_in_s=-1)
    buttons.evaluate("(element, token) => element.setAttribute('token', token)", expired)
    up.click()
    status(page, "Reload")
    assert votes(server) == []
    page.reload()
    status(page, "Thanks")
    assert votes(server) == [(1, None)]


def test_a_retry_from_a_device_with_a_fast_clock_does_not_overturn_a_newer_vote(new_page, chat):
    url, server = chat
    phone, laptop = new_page(), new_page()
    phone.clock.set_system_time(time.time() + 3600)
    laptop.clock.set_system_time(time.time() - 3600)
    up, down = ask(phone, url)
    phone.context.set_offline(True)
    up.click()
    status(phone, "Trying again")

    laptop.context.add_cookies(phone.context.cookies())
    laptop.goto(url)
    laptop.get_by_role("button", name="Bad answer").click()
    status(laptop, "Thanks")
    phone.context.set_offline(False)
    expect(down).to_have_attribute("aria-pressed", "true")
    assert votes(server) == [(-1, None)]

    phone.clock.set_system_time(time.time() + 7200)
    up.click()
    status(phone, "Thanks")
    assert votes(server) == [(1, None)]
