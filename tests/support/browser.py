"""Chromium for tests. Import `chromium`, `new_page` and `page` into a conftest.py to use them."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.tools import require

TIMEOUT_MS = 30_000


@pytest.fixture(scope="module")
def chromium():
    """Per module, because Playwright keeps an event loop running that would break others' asyncio.run."""
    program = require("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        # No name resolves, so neither a page nor Chromium's own services reach past the test's servers.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        browser = playwright.chromium.launch(executable_path=program, args=[offline, "--no-proxy-server"])
        yield browser
        browser.close()


@pytest.fixture
def new_page(chromium):
    """Opens a page with cookies and storage of its own. An uncaught script error fails the test."""
    contexts, errors = [], []

    def open_page(**context_options):
        contexts.append(context := chromium.new_context(**context_options))
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda event: errors.append(event.error))
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()
