"""The Next.js example, built and run as its page of the manual says, and the element's types."""

import os
import re
import subprocess

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.tools import ROOT, node_project
from tests.support.waiting import eventually

APP, TYPES = ROOT / "examples/nextjs", ROOT / "otel_feedback/browser/feedback-buttons.d.ts"
USE = """
const buttons = document.createElement("feedback-buttons");
buttons.token = "text";
// @ts-expect-error
buttons.token = 1;
document.addEventListener("feedback-error", (event) => event.detail.status.toFixed());
"""


@pytest.fixture
def app(start_server, tmp_path):
    """Gives the app's URL and the server."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    env |= {"FEEDBACK_SIGNING_KEY": "s" * 32, "NEXT_TELEMETRY_DISABLED": "1", "OTEL_BSP_SCHEDULE_DELAY": "100"}
    server = start_server(config=yaml.safe_load((ROOT / "examples/chat/otel-feedback.yaml").read_text()), env=env)
    next_js, log = [node_project(APP), "node_modules/next/dist/bin/next"], tmp_path / "next.log"
    subprocess.run([*next_js, "build"], cwd=APP, env=env, check=True)
    command = [*next_js, "start", "--hostname", "127.0.0.1", "--port", "0"]
    env = env | {"FEEDBACK_URL": server.url}
    with log.open("w") as output, subprocess.Popen(command, cwd=APP, env=env, stdout=output) as process:
        try:
            yield eventually(lambda: re.search(r"http://127.0.0.1:\d+(?=\s)", log.read_text()), 120)[0], server
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_vote_in_the_built_app_reaches_its_conversation(page, app, tmp_path):
    url, server = app
    page.goto(url)
    page.wait_for_function("!!customElements.get('feedback-buttons')")  # Next.js loads it once the page is live
    for turn, question in enumerate(["Where is my parcel?", "And my refund?"], 1):
        page.get_by_label("Question").fill(question)
        page.get_by_role("button", name="Ask", exact=True).click()
        expect(page.get_by_text("off and on again?")).to_have_count(turn)
    answer = page.get_by_role("article").last
    answer.get_by_role("button", name="Bad answer").click()
    answer.get_by_role("button", name="Wrong").click()
    answer.get_by_label("Add a comment").fill("Not about refunds")
    answer.get_by_role("button", name="Send").click()
    expect(answer.get_by_role("status")).to_contain_text("Thanks")

    [vote] = eventually(lambda: server.api().list(entityName="help-desk", model="scripted-1"))
    assert (vote["value"], vote["comment"], vote["tags"]) == (-1, "Not about refunds", ["Wrong"])
    assert (vote["serviceName"], vote["userId"]) == ("example-nextjs", vote["feedbackUserId"])
    assert vote["threadId"]
    page.goto(f"{server.url}/#/inbox")
    for text in "Not about refunds", "You asked: “And my refund?”":
        expect(page.get_by_text(text).first).to_be_visible()

    # Checked here, so that two workers never install the same folder at once.
    (tmp_path / TYPES.name).write_bytes(TYPES.read_bytes())
    (tmp_path / "without_react.ts").write_text(USE)
    tsc = [node_project(APP), APP / "node_modules/typescript/bin/tsc", "--strict", "--noEmit", "--target", "es2022"]
    subprocess.run([*tsc, TYPES.name, "without_react.ts"], cwd=tmp_path, check=True)


def test_the_examples_copy_of_the_types_is_current():
    assert (APP / "types" / TYPES.name).read_bytes() == TYPES.read_bytes()
