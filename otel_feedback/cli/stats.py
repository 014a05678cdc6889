"""`otel-feedback stats`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, cast

from typer import Argument, Option

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, print_table
from otel_feedback.cli.selection import filtered
from otel_feedback.errors import InvalidInput

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient
    from otel_feedback.model.requests import Aggregation, ComparePeriod, Interval
    from otel_feedback.model.responses import Measured


class _Report(NamedTuple):
    answer: Any  # as the API gave it
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]


@connected
@filtered
def stats(
    client: "FeedbackClient",
    filters: dict[str, Any],
    feedback_type: Annotated[str | None, Argument(metavar="[TYPE]", help="Without it, a line for each type.")] = None,
    aggregation: Annotated[
        str | None,
        Option("--agg", metavar="NAME", help="avg (the default), sum, min, max, count, count_distinct or last."),
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="FIELD", help="Group by a field, tag, label, value or metadata.KEY.")
    ] = None,
    every: Annotated[str | None, Option(metavar="INTERVAL", help="A time series: 1m, 5m, 15m, 1h or 1d.")] = None,
    percentile: Annotated[
        list[float] | None, Option(metavar="0-100", min=0, max=100, help="A percentile for each day, or --every.")
    ] = None,
    compare: Annotated[
        Literal["day", "week", "period"] | None,
        Option(metavar="WHAT", help="day, week or period: against the one before."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Means, counts, breakdowns, time series and percentiles."""
    if feedback_type is None and len(filters.get("feedbackType", ())) == 1:
        [feedback_type] = filters.pop("feedbackType")
    if compare and (by or every or percentile):
        raise InvalidInput("--compare applies to one figure, so not with --by, --every or --percentile")
    if percentile and (by or aggregation):
        raise InvalidInput("--percentile does not go with --by or --agg")
    counts_text = "label" in (by or ()) or "label" in filters
    figure = cast("Aggregation", aggregation or ("count" if counts_text else "avg"))
    interval = cast("Interval", every or "1d")
    if feedback_type is None:
        if aggregation or by or every or percentile or compare:
            raise InvalidInput("name a feedback type, as in: otel-feedback stats rating --by model")
        report = _overview(client, filters)
    elif percentile:
        spread = client.percentiles(feedback_type, [p / 100 for p in percentile], interval, **filters)
        buckets = zip(*(series.points for series in spread.series), strict=True)
        report = _Report(
            spread,
            ["TIME", *(f"P{p:g}" for p in percentile), "VALUES"],
            [[own[0].timestamp, *(_number(point.value) for point in own), own[0].count] for own in buckets],
        )
    elif every:
        found = client.time_series(feedback_type, interval, figure, group_by=by or (), **filters)
        rows = [[series.name, point.timestamp, *_cells(point)] for series in found.series for point in series.points]
        report = _Report(found, ["SERIES", "TIME", *_headers(figure)], rows)
    elif by:
        grouped = client.breakdown(feedback_type, by, figure, **filters)
        rows = [[*("(unset)" if v is None else v for v in g.dimensions.values()), *_cells(g)] for g in grouped.groups]
        report = _Report(grouped, [*by, *_headers(figure)], rows)
    else:
        period = cast("ComparePeriod | None", compare and f"previous_{compare}")
        total = client.aggregate(feedback_type, figure, compare=period, **filters)
        report = _Report(total, ["TYPE", *_headers(figure)], [[feedback_type, *_cells(total)]])
        if compare:
            change = f"{total.change_percent:+.1f}%" if isinstance(total.change_percent, float) else "-"
            row = [*report.rows[0], _number(total.previous_value), change]
            report = _Report(total, [*report.headers, "BEFORE", "CHANGE"], [row])
    if as_json:
        print_json(report.answer)
    elif report.rows:
        print_table(report.headers, report.rows)
    else:
        note("No feedback matches." if feedback_type is None else "No numbers match; --by label counts text.")


def _overview(client: "FeedbackClient", filters: dict[str, Any]) -> _Report:
    records = Counter[str]()
    for summary in client.feedback_types(**filters):
        records[summary["feedbackType"]] += summary["count"]
    within = {name: given for name, given in filters.items() if name not in ("feedbackType", "label")}
    means = [(name, count, client.aggregate(name, **within)) for name, count in records.most_common()]
    return _Report(
        {"types": [{"feedbackType": name, "records": count, "mean": mean} for name, count, mean in means]},
        ["TYPE", "RECORDS", *_headers("avg")],
        [[name, count, *_cells(mean)] for name, count, mean in means],
    )


def _headers(aggregation: str) -> list[str]:
    return [aggregation.upper(), "VALUES", *(["95% INTERVAL"] if aggregation == "avg" else [])]


def _cells(measured: "Measured") -> list[object]:
    from msgspec import UNSET

    cells: list[object] = [_number(measured.value), measured.count]
    if (interval := measured.confidence_interval) is not UNSET:
        cells.append(f"{_number(interval.low)} to {_number(interval.high)}" if interval else "-")
    return cells


def _number(value: object) -> str:
    if not isinstance(value, int | float):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
