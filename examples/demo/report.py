"""What the server makes of the month, read back through its API."""

from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from rich.console import Console
from rich.table import Table

from examples.demo.month import EVALUATOR, REGRESSION_DAYS, SERVICE

_MONTH = {"serviceName": SERVICE}  # a folder that was named may hold other feedback


def show_report(console: Console, address: str) -> None:
    with httpx.Client(base_url=f"{address}/api/observability", timeout=60) as api:
        since = (datetime.now(UTC) - timedelta(days=REGRESSION_DAYS)).isoformat()
        before, after = (_by_model(api, {bound: since}) for bound in ("end", "start"))
        worst = min(after, key=lambda model: after[model]["value"])
        total = api.get("/feedback").raise_for_status().json()["pagination"]["total"]
        filters = {"model": worst, "feedbackType": "thumbs", "value": -1, "comment": "", "perPage": 4}
        complaints = api.get("/feedback", params=filters | _MONTH).raise_for_status().json()["feedback"]
        drivers = _post(api, "drivers", {"feedbackType": "thumbs", "filters": _MONTH})["drivers"]
        raters = {"a": {"feedbackType": "thumbs"}, "b": {"feedbackType": "correctness", "feedbackSource": EVALUATOR}}
        agreement = _post(api, "agreement", raters | {"filters": _MONTH})

    console.print(f"The server holds {total:,} feedback records.\n")
    console.print("What the thumbs down have in common")
    for driver in drivers:
        console.print(f"  {driver['description']}", soft_wrap=True)
    console.print(f"\nCustomers and the judge\n  {agreement['description']}\n")
    table = Table("Model", "Before", f"Last {REGRESSION_DAYS} days", title="Thumbs up", title_justify="left")
    for model in sorted(after):
        style = "bold red" if model == worst else None
        table.add_row(model, _satisfaction(before[model]), _satisfaction(after[model]), style=style)
    console.print(table)
    title = f"\nThe latest complaints about {worst}, with their traces' context"
    table = Table("Comment", "Agent", "Trace", "Link", title=title, title_justify="left")
    for record in complaints:
        table.add_row(record["comment"], record["entityName"], record["traceId"][:8], record["linkStatus"])
    console.print(table)


def _by_model(api: httpx.Client, period: dict[str, str]) -> dict[str, dict[str, float]]:
    filters = {"timestamp": period} | _MONTH
    request = {"feedbackType": "thumbs", "aggregation": "avg", "groupBy": ["model"], "filters": filters}
    groups = _post(api, "breakdown", request)["groups"]
    return {group["dimensions"]["model"]: group for group in groups}


def _post(api: httpx.Client, route: str, request: object) -> Any:
    return api.post(f"/feedback/{route}", json=request).raise_for_status().json()


def _satisfaction(group: dict[str, float]) -> str:
    return f"{(group['value'] + 1) / 2:.0%} of {group['count']}"
