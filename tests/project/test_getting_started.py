import os
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import chromium, new_page, page  # noqa: F401
from tests.support.docs import code_blocks, run_example
from tests.support.tools import ROOT, python_project

GUIDE = "docs/getting-started.md"


def test_the_guide_takes_a_traced_application_to_an_explained_vote(start_server, page, monkeypatch):  # noqa: F811
    server = start_server()
    monkeypatch.setenv("OTEL_FEEDBACK_URL", server.url)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    python = python_project("traced-app", "openai", "openinference-instrumentation-openai", f"--editable={ROOT}")
    monkeypatch.setattr(sys, "executable", str(python))

    application = Path(__file__).with_name("traced_app.py").read_text()
    own_export = run_example("\n".join([application, *code_blocks(GUIDE, "python")]), "python", server)
    assert '"name": "answer"' in own_export

    [vote] = server.api().list()
    assert (vote["value"], vote["model"], vote["userId"]) == (-1, "model-2", "user-7")
    assert "model-2" in run_example(code_blocks(GUIDE, "sh")[-1], "sh", server)
    page.goto(f"{server.url}/#/inbox")
    for text in "What is the capital of France?", "It is Lyon.", "Wrong city", "model-2":
        expect(page.get_by_role("main")).to_contain_text(text)
