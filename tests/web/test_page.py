import csv
import json
import re
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
from playwright.sync_api import expect

from tests.support import wire
from tests.support.server import COMMAND
from tests.support.waiting import eventually
from tests.web.answers import create_many, send_answer, send_tool_call, trace_id

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
PHONE = {"width": 360, "height": 740}


def test_the_page_allows_no_injected_script_other_host_or_framing(api):
    reply = httpx.get(api.url)
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert f"Review page      {api.url}/" in api.server.log
    assert httpx.get(f"{api.url}/api/observability/review/inbox").status_code == 401


def test_an_empty_store_shows_how_to_begin_and_then_the_first_vote(api, open_view, check_accessible):
    page = open_view(api)
    example = page.locator("pre").first
    expect(example).to_contain_text("curl")
    check_accessible(page)
    url, body = re.search(r"curl (\S+).*-d '(.*)'", example.inner_text(), re.S).groups()
    api.http.post(url, content=body).raise_for_status()
    expect(page.get_by_role("link", name="Votes 1")).to_be_visible()


def test_the_inbox_is_worked_by_keyboard(api, open_view, check_accessible):
    for number in 1, 2, 3:
        trace = send_answer(api, number, f"Question {number}", f"It opens at nine. {MARKUP}")
        api.create(feedbackId=f"a/{number}?", value=number, traceId=trace, comment=f"Complaint {number} {MARKUP}")
    api.create(feedbackType="thumbs", value=-1, traceId=trace_id(1))
    page = open_view(api, "inbox")
    selected = page.get_by_role("region", name="Selected item")
    expect(page.get_by_text("3 answers · 4 records · 3 negative")).to_be_visible()
    expect(selected).to_contain_text(f"Complaint 1 {MARKUP}")
    expect(page.locator("main img")).to_have_count(0)

    page.keyboard.press("e")
    expect(selected).to_contain_text("Question 2")
    expect(page.get_by_text("2 answers · 2 records")).to_be_visible()
    assert api.total(traceId=trace_id(1), reviewStatus="reviewed") == 2
    check_accessible(page)

    page.keyboard.press("c")
    expect(page.get_by_label("What the answer should have been")).to_be_focused()
    page.get_by_label("What the answer should have been").fill(f"It opens at ten. {MARKUP}")
    check_accessible(page)
    page.keyboard.press("Control+Enter")
    expect(selected.locator("del")).to_have_text("nine")
    expect(selected.locator("ins")).to_have_text("ten")

    for key in "jo":
        page.keyboard.press(key)
    expect(page.get_by_text(trace_id(3))).to_be_visible()
    page.go_back()
    expect(selected).to_contain_text("Question 3")
    expect(page.locator(".row").first).to_contain_text("Reviewed")

    page.keyboard.press("/")
    page.keyboard.type("complaint 2\n")
    expect(page.get_by_text("1 answer · 1 record")).to_be_visible()
    page.reload()
    expect(page.locator(".row")).to_have_text([re.compile("Question 2")])
    for name, lines in ("CSV", csv.DictReader), ("Dataset", iter):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Export as {name}").click()
        [line] = lines(download.value.path().read_text().splitlines())
        assert "Complaint 2" in str(line)


def test_new_feedback_appears_without_moving_the_reader(api, open_view):
    now = datetime.now(UTC)
    times = [(now - timedelta(minutes=n)).isoformat() for n in range(40)]
    create_many(api, [{"value": 2, "comment": f"Old {n}.", "timestamp": time} for n, time in enumerate(times)])
    page = open_view(api, "inbox")
    current = page.locator(".row[aria-current]")
    expect(current).to_contain_text("Old 0.")
    place = current.bounding_box()
    api.create(value=1, comment="Just in")
    expect(page.locator(".row").first).to_contain_text("Just in")
    expect(page.get_by_text("41 answers")).to_be_visible()
    expect(current).to_contain_text("Old 0.")
    assert abs(current.bounding_box()["y"] - place["y"]) <= 1

    page.get_by_role("button", name="1 new").click()
    expect(current).to_contain_text("Just in")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".row")).to_have_count(41)


