"""Whether the mean differs between two selections of votes."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import Filter
from otel_feedback.model.insights import CompareRequest, Comparison, Side, Verdict
from otel_feedback.model.parsing import within
from otel_feedback.model.responses import ConfidenceInterval
from otel_feedback.service.core import Core
from otel_feedback.service.filters import read_filter
from otel_feedback.service.insights.votes import (
    Floats,
    all_of,
    columns,
    each_voter,
    names_a_source,
    negative_sql,
    rate,
    select_votes,
    voter_sql,
)
from otel_feedback.service.insights.wording import counted
from otel_feedback.service.query.measure import conditions_of
from otel_feedback.service.scales import Scale, scale_of
from otel_feedback.store import sql
from otel_feedback.store.base import Table

_Z, _Z_POWER = 1.959964, 0.841621  # for 95%, and for an 80% chance of settling the question
_NEGLIGIBLE = 0.02  # of the scale


class Cast(NamedTuple):
    """One side's votes, by kind of voter. Voters of a kind cast the same votes on both sides."""

    votes: Floats
    sums: Floats
    squares: float  # of all its numbers


def compare(core: Core, tenant: str, request: CompareRequest) -> Comparison:
    given = {"a": request.a, "b": request.b}
    conditions = {name: _read_side(core, tenant, request, name) for name in given}

    def work(table: Table) -> Comparison:
        negative, sides, tests, squares = negative_sql(core, table, request.feedback_type), [], [], []
        for name, filters in given.items():
            with_evaluators = names_a_source(request.feedback_source, request.filters, filters)
            votes = select_votes(core, table, conditions[name], with_evaluators=with_evaluators)
            figures = ["count(*)", "sum(number)", "sum(number * number)", sql.count_of(negative)]
            count, total, squared, negatives = sql.aggregate(table, votes.conditions, figures)
            sides.append(Side(count, rate(total, count), rate(negatives, count), filters | votes.filters))
            tests.append(all_of(table, votes.conditions))
            squares.append(squared)
        a, b = sides
        scale = scale_of(core, table, request.feedback_type)
        if a.mean is None or b.mean is None or scale is None:
            empty = " or ".join(name for name, side in zip(given, sides, strict=True) if not side.count)
            return Comparison(a, b, None, None, "open", None, f"No votes match {empty}.")
        if a.count == b.count == sql.aggregate(table, (), ["count(*)"], *tests)[0]:
            return Comparison(a, b, 0.0, ConfidenceInterval(0.0, 0.0), "same", None, "a and b select the same votes.")
        voters, *own = _by_voter(table, tests)
        interval = difference_interval(
            voters, Cast(own[0], own[1], squares[0]), Cast(own[2], own[3], squares[1]), scale
        )
        return _conclude(a, b, b.mean - a.mean, interval, scale)

    return core.store.query(tenant, work)


def difference_interval(voters: Floats, a: Cast, b: Cast, scale: Scale) -> ConfidenceInterval:
    """The 95% interval of the mean of b less the mean of a. `voters` says how many there are of each kind.

    It is the wider of two. One takes votes as independent, with an imagined vote at each end of the scale on each side,
    as Agresti and Caffo do. The other takes people as independent: a jackknife, with Student's t for how few they are.
    """
    low, high = scale
    means, centres, independent = [], [], 0.0
    influence, leverage, fewest = np.zeros(len(voters)), np.zeros(len(voters)), math.inf
    for sign, (votes, sums, squares) in (-1, a), (1, b):
        count, total = float(voters @ votes), float(voters @ sums)
        means.append(total / count)
        centres.append((total + low + high) / (count + 2))
        independent += abs((squares + low * low + high * high) / (count + 2) - centres[-1] ** 2) / (count + 2)
        influence += sign * (sums - votes * means[-1]) / np.maximum(count - votes, 1)
        leverage += sign * votes / count
        fewest = min(fewest, count * count / float(voters @ votes**2))
    # A few people may be alike by chance, so imagined ones join them too, unless they are on both sides alike.
    imagined = float(voters @ leverage**2) * (high - low) ** 2 / 2 / (fewest + 2)
    by_people = _student(max(fewest - 1, 3)) * math.sqrt(
        float(voters @ influence**2) * (1 - 1 / voters.sum()) + imagined / 2
    )
    difference, centre, by_votes = means[1] - means[0], centres[1] - centres[0], _Z * math.sqrt(independent)
    bottom, top = min(centre - by_votes, difference - by_people), max(centre + by_votes, difference + by_people)
    return ConfidenceInterval(max(bottom, min(low - high, difference)), min(top, max(high - low, difference)))


def _student(freedom: float) -> float:
    """The 97.5% point, by the first terms of its expansion around the normal one."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)


def _read_side(core: Core, tenant: str, request: CompareRequest, name: str) -> Filter:
    """A side's filters are laid over the request's."""
    own = getattr(request, name)
    shared = {key: given for key, given in (request.filters or {}).items() if key not in own}
    try:
        conditions = read_filter(core, tenant, own)
    except InvalidInput as error:
        raise within(name, error) from None
    return (*conditions_of(core, tenant, replace(request, filters=shared)), *conditions)


def _by_voter(table: Table, tests: list[str]) -> list[Floats]:
    """How many voters there are of each kind, then the votes and their sum on each side."""
    sums = [
        own
        for test in tests
        for own in (sql.count_of(test), f"sum(CASE WHEN {test} THEN coalesce(number, 0) ELSE 0 END)")
    ]
    names = [f"s{at}" for at in range(len(sums))]
    each = (
        f"SELECT {', '.join(f'{own} AS {name}' for own, name in zip(sums, names, strict=True))} FROM {table.source} "
        f"WHERE {table.scope} AND ({' OR '.join(tests)}) "
        f"GROUP BY {each_voter(voter_sql(table))}"
    )
    return [own.astype(float) for own in columns(table, ["count(*)", *names], f"({each}) GROUP BY {', '.join(names)}")]


def _conclude(a: Side, b: Side, difference: float, interval: ConfidenceInterval, scale: Scale) -> Comparison:
    negligible = _NEGLIGIBLE * (scale[1] - scale[0])
    figures = f"{difference:+.3g} (95% interval {interval.low:+.3g} to {interval.high:+.3g})"
    verdict: Verdict
    needed = None
    if interval.low > 0 or interval.high < 0:
        verdict = "better" if interval.low > 0 else "worse"
        description = f"b is {verdict} than a: {figures}."
    elif -negligible <= interval.low and interval.high <= negligible:
        verdict, description = "same", f"a and b are about the same: {figures}."
    else:
        # The interval narrows with the root of the votes, until it leaves out either 0 or all that matters.
        error, gap = (interval.high - interval.low) / 2 / _Z, max(abs(difference), negligible - abs(difference))
        more = (a.count + b.count) * (((_Z + _Z_POWER) * error / gap) ** 2 - 1)
        verdict, needed = "open", int(float(f"{max(more, 10):.2g}"))
        description = f"Too early to tell: {figures}. About {counted(needed, 'more vote')} would settle it."
    return Comparison(a, b, difference, interval, verdict, needed, description)
