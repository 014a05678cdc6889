"""<feedback-buttons> in Chromium, on a page of another origin than the server's."""

import functools
import threading
import uuid
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from otel_feedback import FeedbackRecorder
from tests.browser.test_tokens import CONFIG, NEW, OLD, OTHER, RETIRED
from tests.support.server import Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

NO_STORAGE = """
for (const name of ["localStorage", "sessionStorage", "BroadcastChannel"]) {
  Object.defineProperty(window, name, { get() { throw new DOMException("denied", "SecurityError"); } });
}
"""
SHOW = """(properties) => {
  window.errors = [];
  document.addEventListener("feedback-error", (event) => errors.push(event.detail.status));
  document.body.append(Object.assign(document.createElement("feedback-buttons"), properties));
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("element"), config=CONFIG).start()
    yield server
    server.kill()


@pytest.fixture(scope="module")
def site(tmp_path_factory, server):
    """The URL of an app's static files: an empty page that loads the script, and a copy of the script."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text(f'<!doctype html><script src="{server.url}/feedback-buttons.js"></script><body>')
    (folder / "blank.html").write_text("<!doctype html><body>")
    (folder / "copy.js").write_bytes(httpx.get(f"{server.url}/feedback-buttons.js").content)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as files:
        threading.Thread(target=files.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


class Answer:
    """One answer that Ann can vote on."""

    def __init__(self, server, site):
        self.server, self.site, self.message_id = server, site, str(uuid.uuid4())

    def token(self, key=NEW, **options):
        signer = FeedbackRecorder(endpoint=self.server.url, signing_key=key)
        signer.shutdown()
        return signer.token("thumbs", author="ann", message_id=self.message_id, **options)

    def open(self, page, token=None, **properties):
        page.goto(self.site)
        page.evaluate(SHOW, {"token": token or self.token(), **properties})
        return Buttons(page)

    def votes(self, tenant="a", fields=("value", "comment")):
        votes = self.server.api(f"key-{tenant}").list(messageId=self.message_id)
        return [tuple(vote[field] for field in fields) for vote in votes]


class Buttons:
    def __init__(self, page):
        self.page, self.element = page, page.locator("feedback-buttons")
        self.up, self.down, self.undo = (page.get_by_role("button", name=name) for name in ("Good", "Bad", "Undo"))
        self.comment = page.get_by_label("Add a comment")

    def says(self, text):
        expect(self.page.get_by_role("status")).to_contain_text(text)

    def complain(self, text, status="Thanks"):
        self.down.click()
        self.comment.fill(text)
        self.comment.press("Enter")
        self.says(status)

    def set_token(self, token):
        self.element.evaluate("(element, token) => { element.token = token }", token)


@pytest.fixture
def answer(server, site):
    return Answer(server, site)


def test_tabs_agree_and_the_same_thumb_deletes_no_comment(page, new_page, answer):
    first, second, device = (answer.open(tab) for tab in (page, page.context.new_page(), new_page()))
    first.complain("Too slow")
    expect(second.comment).to_have_value("Too slow")
    for other in second, device:
        other.down.click()
        expect(other.comment).to_have_value("Too slow")
        expect(other.down).to_have_attribute("aria-pressed", "true")
    device.says("Thanks")
    assert answer.votes() == [(-1, "Too slow")]
    second.undo.click()
    expect(first.down).to_have_attribute("aria-pressed", "false")


def test_the_same_thumb_before_the_vote_is_read_deletes_no_comment(page, answer):
    answer.open(page).complain("Too slow")
    page.route("**/v1/vote", lambda route: route.abort())
    buttons = answer.open(page)
    buttons.down.click()
    buttons.says("Trying again")
    page.unroute("**/v1/vote")
    buttons.says("Thanks")
    expect(buttons.comment).to_have_value("Too slow")
    assert answer.votes() == [(-1, "Too slow")]


def test_a_comment_that_waits_in_one_tab_survives_a_click_in_another(page, answer):
    first, second = answer.open(page), answer.open(page.context.new_page())
    page.context.set_offline(True)
    first.complain("Too slow", "Trying again")
    expect(second.comment).to_have_value("Too slow")
    second.down.click()
    page.close()
    second.page.context.set_offline(False)
    eventually(lambda: answer.votes() == [(-1, "Too slow")])


def test_a_comment_that_loses_to_a_later_vote_stays_in_the_box(page, new_page, answer):
    phone, laptop = answer.open(page), answer.open(new_page())
    phone.up.click()
    phone.says("Thanks")
    page.context.set_offline(True)
    phone.complain("Too slow", "Trying again")
    laptop.up.click()
    laptop.says("Thanks")
    page.context.set_offline(False)
    expect(phone.up).to_have_attribute("aria-pressed", "true")
    expect(phone.comment).to_have_value("Too slow")
    expect(page.get_by_text("Comment not sent yet")).to_be_visible()
    expect(page.get_by_role("status")).to_be_empty()


def test_a_bare_thumb_is_taken_back_by_a_second_click(page, answer):
    buttons = answer.open(page)
    for status in "Thanks", "removed":
        buttons.up.click()
        buttons.says(status)
    assert answer.votes() == []


@pytest.mark.parametrize("wait", ["", "await null;", "await new Promise((go) => setTimeout(go, 20));"])
@pytest.mark.parametrize("bad", [{"expires_in_s": -1}, {"key": RETIRED}], ids=["expired", "unknown-key"])
def test_a_token_set_in_the_error_handler_is_used(page, answer, bad, wait):
    buttons = answer.open(page, answer.token(**bad))
    page.wait_for_function("errors.length")
    handler = f"async ({{ target }}) => {{ {wait} target.token = token }}"
    page.evaluate(f"(token) => document.addEventListener('feedback-error', {handler})", answer.token())
    buttons.up.click()
    buttons.says("Thanks")
    assert answer.votes() == [(1, None)]


def test_a_handler_that_only_has_bad_tokens_is_slowed_down(page, answer):
    page.clock.install()
    buttons = answer.open(page, answer.token(expires_in_s=-1))
    page.wait_for_function("errors.length")
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    tokens = [answer.token(expires_in_s=-10 * n) for n in range(1, 50)]
    page.evaluate("(ts) => addEventListener('feedback-error', (e) => (e.target.token = ts.pop()))", tokens)
    buttons.up.click()
    eventually(lambda: page.evaluate("errors.length") >= 3)
    page.wait_for_timeout(300)
    assert page.evaluate("errors.length") == 3


def test_without_storage_no_reload_is_promised_and_the_rest_works(page, answer):
    page.add_init_script(NO_STORAGE)
    buttons = answer.open(page, answer.token(expires_in_s=-1))
    buttons.complain("Too slow", "could not be saved")
    buttons.set_token(answer.token())
    buttons.says("Thanks")
    assert answer.votes() == [(-1, "Too slow")]


@pytest.mark.parametrize(
    ("key", "endpoint", "status"),
    [(RETIRED, "{server}", 401), (NEW, "{server}/api/observability", 404), (NEW, "{site}", 404)],
    ids=["key", "path", "host"],
)
def test_a_wrong_key_or_endpoint_promises_neither_a_retry_nor_a_reload(page, answer, key, endpoint, status):
    endpoint = endpoint.format(server=answer.server.url, site=answer.site)
    buttons = answer.open(page, answer.token(key), endpoint=endpoint)
    buttons.complain("Too slow", "could not be saved")
    expect(buttons.comment).to_have_value("Too slow")
    assert set(page.evaluate("errors")) == {status}


@pytest.mark.parametrize("reload", [True, False], ids=["reload", "same-element"])
@pytest.mark.parametrize("cause", ["expired", "offline"])
def test_a_waiting_comment_passes_to_a_rotated_key_but_not_to_another_tenant(page, answer, cause, reload):
    first = answer.token(OLD, expires_in_s=-1 if cause == "expired" else 600)
    with page.expect_response("**/v1/vote"):
        buttons = answer.open(page, first)
    page.route(
        "**/v1/vote", lambda r: r.abort() if cause == "offline" and first in str(r.request.headers) else r.continue_()
    )
    buttons.complain("For A only", "Not saved yet")
    switch = functools.partial(answer.open, page) if reload else buttons.set_token
    switch(answer.token(OTHER))
    buttons.up.click()
    buttons.says("Thanks")
    expect(buttons.comment).to_have_value("")
    switch(answer.token(NEW))
    buttons.says("Thanks")
    assert (answer.votes("a"), answer.votes("b")) == ([(-1, "For A only")], [(1, None)])


@pytest.mark.parametrize("place", ["trace_id", "thread_id"])
def test_answers_in_two_conversations_with_one_message_id_share_nothing(page, answer, place):
    buttons = answer.open(page, answer.token(**{place: "a" * 32}, expires_in_s=-1))
    buttons.complain("About the first", "Reload")
    with page.expect_response("**/v1/vote"):
        buttons.set_token(answer.token(**{place: "b" * 32}))
    buttons.up.click()
    buttons.says("Thanks")
    expect(buttons.comment).to_have_value("")


def test_typed_text_outlasts_thumbs_escape_undo_and_a_reload(page, answer):
    buttons = answer.open(page)
    buttons.down.click()
    buttons.comment.press_sequentially("Half a")
    buttons.comment.press("Escape")
    for button in buttons.up, buttons.undo, buttons.down:
        button.click()
    buttons.says("Thanks")
    expect(buttons.comment).to_have_value("Half a")
    expect(answer.open(page).comment).to_have_value("Half a")
    assert answer.votes() == [(-1, None)]


@pytest.mark.parametrize(
    "change",
    [
        "document.body.prepend(old)",
        "old.remove(); document.body.append(old.cloneNode())",
    ],
    ids=["moved", "remounted"],
)
def test_typing_goes_on_while_the_element_is_moved_or_remounted(page, answer, change):
    buttons, requests = answer.open(page), []
    buttons.down.click()
    buttons.says("Thanks")
    page.on("request", lambda request: requests.append(request))
    buttons.comment.press_sequentially("()")
    page.keyboard.press("ArrowLeft")
    for letter in "typed":
        buttons.element.evaluate(f"(old) => {{ {change} }}")
        page.keyboard.type(letter)
    expect(buttons.comment).to_have_value("(typed)")
    assert len(requests) < 5


def test_reasons_are_offered_after_a_thumbs_down_and_stored_as_tags(page, answer):
    token = answer.token(reasons=["<b>Falsch</b>", "遅い", "Rude"])
    buttons = answer.open(page, token)
    reasons = page.get_by_role("group", name="What was wrong?").get_by_role("button")
    buttons.up.click()
    expect(reasons).to_have_count(0)
    buttons.complain("No")
    expect(reasons).to_have_text(["<b>Falsch</b>", "遅い", "Rude"])
    for index in 2, 1, 0, 2:
        reasons.nth(index).click()
    buttons.says("Thanks")
    assert answer.votes(fields=["comment", "tags"]) == [("No", ["<b>Falsch</b>", "遅い"])]
    buttons = answer.open(page, token)
    expect(reasons.nth(1)).to_have_attribute("aria-pressed", "true")
    buttons.up.click()
    buttons.says("Thanks")
    assert answer.votes(fields=["tags"]) == [(None,)]


def test_the_box_grows_keeps_line_breaks_and_takes_the_pages_colour(page, answer):
    buttons = answer.open(page)
    page.add_style_tag(content="body { background: #111; color: #eee }")
    buttons.down.click()
    one_line = buttons.comment.bounding_box()["height"]
    for key in "a", "Shift+Enter", "b", "Shift+Enter", "c", "Enter":
        buttons.comment.press(key)
    buttons.says("Thanks")
    assert answer.votes() == [(-1, "a\nb\nc")]
    assert buttons.comment.bounding_box()["height"] > 2 * one_line
    colours = "(box) => [null, '::placeholder'].map((part) => getComputedStyle(box, part).color)"
    assert buttons.comment.evaluate(colours) == ["rgb(238, 238, 238)"] * 2


def test_a_copy_of_the_script_loads_as_a_module_after_the_properties_were_set(page, answer):
    page.goto(f"{answer.site}/blank.html")
    page.evaluate(SHOW, {"token": answer.token(), "endpoint": answer.server.url})
    page.evaluate("import('/copy.js').then(() => {})")
    Buttons(page).complain("Too slow")
    assert answer.votes() == [(-1, "Too slow")]


def test_a_double_click_or_a_held_key_votes_once(page, answer):
    buttons = answer.open(page, answer.token(reasons=["Wrong"]))
    buttons.up.dblclick()
    expect(buttons.up).to_have_attribute("aria-pressed", "true")
    buttons.down.focus()
    for _ in range(4):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.get_by_role("button", name="Wrong").dblclick()
    eventually(lambda: answer.votes(fields=("value", "tags")) == [(-1, ["Wrong"])])


def test_typing_follows_its_answer_when_elements_trade_tokens(server, site, page):
    """As when React reorders a list that is keyed by position."""
    first, second = Answer(server, site), Answer(server, site)
    first.open(page).down.click()
    page.evaluate(SHOW, {"token": second.token()})
    page.get_by_role("button", name="Bad").last.click()
    boxes = page.get_by_label("Add a comment")
    boxes.first.click()
    for word in "one ", "two ", "three":
        page.keyboard.type(word)
        page.evaluate("""() => {
          const [a, b] = document.querySelectorAll("feedback-buttons");
          [a.token, b.token] = [b.token, a.token];
        }""")
    expect(boxes.first).to_have_value("")
    expect(boxes.last).to_have_value("one two three")
