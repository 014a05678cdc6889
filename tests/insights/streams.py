"""Generated runs of votes, and the alert detector watching them."""

import numpy as np

from otel_feedback.service.alerts.detector import Run, find_rise

PAST_VOTES = 20_000
GROUPS = {"entity_name": [0.5, 0.25, 0.15, 0.1], "model": [0.6, 0.3, 0.1], "entity_version_id": [0.7, 0.3]}


def groups_of(random, size):
    return {field: random.choice(len(shares), size, p=shares) + 1 for field, shares in GROUPS.items()}


def strangers(random, rates):
    """Each vote is another person's. Gives whether each is negative, and its voter."""
    return random.random(len(rates)) < rates, np.arange(len(rates)) + 1


def sittings(random, rates):
    """People vote a few times in a row, half of the time as they just did. One in 400 leaves 20 thumbs down."""
    size = len(rates)
    is_angry = random.random(size) < 1 / 400
    voters = np.repeat(np.arange(size), np.where(is_angry, 20, random.geometric(0.5, size)))[:size]
    negative = random.random(size) < rates
    repeats = (np.diff(voters, prepend=-1) == 0) & (random.random(size) < 0.5)
    negative = negative[np.maximum.accumulate(np.where(repeats, 0, np.arange(size)))]
    return negative | is_angry[voters], voters + 1


def alerts_in(negative, voters, groups, first):
    """Where alerts fire from vote `first` on, with a check whenever a person has left a negative vote."""
    first_new = 0
    for end in _worth_checking(negative, voters, groups, first):
        start = max(end - PAST_VOTES, 0)
        run = Run(negative[start:end], voters[start:end], max(first_new - start, 0))
        if rise := find_rise(run, {field: codes[start:end] for field, codes in groups.items()}):
            first_new = end
            yield end, rise


def _worth_checking(negative, voters, groups, first):
    """To save time, only where a plain CUSUM of all votes, or of a group's, has come most of the way to an alert."""
    worth = np.zeros(len(negative), bool)
    everyone = np.arange(len(negative))
    for rows in everyone, *(np.flatnonzero(codes == code) for codes in groups.values() for code in np.unique(codes)):
        usual = negative[rows[rows < first]].mean() if rows[0] < first else negative[:first].mean()
        walk = np.cumsum(negative[rows] * np.log(2.3) - np.log1p(1.3 * usual))
        worth[rows] |= walk - np.minimum.accumulate(np.minimum(walk, 0)) > (6 if rows is everyone else 8)
    ends_a_sitting = np.diff(voters, append=-1) != 0
    return np.flatnonzero(worth & negative & ends_a_sitting & (everyone >= first)) + 1


def false_alerts(seed, voting, rate, past, size):
    random = np.random.default_rng(seed)
    negative, voters = voting(random, np.full(past + size, rate))
    return len(list(alerts_in(negative, voters, groups_of(random, past + size), past)))


def delay(seed, voting, past, before=0.12, after=0.24, size=1500):
    """The votes from a rise to its alert."""
    random = np.random.default_rng(seed)
    negative, voters = voting(random, np.repeat([before, after], [past, size]))
    return next((end - past for end, _ in alerts_in(negative, voters, groups_of(random, past + size), past)), size)
