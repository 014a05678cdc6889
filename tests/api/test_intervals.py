"""How often the 95% interval holds the true mean, by simulation."""

import random
import statistics

import pytest

from otel_feedback.service.query.intervals import mean_interval
from otel_feedback.service.scales import infer_scale

ROUNDS = 1500
VOTERS = {
    "even thumbs": ("thumbs", {-1: 50, 1: 50}),
    "mostly up": ("thumbs", {-1: 10, 1: 90}),
    "nearly all up": ("thumbs", {-1: 2, 1: 98}),
    "mostly down": ("thumbs", {-1: 80, 1: 20}),
    "thumbs by another name": ("helpful", {-1: 45, 1: 55}),
    "yes or no": ("solved", {0: 30, 1: 70}),
    "happy stars": ("rating", {1: 8, 2: 3, 3: 6, 4: 20, 5: 63}),
    "even stars": ("rating", dict.fromkeys(range(1, 6), 1)),
    "love or hate": ("rating", {1: 40, 5: 60}),
}


def interval_of(feedback_type, votes):
    """With the scale inferred from these votes alone, which is the hardest case."""
    scale = infer_scale(feedback_type, min(votes), max(votes))
    return mean_interval(len(votes), sum(votes), sum(vote * vote for vote in votes), scale)


@pytest.mark.parametrize("voters", VOTERS)
def test_the_interval_holds_the_true_mean_at_least_95_times_in_100(voters):
    (feedback_type, shares), rng = VOTERS[voters], random.Random(voters)
    truth, coverage = statistics.fmean(shares, list(shares.values())), {}
    for size in 1, 2, 3, 5, 10, 30, 200:
        samples = (rng.choices(list(shares), list(shares.values()), k=size) for _ in range(ROUNDS))
        intervals = [interval_of(feedback_type, votes) for votes in samples]
        coverage[size] = sum(interval.low <= truth <= interval.high for interval in intervals) / ROUNDS
    assert min(coverage.values()) > 0.94, coverage  # 95%, less the simulation's own error
    assert coverage[200] < 0.998, coverage


def test_the_interval_stays_on_the_scale_and_narrows_as_votes_agree():
    lows = [interval_of("rating", [5] * size).low for size in (1, 10, 1000)]
    assert 1 <= lows[0] < lows[1] < 4.95 < lows[2] < interval_of("rating", [5] * 1000).high == 5
