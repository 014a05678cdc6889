"""A grouped query in parts, so that a store may answer some stretches of its time from figures that it has kept."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

DAY_MS = 86_400_000

Rows = list[tuple[Any, ...]]


class Scan(NamedTuple):
    """Its answer has a row for each group: the keys, then the figures. Without keys it is one row."""

    source: str  # what follows FROM
    where: str  # all conditions but the range of time
    first_ms: float  # both ends are included, and may be infinite
    last_ms: float
    keys: Sequence[str]
    figures: Sequence[str]
    most: int  # past this many rows, the answer may be cut short at any higher number
    skip_empty: bool = False  # leave out the groups whose first figure is 0
    highest_first: bool = False  # by the first figure, and then by the keys, with nulls last
    is_within_days: bool = False  # no group has records of two days, in UTC

    def sql(self) -> str:
        during = during_sql(self.first_ms, self.last_ms)
        query = f"SELECT {', '.join([*self.keys, *self.figures])} FROM {self.source} WHERE {self.where} AND {during}"
        if not self.keys:
            return query
        having = f"HAVING {self.figures[0]} > 0" if self.skip_empty else ""
        keys = ", ".join(self.keys)
        order = f"ORDER BY {self.figures[0]} DESC, {keys}" if self.highest_first else ""
        return f"{query} GROUP BY {keys} {having} {order} LIMIT {self.most + 1}"


def during_sql(first_ms: float, last_ms: float) -> str:
    ends = ((">=", first_ms), ("<=", last_ms))
    return " AND ".join(f"ts {sign} {end:d}" for sign, end in ends if math.isfinite(end)) or "true"
