"""Drivers: what negative votes have in common, or what explains a change in their share."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import During, Filter, parse_filter
from otel_feedback.model.insights import Driver, DriverKind, Drivers, DriversRequest
from otel_feedback.service.core import Core
from otel_feedback.service.insights.evidence import difference
from otel_feedback.service.insights.features import Amount
from otel_feedback.service.insights.sample import Sample, read_sample
from otel_feedback.service.insights.search import Finding, holds, search
from otel_feedback.service.insights.votes import (
    Votes,
    all_of,
    names_a_source,
    negative_sql,
    rate,
    select_votes,
    texts_of,
)
from otel_feedback.service.insights.wording import Clause, counted, filters_of, percent, subject
from otel_feedback.service.query.analytics import shifted
from otel_feedback.service.query.measure import conditions_of
from otel_feedback.store import sql
from otel_feedback.store.base import Table

_MOST_DRIVERS = 5
_CHANGE_EVIDENCE, _SHIFT_EVIDENCE = 2.0, 6.0
_LEAST_SHIFT = 0.005  # what a shift in traffic must add to, or take from, the share of negative votes


class _Tally(NamedTuple):
    votes: int
    negatives: int

    @property
    def rate(self) -> float | None:
        return rate(self.negatives, self.votes)

    def without(self, part: "_Tally") -> "_Tally":
        return _Tally(self.votes - part.votes, self.negatives - part.negatives)

    def evidence_against(self, other: "_Tally") -> float:
        """That the two rates differ."""
        return float(difference(*self, self.votes + other.votes, self.negatives + other.negatives))


def drivers(core: Core, tenant: str, request: DriversRequest) -> Drivers:
    conditions, earlier = conditions_of(core, tenant, request), None
    if request.compare_period:
        if not (before := shifted(conditions, request.compare_period)):
            raise InvalidInput("comparePeriod needs a time range with a start and an end", "filters.timestamp")
        earlier = _period(before)
    return find_drivers(core, tenant, request, conditions, earlier)


def find_drivers(
    core: Core, tenant: str, request: DriversRequest, conditions: Filter, earlier: During | None
) -> Drivers:
    """With `earlier`, what changed between that period and the one in the conditions."""
    periods: list[During] = []
    if earlier:
        periods = [current := _period(conditions), earlier]
        both = During(int(earlier.inclusive()[0]), int(current.inclusive()[1]))
        conditions = tuple(both if own is current else own for own in conditions)
    with_evaluators = names_a_source(request.feedback_source, request.filters)

    def tally(table: Table, negative: str, selected: Filter) -> list[_Tally]:
        """Of the current period, then of any earlier one."""
        tests = [all_of(table, (period,)) for period in periods] or ["true"]
        counts = sql.aggregate(
            table, selected, [sql.count_of(own) for t in tests for own in (t, f"{t} AND {negative}")]
        )
        return list(map(_Tally, counts[::2], counts[1::2]))

    def read(table: Table) -> tuple[Votes, Sample]:
        votes = select_votes(core, table, conditions, with_evaluators=with_evaluators)
        negative, tests = negative_sql(core, table, request.feedback_type), [all_of(table, (own,)) for own in periods]
        return votes, read_sample(table, votes.conditions, negative, tests)

    # The search runs between two queries, since the embedded store takes one at a time.
    votes, sample = core.store.query(tenant, read)
    findings = search(sample)

    def report(table: Table) -> Drivers:
        count = partial(tally, table, negative_sql(core, table, request.feedback_type))
        whole, weighed = count(votes.conditions), []
        for finding, clauses in _distinct(table, sample, findings):
            own = count((*votes.conditions, *parse_filter(filters_of(clauses, {}))))
            if explained := _of_change(finding, own, whole) if earlier else _of_level(own[0], whole[0]):
                weighed.append(
                    (explained.weight, _driver(explained, clauses, request.filters or {}, votes, own, whole))
                )
        found = [driver for _, driver in sorted(weighed, key=lambda own: -own[0])][:_MOST_DRIVERS]
        answer = Drivers(found, whole[0].votes, whole[0].rate, votes.filters)
        if earlier:
            answer.previous_count, answer.previous_negative_rate = whole[1].votes, whole[1].rate
        return answer

    return core.store.query(tenant, report)


class _Explained(NamedTuple):
    kind: DriverKind
    figures: str
    weight: float = 0.0  # how much of the change it accounts for


def _of_level(own: _Tally, whole: _Tally) -> _Explained | None:
    inside, outside = own.rate, whole.without(own).rate
    if inside is None or outside is None or inside <= outside:
        return None
    return _Explained("higher", f"{percent(inside)} negative, against {percent(outside)} otherwise")


def _of_change(finding: Finding, own: list[_Tally], whole: list[_Tally]) -> _Explained | None:
    """None for what is as bad, and as common, as it was."""
    now, before = own
    if not (whole[0].votes and whole[1].votes):
        return None
    share, previous_share = now.votes / whole[0].votes, before.votes / whole[1].votes
    if now.rate is not None and before.rate is not None and now.evidence_against(before) > _CHANGE_EVIDENCE:
        rise = now.rate - before.rate
        if finding.is_current == (rise > 0):
            figures = f"{percent(now.rate)} negative, {'up' if rise > 0 else 'down'} from {percent(before.rate)}"
            return _Explained("worse" if rise > 0 else "better", figures, abs(rise) * share)
    pooled = _Tally(*map(sum, zip(*own, strict=True)))
    inside, outside = pooled.rate or 0.0, _Tally(*map(sum, zip(*whole, strict=True))).without(pooled).rate or 0.0
    effect = abs(share - previous_share) * (inside - outside)
    moved = _Tally(whole[0].votes, now.votes).evidence_against(_Tally(whole[1].votes, before.votes))
    if moved < _SHIFT_EVIDENCE or effect < _LEAST_SHIFT:
        return None
    figures = (
        f"now {percent(share)} of the votes, {'up' if share > previous_share else 'down'} from "
        f"{percent(previous_share)}; they are {percent(inside)} negative, against {percent(outside)} otherwise"
    )
    return _Explained("shift", figures, effect)


def _driver(
    explained: _Explained,
    clauses: list[Clause],
    given: Mapping[str, Any],
    votes: Votes,
    own: list[_Tally],
    whole: list[_Tally],
) -> Driver:
    now = own[0]
    driver = Driver(
        description=f"{subject(clauses)}: {explained.figures} ({counted(now.votes)})",
        filters=filters_of(clauses, given) | votes.filters,
        kind=explained.kind,
        count=now.votes,
        negative_rate=now.rate,
        other_negative_rate=whole[0].without(now).rate,
        share=now.votes / whole[0].votes,
    )
    for before, all_before in zip(own[1:], whole[1:], strict=True):
        driver.previous_count, driver.previous_negative_rate = before.votes, before.rate
        driver.previous_share = before.votes / all_before.votes
    return driver


def _distinct(table: Table, sample: Sample, findings: list[Finding]) -> Iterator[tuple[Finding, list[Clause]]]:
    """Each set of conditions once, and each number once: slow answers and very slow ones are one cause."""
    seen = set[object]()
    for finding in sorted(findings, key=lambda own: own.is_current is None):
        names = {frozenset(finding.terms), *(feature for feature, _ in finding.terms if isinstance(feature, Amount))}
        if finding.terms and not names & seen and (clauses := _clauses(table, sample, finding)):
            seen |= names
            yield finding, clauses


def _clauses(table: Table, sample: Sample, finding: Finding) -> list[Clause] | None:
    """None if the votes that would give a text have changed since the sample."""
    clauses, witnesses = [], sample.seqs[holds(sample, finding)][:3].tolist()
    for feature, condition in finding.terms:
        if isinstance(feature, Amount):
            clauses.append(Clause(feature.dimension, None, *feature.bounds(condition)))
        elif not (code := int(feature.keys[condition])):
            clauses.append(Clause(feature.dimension))
        elif (text := texts_of(table, feature.dimension, witnesses).get(code)) is not None:
            clauses.append(Clause(feature.dimension, text))
        else:
            return None
    return clauses


def _period(conditions: Filter) -> During:
    return next(condition for condition in conditions if isinstance(condition, During))
