"""Generated comparisons whose true difference is known."""

import numpy as np

from otel_feedback.service.insights.compare import Cast, difference_interval


def _thumbs(random, rates):
    return np.where(random.random(len(rates)) < rates, -1.0, 1.0)


def _tempers(random, rate, people, likeness):
    return random.beta(rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1), people)


def strangers(size_a, size_b, rate_a, rate_b):
    def draw(random):
        a, b = _thumbs(random, np.full(size_a, rate_a)), _thumbs(random, np.full(size_b, rate_b))
        return (np.arange(size_a), a), (size_a + np.arange(size_b), b), 2 * (rate_a - rate_b), (-1, 1)

    return draw


def stars(size):
    shares_a, shares_b = np.array([0.1, 0.05, 0.1, 0.25, 0.5]), np.array([0.02, 0.03, 0.05, 0.2, 0.7])

    def draw(random):
        a, b = (random.choice(5, size, p=shares) + 1.0 for shares in (shares_a, shares_b))
        return (np.arange(size), a), (size + np.arange(size), b), (shares_b - shares_a) @ np.arange(5), (1, 5)

    return draw


def regulars(people, likeness, *, on_both_sides=False, is_uneven=False):
    """Each person has a temper, and votes about ten times on a side."""

    def draw(random):
        tempers, sides = _tempers(random, 0.2, 2 * people, likeness), []
        for side in 0, 1:
            counts = (
                np.ceil(random.lognormal(1.2, 1.5, people)).astype(int) if is_uneven else 1 + random.poisson(9, people)
            )
            voters = np.repeat(np.arange(people) + (0 if on_both_sides else side * people), counts)
            sides.append((voters, _thumbs(random, tempers[voters] * (1, 0.7)[side])))
        return *sides, 2 * 0.2 * 0.3, (-1, 1)

    return draw


CASES = {
    "3 thumbs a side": strangers(3, 3, 0.3, 0.1),
    "10 thumbs a side, nearly all up": strangers(10, 10, 0.05, 0.02),
    "5 thumbs against 200": strangers(5, 200, 0.4, 0.1),
    "30 thumbs a side": strangers(30, 30, 0.5, 0.4),
    "1,000 thumbs a side": strangers(1000, 1000, 0.12, 0.1),
    "8 star ratings a side": stars(8),
    "3 people a side, with 10 votes each": regulars(3, 0.3),
    "10 people a side, who seldom change their minds": regulars(10, 0.8),
    "100 people a side": regulars(100, 0.3),
    "30 people a side, of whom a few cast most votes": regulars(30, 0.5, is_uneven=True),
    "20 people on both sides": regulars(20, 0.3, on_both_sides=True),
    "4 people on both sides": regulars(4, 0.3, on_both_sides=True),
}


def coverage(draw, runs):
    """The share of intervals that hold the true difference."""
    random, held = np.random.default_rng(0), 0
    for _ in range(runs):
        *sides, truth, scale = draw(random)
        people = max(voters.max() for voters, _ in sides) + 1
        a, b = (
            Cast(np.bincount(voters, None, people) * 1.0, np.bincount(voters, numbers, people), numbers @ numbers)
            for voters, numbers in sides
        )
        interval = difference_interval(np.ones(people), a, b, scale)
        held += interval.low <= truth <= interval.high
    return held / runs