def test_a_reviewer_rates_a_span_and_deletes_a_comment_once_the_trace_arrives(api, open_view, check_accessible):
    api.create(feedbackId="rude", feedbackType="comment", value=MARKUP, comment=MARKUP, traceId=trace_id(2))
    page = open_view(api, f"trace?id={trace_id(2)}", color_scheme="dark")
    expect(page.get_by_text("This trace has not arrived yet")).to_be_visible()
    expect(page.get_by_text(MARKUP)).to_be_visible()
    send_answer(api, 1, "Asked before", thread="t")
    send_answer(api, 2, "Asked now", thread="t")
    page.get_by_text("1 earlier turn in this thread").click()
    expect(page.locator(".bubble.user .text")).to_have_text(["Asked before", "Asked now"])
    check_accessible(page)

    page.get_by_role("button", name="chat model-1").click()
    page.get_by_role("button", name="Feedback 0").click()
    page.get_by_role("button", name="4", exact=True).click()
    page.get_by_role("button", name="Save rating").click()
    expect(page.get_by_text("rating 4 / 5")).to_be_visible()
    [rating] = api.list(feedbackSource="studio")
    assert (rating["spanId"], rating["feedbackUserId"], rating["model"]) == (wire.LLM_SPAN, "tests", "model-1")

    page.get_by_role("button", name="Whole trace").click()
    page.get_by_role("button", name="Delete comment").click()
    page.get_by_role("button", name="Cancel").click()
    check_accessible(page)
    assert api.get("rude")
    page.get_by_role("button", name="Delete comment").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text(MARKUP)).to_have_count(0)
    assert api.get("rude") is None


def test_dashboard_figures_lead_to_their_records_on_a_phone(api, open_view, check_accessible):
    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    votes = [{"value": value, "metadata": {"plan": MARKUP}} for value in (1, 1, -1)] + [
        {"value": 1, "timestamp": yesterday}
    ]
    create_many(api, [{"feedbackType": "thumbs", "feedbackSource": "user"} | vote for vote in votes])
    api.create(feedbackType="thumbs", value=-1, feedbackSource="qa")
    page = open_view(api, "dashboard?range=7d&by=metadata.plan", viewport=PHONE, timezone_id="Asia/Kathmandu")
    expect(page.get_by_role("link", name="Satisfaction 75%")).to_be_visible()
    check_accessible(page)

    def leads_to(summary):
        expect(page.locator(".summary")).to_contain_text(summary)
        page.go_back()

    page.get_by_role("link", name=MARKUP).click()
    leads_to("3 records · 1 negative")
    page.get_by_role("link", name="Positive 3").click()
    leads_to("3 records · 0 negative")
    trend = page.get_by_role("img", name="Satisfaction over time")
    page.wait_for_function("(canvas) => window.Chart?.getChart(canvas)", arg=trend.element_handle())
    trend.click(position=trend.evaluate("(c) => Chart.getChart(c).getDatasetMeta(0).data[5].getCenterPoint()"))
    expect(page.locator(".summary")).to_contain_text("1 record · 0 negative")
    page.locator(".row").click()
    expect(page.get_by_role("button", name="Mark reviewed")).to_be_visible()
    check_accessible(page)


