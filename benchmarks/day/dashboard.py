"""The dashboard, left open in Chromium."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, Request, sync_playwright

from benchmarks.ours import API, Ours


class Dashboard:
    def __init__(self, page: Page) -> None:
        self._page, self._times_ms = page, list[float]()
        self.failures: list[str] = []
        page.on("requestfinished", self._note)
        page.on("response", lambda reply: reply.status < 400 or self.failures.append(f"{reply.status} {reply.url}"))
        page.on("pageerror", lambda error: self.failures.append(error.message))

    def watch(self, seconds: float) -> None:
        self._page.wait_for_timeout(1000 * max(seconds, 0))

    def take_times_ms(self) -> list[float]:
        """Of its requests since the last call."""
        times, self._times_ms = self._times_ms, []
        return times

    def _note(self, request: Request) -> None:
        if API in request.url:
            self._times_ms.append(request.timing["responseEnd"])


@contextmanager
def open_dashboard(ours: Ours) -> Iterator[Dashboard]:
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser,
    ):
        dashboard = Dashboard(page := browser.new_page())
        page.add_init_script(f"localStorage.setItem('otel-feedback/key', '{json.dumps(ours.keys[ours.tenant])}')")
        page.goto(f"{ours.url}/#/dashboard")
        yield dashboard
