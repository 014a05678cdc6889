"""The range of each type's numbers. Every mean needs it and it spans all time, so it is not scanned for afresh."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_feedback.store.base import Table
from otel_feedback.store.clickhouse.reader import MINE
from otel_feedback.store.clickhouse.replaced import ALL_FINAL

_EXTREMES = "min(number), argMin(ts, number), max(number), argMax(ts, number)"


class _Extremes(NamedTuple):
    low: tuple[float, int]  # with the `ts` of a record that has it
    high: tuple[float, int]


class Bounds(NamedTuple):
    """By type, numbers between which all live records lie that have a `seq` up to `through`."""

    through: int = 0
    of_type: Mapping[str, _Extremes] = {}


def widened(table: Table, bounds: Bounds) -> Bounds:
    """To take in what has been written since. Obsolete rows can only widen them, so this needs no FINAL."""
    head, of_type = table.reader.head(), dict(bounds.of_type)
    newer = f"FROM feedback WHERE {MINE} AND seq > {bounds.through} AND number IS NOT NULL"
    for name, *row in table.rows(f"SELECT feedback_type, {_EXTREMES} {newer} GROUP BY feedback_type"):
        new = _Extremes((row[0], row[1]), (row[2], row[3]))
        old = of_type.get(name, new)
        of_type[name] = _Extremes(min(old.low, new.low), max(old.high, new.high))
    return Bounds(max(head, bounds.through), of_type)


def tightened(table: Table, bounds: Bounds, name: str) -> Bounds:
    """With one type's made exact. They are that already, unless a record that set one has changed or gone."""
    if (known := bounds.of_type.get(name)) is None:
        return bounds
    live = f"FROM {ALL_FINAL} WHERE {table.scope} AND {table.equals('feedback_type', [name])}"
    (low, low_ts), (high, high_ts) = known
    if table.rows(f"SELECT min(number), max(number) {live} AND ts IN ({low_ts}, {high_ts})") == [(low, high)]:
        return bounds
    [row] = table.rows(f"SELECT {_EXTREMES} {live} AND number IS NOT NULL")
    exact = {} if row[0] is None else {name: _Extremes(row[:2], row[2:])}
    return Bounds(bounds.through, {key: own for key, own in bounds.of_type.items() if key != name} | exact)