def test_a_key_is_offered_only_what_it_may_do_and_sees_trouble(start_server, page, check_accessible):
    keys = [{"name": scope, "key": f"{scope}-key", "scopes": [scope]} for scope in ("read", "write")]
    with socket.socket() as refusing:  # bound, so that the port is ours, but not listening
        refusing.bind(("127.0.0.1", 0))
        exporter = {"endpoint": f"http://127.0.0.1:{refusing.getsockname()[1]}", "wait_for_trace_s": 0}
        server = start_server(config={"auth": {"keys": keys}, "exporters": {"otlp_http/vendor": exporter}})
        writer, reader = server.api("write-key"), server.api("read-key")
        writer.create(value=1, traceId=send_answer(writer, 1), comment="Wrong")
        eventually(lambda: reader.call("GET", "/exporters")["exporters"][0]["lastError"])

        def sign_in(key):
            page.get_by_label("Key").fill(key)
            page.get_by_role("button", name="Sign in").click()

        page.goto(server.url)
        sign_in("mistyped")
        expect(page.get_by_role("alert")).to_contain_text("does not know that key")
        check_accessible(page)
        sign_in("write-key")
        expect(page.get_by_text("This key cannot read feedback")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        sign_in("read-key")
        expect(page.get_by_role("listitem").filter(has_text="otlp_http/vendor")).to_contain_text("Retrying")

        page.get_by_role("link", name="Inbox", exact=True).click()
        expect(page.get_by_role("region", name="Selected item")).to_contain_text("Wrong")
        expect(page.get_by_role("button", name=re.compile("Mark reviewed|Correct"))).to_have_count(0)
        page.get_by_role("link", name="Trace").click()
        page.get_by_role("button", name="Feedback 1").click()
        expect(page.get_by_text("Wrong")).to_be_visible()
        expect(page.get_by_role("button", name=re.compile("Delete|Save"))).to_have_count(0)
        server.kill()

    page.get_by_role("link", name="Dashboard").click()
    expect(page.get_by_role("alert").first).to_contain_text("cannot be reached")
    expect(page.get_by_role("button", name="Try again").first).to_be_visible()


def test_a_sample_of_unrated_answers_is_rated_and_exported_for_training(api, open_view, check_accessible):
    for number in 1, 2:
        send_answer(api, number, f"Question {number}")
    send_tool_call(api, 2)
    api.create(value=1, traceId=trace_id(1))
    eventually(lambda: api.call("POST", "/answers/sample", {})["answers"])
    page = open_view(api, "sample?range=24h&model=model-1")
    dealt = page.get_by_role("region", name="Sampled answer")
    expect(dealt).to_contain_text(re.compile("1 of 1.*Question 2.*Tool opening_hours.*Duration"))
    check_accessible(page)
    page.get_by_role("button", name="5", exact=True).click()
    page.get_by_role("button", name="Save rating").click()
    expect(dealt).to_contain_text("rating 5 / 5")
    page.get_by_role("button", name="Deal again").click()
    expect(page.get_by_text("No unrated answer matches")).to_be_visible()

    page.goto(f"{api.url}/#/inbox?status=all")
    page.get_by_role("button", name="More formats").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as SFT").click()
    [row] = map(json.loads, download.value.path().read_text().splitlines())
    assert (download.value.suggested_filename, "Question 2" in str(row)) == ("feedback-sft.jsonl", True)
    expect(page.get_by_text("Exported 1 row. Left out: 1 answer neither liked nor corrected.")).to_be_visible()


def test_the_page_says_when_exporters_are_held_and_the_disk_fills(start_server, open_view, check_accessible, tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        exporters = {"otlp_http": {"endpoint": f"http://127.0.0.1:{refusing.getsockname()[1]}"}}
        server = start_server(config={"exporters": exporters})
        server.stop()
        subprocess.run([*COMMAND, "backup", tmp_path / "backup", "--data", server.data], check=True)
        subprocess.run([*COMMAND, "restore", tmp_path / "backup", "--data", tmp_path / "restored"], check=True)
        server.args = ["--data", str(tmp_path / "restored")]
        page = open_view(server.start().api())
        notices = page.get_by_role("region", name="Notices")
        expect(notices).to_contain_text("otel-feedback exporters --resume")

        # The store's own tests fill a disk; here its figures are put into the real reply.
        real = server.api().call("GET", "/storage")
        for figures, words in ({"daysLeft": 3.2}, "about 3 days"), ({"refusingSpans": True}, "refusing spans"):
            assert figures.keys() <= real.keys()
            page.route("**/observability/storage*", lambda route, _, reply=real | figures: route.fulfill(json=reply))
            page.reload()
            expect(notices).to_contain_text(words)
        check_accessible(page)
