from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, new_page, page  # noqa: F401
from tests.support.tools import node_project

HERE = Path(__file__).parent


@pytest.fixture
def open_view(new_page):  # noqa: F811
    """Opens a view as `api`'s caller. A breach of the page's content security policy fails the test."""
    breaches = []

    def open_(api, view="", **context_options):
        opened = new_page(**{"locale": "en-US", "timezone_id": "UTC"} | context_options)
        opened.on("console", lambda line: "Content Security Policy" in line.text and breaches.append(line.text))
        opened.goto(f"{api.url}/#/{view}")
        if api.key:
            opened.get_by_label("Key").fill(api.key)
            opened.keyboard.press("Enter")
        return opened

    yield open_
    assert not breaches


@pytest.fixture(scope="session")
def check_accessible():
    """Waits for a view to load, then runs all of axe-core's rules on it and sees that it fits the window."""
    node_project(HERE)
    axe = (HERE / "node_modules/axe-core/axe.min.js").read_text()

    def check(view):
        expect(view.locator("[aria-busy=true]")).to_have_count(0)
        if not view.evaluate("'axe' in window"):
            view.evaluate(axe)
        violations = view.evaluate("axe.run({preload: false, resultTypes: ['violations']}).then(r => r.violations)")
        assert [(v["id"], [node["html"] for node in v["nodes"][:3]]) for v in violations] == []
        assert view.evaluate("document.documentElement.scrollWidth <= innerWidth")

    return check
