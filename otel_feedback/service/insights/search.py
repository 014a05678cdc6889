"""The search for conditions under which votes are more often negative.

Each round takes the condition, or pair, with the most evidence beyond its cost. What has been found then splits the
votes into strata, so that whatever merely goes with it has no evidence left. A finding that later ones explain is
dropped.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from otel_feedback.service.insights.evidence import contrast, excess, robust_evidence
from otel_feedback.service.insights.features import FEWEST_VOTES, Feature
from otel_feedback.service.insights.sample import Sample
from otel_feedback.service.insights.votes import Flags, Ints

_ROUNDS = 8
_ANCHORS = 8  # the best conditions, each of which is tried with every other
_SHORTLIST = 16
_MARGIN = 2.2  # of evidence beyond the cost
_PAIR_COST, _PERIOD_COST = 0.5, 1.0
_LEAST_ODDS_RATIO = 1.3  # among a million votes, differences that matter to nobody are certain too
_MOST = 0.6
_FEWEST_PROLIFIC, _PROLIFIC_MEDIANS = 8, 3


class Term(NamedTuple):
    feature: Feature
    condition: int


class Finding(NamedTuple):
    terms: tuple[Term, ...]  # none for a period as a whole
    is_current: bool | None = None  # the one period in which it holds


class _Known(NamedTuple):
    """What the findings so far make of the votes."""

    strata: Ints
    covered: Flags


def search(sample: Sample) -> list[Finding]:
    """The most telling first."""
    return _Search(sample).run() if sample.negative.any() and not sample.negative.all() else []


def holds(sample: Sample, finding: Finding) -> Flags:
    size = len(sample.seqs)
    found = np.ones(size, bool)
    if finding.is_current is not None:
        found &= sample.is_current == finding.is_current
    for feature, condition in finding.terms:
        found &= feature.holds(condition, size)
    return found


class _Search:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._periods = [None] if sample.is_current is None else [None, True, False]
        self._feature_cost = math.log(len(sample.features) or 1)
        # Who votes far more than most is a stratum, and so speaks only by how their own votes differ.
        counts = np.bincount(sample.voters)
        is_prolific = counts > max(_FEWEST_PROLIFIC, _PROLIFIC_MEDIANS * np.median(counts[counts > 0]))
        self._by_voter: Ints = np.where(is_prolific, np.cumsum(is_prolific), 0)[sample.voters]

    def run(self) -> list[Finding]:
        found: list[Finding] = []
        tried: set[Finding] = set()
        for _ in range(_ROUNDS):
            known = self._known(found)
            scores = {own: self._score(own, known) for own in self._shortlist(known.strata) if own not in tried}
            ranked = sorted((own for own in scores if scores[own] > _MARGIN), key=lambda own: -scores[own])
            if (best := next((own for own in ranked if self._stands(own, known)), None)) is None:
                break
            tried.add(best)
            found.append(best)
            for earlier in found[:-1]:
                if not self._stands(earlier, self._known([own for own in found if own != earlier])):
                    found.remove(earlier)
        named = (self._with_a_past(own) if own.terms else self._named(own) for own in found)
        return sorted(named, key=lambda own: -self._score(own, self._known([])))

    def _known(self, found: list[Finding]) -> _Known:
        strata, covered = self._by_voter, np.zeros(len(self._by_voter), bool)
        for finding in found:
            strata = strata * 2 + (inside := holds(self._sample, finding))
            strata = (np.cumsum(np.bincount(strata) > 0) - 1)[strata]
            covered |= inside
        return _Known(strata, covered)

    def _readings(self, finding: Finding, known: _Known) -> list[Flags]:
        """A second cause may make bad answers worse, or matter only where the first is absent."""
        inside = holds(self._sample, finding)
        return [inside, inside & ~known.covered] if finding.terms and known.covered.any() else [inside]

    def _cost(self, finding: Finding) -> float:
        terms = sum(self._feature_cost + feature.costs[condition] for feature, condition in finding.terms)
        return float(terms + _PAIR_COST * (len(finding.terms) > 1) + _PERIOD_COST * (finding.is_current is not None))

    def _score(self, finding: Finding, known: _Known) -> float:
        found = [contrast(inside, self._sample.negative, known.strata) for inside in self._readings(finding, known)]
        # A period as a whole is kept however slight its change, or some large group would be blamed for it.
        mattering = (own.evidence for own in found if own.odds_ratio >= _LEAST_ODDS_RATIO or not finding.terms)
        return max(mattering, default=-math.inf) - self._cost(finding)

    def _stands(self, finding: Finding, known: _Known) -> bool:
        sample, needed = self._sample, self._cost(finding) + _MARGIN
        return any(
            robust_evidence(inside, sample.negative, known.strata, sample.voters) > needed
            for inside in self._readings(finding, known)
        )

    def _shortlist(self, strata: Ints) -> list[Finding]:
        """By a score that is quick to work out for all conditions at once."""
        negative = self._sample.negative.astype(float)
        expected = (np.bincount(strata, negative) / np.maximum(np.bincount(strata), 1))[strata]
        size, total = len(negative), negative.sum()

        def extend(base: Finding) -> Iterator[tuple[float, Finding]]:
            """The base with the best condition of each feature."""
            rows = np.flatnonzero(within := holds(self._sample, base))
            weights = negative[rows], expected[rows]
            for feature in self._sample.features:
                votes, seen, due = feature.sums(within, rows, *weights)
                evidence = excess(votes, seen, due) + excess(size - votes, total - seen, total - due)
                possible = (seen > due + 0.5) & (votes >= FEWEST_VOTES) & (votes < len(rows))
                if possible[best := int(np.argmax(np.where(possible, evidence - feature.costs, -np.inf)))]:
                    finding = base._replace(terms=(*base.terms, Term(feature, best)))
                    yield evidence[best] - self._cost(finding), finding

        def best_of(scored: list[tuple[float, Finding]], count: int) -> list[Finding]:
            return [finding for _, finding in sorted(scored, key=lambda own: -own[0])[:count]]

        singles = [own for period in self._periods for own in extend(Finding((), period))]
        pairs = [own for anchor in best_of(singles, _ANCHORS) for own in extend(anchor)]
        periods = [Finding((), period) for period in self._periods[1:]]
        return periods + best_of(singles, _SHORTLIST // 2) + best_of(pairs, _SHORTLIST // 2)

    def _with_a_past(self, finding: Finding) -> Finding:
        """A new version goes with time. So a pair that is new, and most of an older group, is that group got worse."""
        is_current, inside = self._sample.is_current, holds(self._sample, finding)
        if is_current is None or inside[~is_current].any():
            return finding
        for term in finding.terms if len(finding.terms) > 1 else ():
            group = holds(self._sample, Finding((term,)))
            if group[~is_current].sum() >= FEWEST_VOTES and inside.sum() >= _MOST * group[is_current].sum():
                return Finding((term,), is_current=True)
        return finding

    def _named(self, finding: Finding) -> Finding:
        """For a period as a whole, the value that came or went with it, such as a version."""
        rows = np.arange(len(period := holds(self._sample, finding)))
        for feature in self._sample.features:
            votes, within = feature.sums(np.ones_like(period), rows, period.astype(float))
            if (alike := (within >= 0.9 * period.sum()) & (votes - within <= 0.1 * (~period).sum())).any():
                return finding._replace(terms=(Term(feature, int(alike.argmax())),))
        return finding
