"""The reads. Each has its own time range, covering nearly all of the data, so that no answer can be reused whole."""

from collections.abc import Callable
from typing import Any

from benchmarks import workload as w
from benchmarks.subject import Query


class Queries:
    def __init__(self, stream: w.FeedbackStream, purpose: str) -> None:
        self._stream, self._rng = stream, stream.workload.random("queries", purpose)

    def mean(self, route: str = "aggregate", filters: dict[str, Any] | None = None, **more: Any) -> Query:
        body = {"feedbackType": self.one_of(w.TYPES[:2]), "filters": self._during() | (filters or {})}
        return Query(route, body | ({} if route == "percentiles" else {"aggregation": "avg"}) | more)

    def page(self, page: int = 0, **filters: Any) -> Query:
        return Query("list", {"filters": self._during() | filters, "pagination": {"page": page, "perPage": 20}})

    def one_of(self, choices: Any) -> Any:
        return choices[self._rng.integers(len(choices))]

    def deep_page(self) -> Query:
        return self.page(int(self._rng.uniform(0.4, 0.9) * self._stream.size / 20))

    def new_filter(self) -> dict[str, Any]:
        """It leaves nothing out, but the embedded store has no daily figures for it."""
        return {"value": {"max": self._rng.uniform(6, 100)}}

    def word(self) -> str:
        """Neither very common nor unheard of."""
        return str(self.one_of(self._stream.workload.words[300:5000]))

    def _during(self) -> dict[str, Any]:
        window, (late, early) = self._stream.window, self._rng.integers(0, w.DAY_MS // 4, 2).tolist()
        return {"timestamp": {"start": window["start"] + late, "end": window["end"] - early}}


def count(**filters: Any) -> Query:
    return Query("list", {"filters": filters, "pagination": {"page": 0, "perPage": 1}})


Read = Callable[[Queries], Query]

COMMON_READS: dict[str, Read] = {
    "Mean": lambda q: q.mean(),
    "Breakdown": lambda q: q.mean("breakdown", groupBy=[q.one_of(["entityName", "environment", "feedbackSource"])]),
    "Hourly series": lambda q: q.mean("timeseries", interval="1h"),
    "Percentiles": lambda q: q.mean("percentiles", interval="1d", percentiles=[0.5, 0.9, 0.99]),
    "A page with its total": lambda q: q.page(feedbackType=q.one_of(w.TYPES[:2])),
}
UNUSUAL_READS: dict[str, Read] = {
    "Mean under a filter that is new": lambda q: q.mean(filters=q.new_filter()),
    "Mean for a tag": lambda q: q.mean(filters={"tags": q.one_of(["billing", "search", "escalated"])}),
    "Mean for a metadata value": lambda q: q.mean(filters={"metadata": {"plan": q.one_of(w.PLANS[1:])}}),
    "A page of one user's": lambda q: q.page(userId=f"user-{q.one_of(range(5000))}"),
    "A page by four filters": lambda q: q.page(
        value={"max": 2}, tags="billing", environment="production", entityName=q.one_of(w.AGENTS)
    ),
    "Text search": lambda q: q.page(comment=q.word()),
    "Breakdown by tag": lambda q: q.mean("breakdown", groupBy=["tags"]),
    "Breakdown by user": lambda q: q.mean("breakdown", groupBy=["userId"]),
    "A deep page": lambda q: q.deep_page(),
}
