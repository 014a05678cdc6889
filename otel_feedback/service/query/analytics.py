"""Aggregates, breakdowns, time series and percentiles."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from operator import attrgetter

from msgspec import UNSET
from msgspec.structs import replace

from otel_feedback.errors import InvalidInput
from otel_feedback.model import requests, responses
from otel_feedback.model.filters import During, Filter
from otel_feedback.model.limits import MAX_GROUPS, MAX_POINTS
from otel_feedback.model.responses import Group, Point
from otel_feedback.model.times import iso_ms
from otel_feedback.service.core import Core
from otel_feedback.service.query.measure import NUMERIC, Measure, conditions_of
from otel_feedback.store import sql
from otel_feedback.store.base import Table

_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_INTERVAL_MS = {
    "1m": _MINUTE_MS,
    "5m": 5 * _MINUTE_MS,
    "15m": 15 * _MINUTE_MS,
    "1h": 60 * _MINUTE_MS,
    "1d": _DAY_MS,
}
_bucket_start = lru_cache(maxsize=4096)(iso_ms)  # buckets come again in each series and each refresh
_SHIFT_MS = {"previous_day": _DAY_MS, "previous_week": 7 * _DAY_MS}


def aggregate(core: Core, tenant: str, request: requests.AggregateRequest) -> responses.Aggregate:
    conditions = conditions_of(core, tenant, request)

    def work(table: Table) -> responses.Aggregate:
        measure = Measure(core, table, request, conditions, request.aggregation, ())
        result = measure.total(table, measure.conditions)
        if earlier := request.compare_period and shifted(measure.conditions, request.compare_period):
            previous = measure.total(table, earlier)
            result.previous_value, result.previous_count = previous.value, previous.count or 0
            result.change_percent = _change_percent(result.value, previous.value)
        return result

    return core.store.query(tenant, work)


def breakdown(core: Core, tenant: str, request: requests.BreakdownRequest) -> responses.Breakdown:
    conditions = conditions_of(core, tenant, request)

    def work(table: Table) -> responses.Breakdown:
        measure = Measure(core, table, request, conditions, request.aggregation, request.group_by)
        found = measure.by_group(table, None, MAX_GROUPS)
        dimensions: list[dict[str, str | None]] = [{} for _ in found.values]
        for name, labels in zip(request.group_by, found.labels, strict=True):
            for own, label in zip(dimensions, labels, strict=True):
                own[name] = label
        groups = zip(found.values, found.counts, found.intervals, dimensions, strict=True)
        return responses.Breakdown(
            [
                Group(value=value, count=count, confidence_interval=interval, dimensions=own)
                for value, count, interval, own in groups
            ]
        )

    return core.store.query(tenant, work)


def time_series(core: Core, tenant: str, request: requests.TimeSeriesRequest) -> responses.TimeSeries:
    conditions, group_by = conditions_of(core, tenant, request), request.group_by or []

    def work(table: Table) -> responses.TimeSeries:
        measure = Measure(core, table, request, conditions, request.aggregation, group_by)
        points: dict[Sequence[str | None], list[Point]] = {} if group_by else {(): []}
        found = measure.by_group(table, _INTERVAL_MS[request.interval], MAX_POINTS)
        series = zip(*found.labels, strict=True) if found.labels else repeat(())
        columns = found.buckets_ms, found.values, found.counts, found.intervals
        for labels, start_ms, value, count, interval in zip(series, *columns, strict=False):
            point = Point(value=value, count=count, confidence_interval=interval, timestamp=_bucket_start(start_ms))
            points.setdefault(labels, []).append(point)
        whole = [request.feedback_type, *filter(None, [request.feedback_source])]
        return responses.TimeSeries(
            [
                responses.Series(
                    "|".join(label or "" for label in labels or whole),
                    own,
                    dict(zip(group_by, labels, strict=True)) if group_by else UNSET,
                )
                for labels, own in points.items()
            ]
        )

    return core.store.query(tenant, work)


def percentiles(core: Core, tenant: str, request: requests.PercentilesRequest) -> responses.Percentiles:
    conditions = conditions_of(core, tenant, request)
    fractions = sorted(set(map(abs, request.percentiles)))  # -0.0 passes as a fraction, but not in SQL

    def work(table: Table) -> list[sql.Grouped]:
        figures = ["count(*)", table.dialect.quantiles.format(", ".join(f"{p:.17e}" for p in fractions))]
        step = _INTERVAL_MS[request.interval]
        return sql.grouped(table, conditions, figures, NUMERIC, bucket_ms=step, limit=MAX_POINTS)

    rows = sorted(core.store.query(tenant, work), key=attrgetter("bucket_ms"))
    if len(rows) * len(request.percentiles) > MAX_POINTS:
        raise InvalidInput(f"the answer has more than {MAX_POINTS} points; narrow the query", "filters")
    buckets = [(_bucket_start(row.bucket_ms), row.figures[0], row.figures[1]) for row in rows]

    def points(column: int) -> list[Point]:
        return [Point(timestamp=start, value=values[column], count=count) for start, count, values in buckets]

    return responses.Percentiles(
        [responses.PercentileSeries(p, points(fractions.index(p))) for p in request.percentiles]
    )


def shifted(conditions: Filter, period: requests.ComparePeriod) -> Filter | None:
    """The same conditions one period earlier. None unless the time range has both its ends."""
    during = next((condition for condition in conditions if isinstance(condition, During)), None)
    if during is None or during.start_ms is None or during.end_ms is None:
        return None
    shift = _SHIFT_MS.get(period, during.end_ms - during.start_ms)
    earlier = replace(during, start_ms=during.start_ms - shift, end_ms=during.end_ms - shift)
    return tuple(earlier if condition is during else condition for condition in conditions)


def _change_percent(value: float | None, previous: float | None) -> float | None:
    if value is None or not previous:
        return None
    change = (value - previous) / abs(previous) * 100
    return change if math.isfinite(change) else None
