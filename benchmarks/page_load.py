"""How long each view of the review page takes to become usable, in Chromium: on a first visit and later.

Run it against a server that already holds data: python benchmarks/page_load.py URL [--key KEY]
"""

import argparse
import json
import shutil
import statistics
from datetime import datetime, timedelta
from urllib.parse import urlencode, urlsplit

import httpx
from playwright.sync_api import Browser, sync_playwright

# Notes the first frame in which the view's content is there, nothing is loading and every chart is drawn.
WATCH = """
const key = %s, content = %s;
if (key) localStorage.setItem(`otel-feedback${location.pathname}key`, JSON.stringify(key));
window.usable = new Promise((resolve, reject) => {
  (function look() {
    const failure = document.querySelector("[role=alert]");
    const drawn = [...document.querySelectorAll("canvas")].every((canvas) => window.Chart?.getChart(canvas));
    if (failure) reject(new Error(failure.textContent));
    else if (performance.now() > 60000) reject(new Error(`${content} did not appear`));
    else if (document.querySelector(content) && !document.querySelector("[aria-busy=true]") && drawn)
      resolve(performance.now());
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


def usable_ms(browser: Browser, address: str, content: str, key: str | None) -> tuple[float, float]:
    """With an empty cache, and then in a new tab that has the page's files cached."""
    with browser.new_context(timezone_id="UTC") as context:
        context.add_init_script(WATCH % (json.dumps(key), json.dumps(content)))

        def visit() -> float:
            with context.new_page() as page:
                page.goto(address, wait_until="commit")
                return page.evaluate("window.usable")

        return visit(), visit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--key", help="a key with the read scope, if the server has keys")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    url = options.url.rstrip("/")
    with sync_playwright() as playwright:
        only_the_server = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {urlsplit(url).hostname}"
        flags = [only_the_server, "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        print(f"{'view, median ms':<30}{'first visit':>12}{'later':>12}")
        for name, (view, content) in views(url, options.key).items():
            times = [usable_ms(browser, f"{url}/#/{view}", content, options.key) for _ in range(options.rounds)]
            first, later = map(statistics.median, zip(*times, strict=True))
            print(f"{name:<30}{first:>12.0f}{later:>12.0f}", flush=True)


if __name__ == "__main__":
    main()
