"""How strongly votes speak for a condition, as a logarithm of a likelihood ratio.

Votes are compared only within strata, so what a stratum stands for can explain nothing else.
"""

from typing import Any, NamedTuple

import numpy as np

from otel_feedback.service.insights.votes import Flags, Floats, Ints

_TINY = 1e-9
_LEAST_LIKENESS = 0.05  # the correlation that is assumed, at least, between one person's votes
_DOUBTED_VOTERS = 2


class Contrast(NamedTuple):
    evidence: float  # 0 unless the votes inside are more often negative
    odds_ratio: float
    rates: Floats  # fitted, by stratum: outside, then inside


def excess(votes: Any, negatives: Any, expected: Any) -> Any:
    """The evidence that a rate is not as expected. It takes numbers or arrays."""
    return _surprise(negatives, expected) + _surprise(votes - negatives, votes - expected)


def difference(votes: Any, negatives: Any, size: int, total: int) -> Any:
    """The evidence that some votes' rate is not that of the rest, among `size` of which `total` are negative."""
    pooled, others = total / max(size, 1), size - votes
    return excess(votes, negatives, votes * pooled) + excess(others, total - negatives, others * pooled)


def contrast(inside: Flags, negative: Flags, strata: Ints) -> Contrast:
    """For one odds ratio in all strata, which is Mantel and Haenszel's."""
    cells = np.bincount(strata * 4 + inside * 2 + negative, minlength=4 * (int(strata.max()) + 1))
    d, c, b, a = cells.reshape(-1, 4).T.astype(float)  # a: inside and negative; d: neither
    votes, within, negatives = np.maximum(a + b + c + d, 1), a + b, a + c
    ratio = float(((a * d / votes).sum() + _TINY) / ((b * c / votes).sum() + 1e-3))
    if ratio <= 1 + 1e-6:
        return Contrast(0.0, ratio, np.repeat(negatives / votes, 2).reshape(-1, 2))
    # The count inside that gives each stratum this ratio solves a quadratic.
    linear, product = votes + (ratio - 1) * (within + negatives), ratio * within * negatives
    fitted = 2 * product / (linear + np.sqrt(np.maximum(linear**2 - 4 * (ratio - 1) * product, 0)))

    def misfit(count: Floats) -> float:
        return float((excess(within, a, count) + excess(votes - within, c, negatives - count)).sum())

    rates = np.stack([(negatives - fitted) / np.maximum(votes - within, 1), fitted / np.maximum(within, 1)], axis=1)
    return Contrast(misfit(within * negatives / votes) - misfit(fitted), ratio, rates)


def robust_evidence(inside: Flags, negative: Flags, strata: Ints, voters: Ints) -> float:
    """What is left once a person's votes count as alike, and those who weigh most are strata of their own."""
    tally = np.bincount(voters, inside & negative)
    repeating, strata = np.flatnonzero(tally > 1), strata.copy()
    for voter in repeating[np.argsort(-tally[repeating])[:_DOUBTED_VOTERS]]:
        strata[voters == voter] += strata.max() + 1
    found = contrast(inside, negative, strata)
    return found.evidence / _design_effect(inside, negative, strata, voters, found.rates)


def likeness(residuals: Floats, voters: Ints) -> float:
    """The correlation between two votes of one person."""
    counts = np.bincount(voters)
    pairs, variance = float((counts * (counts - 1)).sum()), float((residuals**2).sum()) / max(len(residuals), 1)
    return min(max(_pair_products(residuals, voters) / (pairs * variance), 0.0), 1.0) if pairs and variance else 0.0


def _design_effect(inside: Flags, negative: Flags, strata: Ints, voters: Ints, rates: Floats) -> float:
    """How many times the variance is that of independent votes. A person on both sides adds nothing to it."""
    sizes = np.maximum(np.bincount(strata), 1)
    shares, means = (np.bincount(strata, flags) / sizes for flags in (inside, negative))
    weights = (inside - shares[strata]) * np.sqrt(means * (1 - means))[strata]
    if not (independent := float((weights**2).sum())):
        return 1.0
    alike = max(likeness(negative - rates[strata, inside.astype(int)], voters), _LEAST_LIKENESS)
    fitting = float((weights**2 / np.maximum(sizes - 1, 1)[strata]).sum())  # each stratum's rate is itself an estimate
    return 1 + (alike * max(_pair_products(weights, voters), 0) + fitting) / independent


def _pair_products(values: Floats, voters: Ints) -> float:
    return float((np.bincount(voters, values) ** 2).sum() - (values**2).sum())


def _surprise(seen: Any, expected: Any) -> Any:
    return seen * np.log(np.maximum(seen, _TINY) / np.maximum(expected, _TINY))
