"""Each recent query's figures for each whole day, kept until a record of that day changes.

Queries that differ only in their range of time share them. So a query reads the records of the days that its ends cut,
and of those that have changed, however long its range is. The figures come from the query's own SQL, whatever it asks.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any

import msgspec
from xxhash import xxh3_128_intdigest

from otel_feedback.model.limits import MIB
from otel_feedback.store.scan import DAY_MS, Rows, Scan, during_sql

_DAY = f"ts // {DAY_MS}"
_MOST_ROWS = 20_000  # of one query
_MOST_ROWS_ADDED = 5000  # adding up more takes as long as a scan
_MOST_QUERIES, _MOST_BYTES = 512, 8 * MIB
_DAY_BYTES = 100  # what a day costs beside its rows
_MOST_STRETCHES = 8  # of time, in one query
_ADDING_UP: dict[str, Callable[[Iterable[Any]], Any]] = {"count": sum, "sum": sum, "min": min, "max": max}

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Rows).decode


class _Kept:
    """Of one query."""

    def __init__(self) -> None:
        self.days: dict[int, bytes] = {}
        self.size_bytes = 0
        self.is_too_large = False

    def keep(self, day: int, rows: Rows) -> None:
        self.days[day] = _encode(rows)
        self.size_bytes += len(self.days[day]) + _DAY_BYTES

    def forget(self, days: Collection[int]) -> None:
        for day in self.days.keys() & days:
            self.size_bytes -= len(self.days.pop(day)) + _DAY_BYTES


class DailyFigures:
    def __init__(self) -> None:
        self._days: dict[int, list[int]] = {}  # by tenant, in order: all that have records, and some that had
        self._kept: dict[tuple[int, int], _Kept] = {}  # by tenant and query, the least recently used first

    def follows(self, tenant: int) -> bool:
        return tenant in self._days

    def forget(self, tenant: int, days: set[int]) -> None:
        """Call with the days of each record that is added or removed, if it `follows` the tenant."""
        self._days[tenant] = sorted(days.union(self._days[tenant]))
        for (owner, _), kept in self._kept.items():
            if owner == tenant:
                kept.forget(days)

    def answer(self, tenant: int, scan: Scan, run: Callable[[str], Rows]) -> Rows:
        """The rows that `run(scan.sql())` would give."""
        adders = [*map(_adder, scan.figures)]
        if not (scan.is_within_days or all(adders)):
            return run(scan.sql())
        if tenant not in self._days:
            found = run(f"SELECT DISTINCT {_DAY} FROM feedback WHERE tenant = {tenant}")
            self._days[tenant] = sorted(day for (day,) in found)
        if (rows := self._parts(tenant, scan, run)) is None:
            return run(scan.sql())
        width = len(scan.keys)
        if not scan.is_within_days:
            rows = _add_up(rows, width, adders)
        if not (rows or scan.keys):
            return [tuple(0 if figure.startswith("count") else None for figure in scan.figures)]
        if scan.highest_first:
            rows.sort(key=lambda row: (-row[width], [(key is None, key) for key in row[:width]]))
        return [row for row in rows if row[width]] if scan.skip_empty else rows

    def _parts(self, tenant: int, scan: Scan, run: Callable[[str], Rows]) -> Rows | None:
        """A group may have several rows. None if a plain scan is as good."""
        days = self._days[tenant]
        touched = days[bisect_left(days, scan.first_ms, key=_last_ms) : bisect_right(days, scan.last_ms, key=_first_ms)]
        cut = {
            day for day in touched[:1] + touched[-1:] if _first_ms(day) < scan.first_ms or _last_ms(day) > scan.last_ms
        }
        if len(cut) == len(touched) or (kept := self._of(tenant, scan)).is_too_large:
            return None
        unread = [day for day in touched if day in cut or day not in kept.days]
        stretches = _stretches(touched, set(unread))
        if len(stretches) > _MOST_STRETCHES:
            stretches, unread = [(unread[0], unread[-1])], [day for day in touched if unread[0] <= day <= unread[-1]]
            kept.forget({*unread} - cut)
        rows: Rows = []
        if unread:
            ends = ((max(_first_ms(a), scan.first_ms), min(_last_ms(z), scan.last_ms)) for a, z in stretches)
            where = f"{scan.where} AND ({' OR '.join(f'({during_sql(*own)})' for own in ends)})"
            new = {*unread} - cut
            keys = [_DAY, *scan.keys] if new else scan.keys
            most = _MOST_ROWS if scan.is_within_days else _MOST_ROWS_ADDED
            rows = run(Scan(scan.source, where, -math.inf, math.inf, keys, scan.figures, most).sql())
            if len(rows) > most:
                kept.is_too_large = True
                return None
            if new:
                rows = self._keep(kept, new, rows)
        for day in touched:
            if day not in cut:
                rows += _decode(kept.days[day])
        return rows

    def _keep(self, kept: _Kept, days: set[int], rows: Rows) -> Rows:
        """Each row begins with its day. Gives back those of other days, without it."""
        by_day = defaultdict[int, Rows](list)
        for row in rows:
            by_day[row[0]].append(row[1:])
        for day in days:
            kept.keep(day, by_day.pop(day, []))
        size_bytes = sum(own.size_bytes for own in self._kept.values())
        while size_bytes > _MOST_BYTES:
            size_bytes -= self._kept.pop(next(iter(self._kept))).size_bytes
        return [row for own in by_day.values() for row in own]

    def _of(self, tenant: int, scan: Scan) -> _Kept:
        key = tenant, xxh3_128_intdigest(_encode([scan.source, scan.where, scan.keys, scan.figures]))
        kept = self._kept[key] = self._kept.pop(key, _Kept())
        if len(self._kept) > _MOST_QUERIES:
            del self._kept[next(iter(self._kept))]
        return kept


def _first_ms(day: int) -> int:
    return day * DAY_MS


def _last_ms(day: int) -> int:
    return (day + 1) * DAY_MS - 1


def _stretches(days: Sequence[int], chosen: set[int]) -> list[tuple[int, int]]:
    """The first and last day of each run of chosen ones."""
    runs = ([*run] for is_chosen, run in groupby(days, chosen.__contains__) if is_chosen)
    return [(run[0], run[-1]) for run in runs]


@lru_cache(maxsize=256)
def _adder(figure: str) -> Callable[[Iterable[Any]], Any] | None:
    """What makes the figure of a whole from those of its parts, if it is one plain count, sum, minimum or maximum."""
    if not (call := re.fullmatch(r"(\w+)\((?!DISTINCT)(.*)\)", figure)):
        return None
    depths = accumulate(1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", call[2]))
    return None if -1 in depths else _ADDING_UP.get(call[1])  # as in sum(a) / sum(b)


def _add_up(rows: Rows, width: int, adders: Sequence[Any]) -> Rows:
    """One row for each group, which the first `width` columns name."""
    groups = defaultdict[tuple[Any, ...], Rows](list)
    for row in rows:
        groups[row[:width]].append(row)

    def total(add: Callable[[Iterable[Any]], Any], parts: Sequence[Any]) -> Any:
        known = [part for part in parts if part is not None] if None in parts else parts
        return add(known) if known else None

    return [(*key, *map(total, adders, [*zip(*own, strict=True)][width:])) for key, own in groups.items()]
