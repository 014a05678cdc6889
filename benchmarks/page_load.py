"""How long each view of the review page takes to become usable, in Chromium: on a first visit and later.

The dashboard has two times: to its figures and charts, and to its findings, which it asks for after those.
Run it against a server that holds data: python -m benchmarks.page_load URL [--key KEY]
"""

import argparse
import json
import shutil
import statistics
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from urllib.parse import urlencode, urlsplit

import httpx
from playwright.sync_api import Browser, sync_playwright

from benchmarks.ours import Ours
from benchmarks.queries import count
from benchmarks.subject import memory_mb

# Notes the first frame in which the view's content is there and every chart is drawn, and the first after that in
# which nothing is loading.
WATCH = """
const key = %s, content = %s;
if (key) localStorage.setItem(`otel-feedback${location.pathname}key`, JSON.stringify(key));
window.times = new Promise((resolve, reject) => {
  let usable;
  (function look() {
    const failure = document.querySelector("[role=alert]");
    const drawn = [...document.querySelectorAll("canvas")].every((canvas) => window.Chart?.getChart(canvas));
    const loading = [...document.querySelectorAll("[aria-busy=true]")];
    if (document.querySelector(content) && drawn && loading.every((part) => part.closest(".findings")))
      usable ??= performance.now();
    const findings = document.querySelectorAll(".findings [role=group] :is(ul, .nothing)").length;
    if (failure) reject(new Error(failure.textContent));
    else if (performance.now() > 60000) reject(new Error(`${content} did not appear`));
    else if (usable && findings === document.querySelectorAll(".findings [role=group]").length)
      resolve(findings ? { usable, findings: performance.now() } : { usable });
    else requestAnimationFrame(look);
  })();
});
"""


def views(url: str, key: str | None) -> dict[str, tuple[str, str]]:
    """Each view's address, and a selector for its content. Periods end on the latest record's day."""
    with httpx.Client(
        base_url=f"{url}/api/observability", headers={"authorization": f"Bearer {key}"} if key else {}
    ) as api:
        latest = api.get("/feedback", timeout=600).raise_for_status().json()["feedback"]
        linked = api.get("/feedback", params={"linkStatus": "linked"}, timeout=60).raise_for_status().json()["feedback"]
    if not latest:
        raise SystemExit("The server holds no feedback.")
    end = datetime.fromisoformat(latest[0]["timestamp"]).replace(hour=0, minute=0, second=0, microsecond=0)
    end += timedelta(days=1)

    def dashboard(days: int, by: str) -> tuple[str, str]:
        period = {"from": (end - timedelta(days=days)).isoformat(), "to": end.isoformat()}
        return f"dashboard?{urlencode(period | {'by': by})}", ".breakdown :is(table, p)"

    found = {
        "dashboard, 14 days": dashboard(14, "entityName"),
        "dashboard, 90 days by tag": dashboard(90, "tags"),
        "dashboard, 90 days by user": dashboard(90, "userId"),
        "inbox": ("inbox?status=all", ".row"),
        "inbox, searching comments": ("inbox?status=all&comment=e", ".row, .empty"),
    }
    if linked:
        found["trace"] = (f"trace?{urlencode({'id': linked[0]['traceId']})}", ".panel-body .stack")
    return found


def visits(browser: Browser, address: str, content: str, key: str | None) -> list[dict[str, float]]:
    """The times with an empty cache, and then in a new tab that has the page's files cached."""
    with browser.new_context(timezone_id="UTC") as context:
        context.add_init_script(WATCH % (json.dumps(key), json.dumps(content)))

        def visit() -> dict[str, float]:
            with context.new_page() as page:
                page.goto(address, wait_until="commit")
                return page.evaluate("window.times")

        return [visit(), visit()]


def measure(server: Callable[[], str], key: str | None, rounds: int) -> None:
    """`server` gives the URL for the next first visit."""
    url = server()
    with sync_playwright() as playwright:
        only_the_server = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {urlsplit(url).hostname}"
        flags = [only_the_server, "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        print(f"{'view, median ms':<44}{'first visit':>12}{'later':>12}")
        for name, (view, content) in views(url, key).items():
            times = defaultdict(list)
            for _ in range(rounds):
                first, later = visits(browser, f"{server()}/#/{view}", content, key)
                for part in first:
                    times[name if part == "usable" else f"{name}, with {part}"].append((first[part], later[part]))
            for line, pairs in times.items():
                first, later = map(statistics.median, zip(*pairs, strict=True))
                print(f"{line:<44}{first:>12.0f}{later:>12.0f}", flush=True)


def measure_own(ours: Ours, rounds: int) -> None:
    """The server is restarted before each first visit, which so finds nothing in its memory either."""
    peaks = []

    def restarted() -> str:
        peaks.append(memory_mb(ours.process.pid)[1])
        ours.stop()
        ours.start()
        ours.ask([count()])  # opens the index
        return ours.url

    measure(restarted, ours.keys[ours.tenant], rounds)
    print(f"The server's memory at its peak: {max(*peaks[1:], memory_mb(ours.process.pid)[1]):.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--key", help="a key with the read scope, if the server has keys")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    measure(lambda: options.url.rstrip("/"), options.key, options.rounds)


if __name__ == "__main__":
    main()
