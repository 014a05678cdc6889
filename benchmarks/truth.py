"""The right answer to a query on a feedback stream, from the generator's own columns, which lie on disk."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workload as w
from benchmarks.subject import Query, WrongAnswer, expect
from otel_feedback.model.times import to_ms

_CODED = {
    "feedbackType": ("type", w.TYPES),
    "feedbackSource": ("source", w.SOURCES),
    "entityName": ("agent", w.AGENTS),
    "environment": ("environment", w.ENVIRONMENTS),
}
_STEP_MS = {"1h": w.DAY_MS // 24, "1d": w.DAY_MS}


class Truth:
    def __init__(self, stream: w.FeedbackStream, path: Path) -> None:
        self._stream = stream
        self._rows = np.memmap(path, w.COLUMNS, "w+", shape=stream.size)
        for batch in range(stream.batch_count):
            self._rows[batch * w.BATCH : (batch + 1) * w.BATCH] = stream.columns(batch)
        self._rows.flush()

    def check(self, query: Query, answer: Any) -> None:
        body = query.body
        filters = body["filters"] | {name: body[name] for name in body.keys() & _CODED.keys()}
        matching = np.logical_and.reduce([self._holds(name, given) for name, given in filters.items()])
        if query.route == "list":
            times = np.sort(self._rows["ts"][matching])[::-1]
            page, size = body["pagination"]["page"], body["pagination"]["perPage"]
            expect(f"the total of {body}", answer["pagination"]["total"], len(times))
            expect(f"the page of {body}", [*map(_ms, answer["feedback"])], times[page * size :][:size].tolist())
            return
        rows = self._rows[matching]
        found, wanted = _found(query, answer), _wanted(query, rows["number"].astype(float), rows)
        expect(f"the groups of {body}", found.keys(), wanted.keys())
        if not np.allclose([found[key] for key in wanted], [*wanted.values()]):
            raise WrongAnswer(f"the figures of {body}: expected {wanted!r:.300}, got {found!r:.300}")

    def _holds(self, name: str, given: Any) -> np.ndarray:
        rows = self._rows
        match name:
            case "timestamp":
                return (given["start"] <= rows["ts"]) & (rows["ts"] <= given["end"])
            case "value":
                return rows["number"] <= given["max"]
            case "userId":
                return rows["user"] == int(given.removeprefix("user-"))
            case "tags":
                return np.array([given in (tags or ()) for tags in w.TAGS])[rows["tags"]]
            case "metadata":
                return rows["plan"] == w.PLANS.index(given["plan"])
            case "comment":
                prose = self._stream.workload.prose
                places = np.array([hit.start() for hit in re.finditer(f"(?={given})", prose)] + [len(prose)])
                following = places[np.searchsorted(places, rows["text_at"])]
                return following + len(given) <= rows["text_at"] + rows["text_size"]
        column, texts = _CODED[name]
        return rows[column] == texts.index(given)


def _found(query: Query, answer: Any) -> dict[Any, Any]:
    match query.route:
        case "aggregate":
            return {} if answer["value"] is None else {None: answer["value"]}
        case "breakdown":
            return {group["dimensions"][query.body["groupBy"][0]]: group["value"] for group in answer["groups"]}
        case "timeseries":
            return {_ms(point): point["value"] for point in answer["series"][0]["points"]}
    buckets = zip(*(series["points"] for series in answer["series"]), strict=True)
    return {_ms(points[0]): [point["value"] for point in points] for points in buckets}


def _wanted(query: Query, numbers: np.ndarray, rows: np.ndarray) -> dict[Any, Any]:
    """Every aggregation asked for is a mean."""
    if query.route == "aggregate":
        return {None: numbers.mean()} if len(numbers) else {}
    if query.route == "breakdown":
        return _means_by(query.body["groupBy"][0], numbers, rows)
    step = _STEP_MS[query.body["interval"]]
    if query.route == "timeseries":
        return _by(rows["ts"] // step * step, numbers, np.mean)
    return _by(rows["ts"] // step * step, numbers, lambda own: np.quantile(own, query.body["percentiles"]))


def _means_by(dimension: str, numbers: np.ndarray, rows: np.ndarray) -> dict[Any, Any]:
    if dimension == "userId":
        return {f"user-{user}": mean for user, mean in _by(rows["user"], numbers, np.mean).items()}
    if dimension == "tags":
        tag_sets = [tags or [None] for tags in w.TAGS]
        holding = {tag: np.array([tag in own for own in tag_sets])[rows["tags"]] for tags in tag_sets for tag in tags}
        return {tag: numbers[mask].mean() for tag, mask in holding.items() if mask.any()}
    column, texts = _CODED[dimension]
    return {texts[code]: mean for code, mean in _by(rows[column], numbers, np.mean).items()}


def _by(keys: np.ndarray, numbers: np.ndarray, figure: Callable[[np.ndarray], Any]) -> dict[Any, Any]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), map(figure, np.split(numbers[order], starts)[1:]), strict=True))


def _ms(dated: dict[str, Any]) -> int:
    return to_ms(datetime.fromisoformat(dated["timestamp"]))
