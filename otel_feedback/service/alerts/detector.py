"""Telling from a run of votes, oldest first, whether they have turned worse, and whether they have recovered.

It is a Bernoulli CUSUM, worked out afresh from the stored votes at each check. So a vote that is changed, deleted or
linked late counts once, as it stands now.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from otel_feedback.service.insights.evidence import difference, excess, likeness
from otel_feedback.service.insights.votes import Flags, Floats, Ints, number_voters

_ODDS_RATIO = 2.3  # the rise that is found soonest: from 12% negative to 24%
_EVIDENCE, _GROUP_EVIDENCE = 8.6, 11.3  # logarithms of likelihood ratios
_USUAL_EVIDENCE, _BETTER_EVIDENCE, _STEADY_VOTES = 7.0, 4.0, 1000  # for a recovery
_LEAST_USUAL = 0.03  # below it, the evidence for a recovery would take thousands of votes
_USUAL_VARIANCE = 0.11  # of votes of which one in eight is negative
_FEWEST_BEFORE = 50
_LONGEST_RISE = 5000
_MISSED_VOTES = 20  # that a group would have had before its first, had it been there all along
_MOST_GROUPS = 30  # of a field: those with the most negative votes lately
_OUTLYING = 4.0  # the evidence that one person is more negative than a rise would make them
_ATTEMPTS = 3


class Run(NamedTuple):
    negative: Flags
    voters: Ints  # 0 where unknown
    first_new: int  # a rise starts here at the earliest

    def only(self, rows: Ints) -> "Run":
        return Run(self.negative[rows], self.voters[rows], int(np.searchsorted(rows, self.first_new)))


class Rise(NamedTuple):
    evidence: float
    start: int  # its first vote
    usual: float  # the share of negative votes before that
    group: tuple[str, int] | None = None  # a field and a code


def find_rise(run: Run, groups: Mapping[str, Ints]) -> Rise | None:
    """The clearest rise that lasts to the last vote, among all votes or within a group. `groups` has codes by field."""
    found = []
    for group, rows, first_new in _streams(run, groups):
        needed = _GROUP_EVIDENCE if group else _EVIDENCE
        if rise := _rise(run.only(rows)._replace(first_new=first_new), needed):
            found.append(rise._replace(start=int(rows[rise.start]), group=group))
    return max(found, key=lambda rise: rise.evidence, default=None)


def has_recovered(run: Run, usual: float) -> bool:
    """Whether the latest votes, from `first_new` on at most, are back at the usual rate. The run begins with the rise.

    They must also be clearly better than the rise was, or one that lasts would end and fire again by chance.
    """
    kept = _tempered(run, run.first_new, None)
    latest_first = run.negative[kept][::-1]
    votes = np.arange(np.count_nonzero(kept[run.first_new :])) + 1
    negatives, usual = latest_first.cumsum()[: len(votes)], max(usual, _LEAST_USUAL)
    is_usual = -_for_a_rise(votes, negatives, usual) > _USUAL_EVIDENCE
    is_better = difference(votes, negatives, len(latest_first), latest_first.sum()) > _BETTER_EVIDENCE
    # A slow recovery has no moment at which it is clearly better.
    is_steady = len(votes) >= _STEADY_VOTES and latest_first[:_STEADY_VOTES].mean() <= usual
    return bool((is_usual & is_better).any() or is_steady)


def _streams(run: Run, groups: Mapping[str, Ints]) -> Iterator[tuple[tuple[str, int] | None, Ints, int]]:
    """Each group with its rows, and where among those a rise may start."""
    size = len(run.negative)
    yield None, np.arange(size), run.first_new
    for field, codes in groups.items():
        lately = slice(max(run.first_new, size - _LONGEST_RISE), size)
        values, counts = np.unique(codes[lately][run.negative[lately]], return_counts=True)
        for code in filter(None, values[np.argsort(-counts)[:_MOST_GROUPS]].tolist()):
            rows = np.flatnonzero(codes == code)
            first_new, first = int(np.searchsorted(rows, run.first_new)), int(rows[0])
            yield (field, code), rows, first_new
            # What has only just appeared, such as a release, has no past but that of all the others.
            if first * len(rows) / (size - first) > _MISSED_VOTES:
                yield (field, code), np.concatenate([np.arange(first), rows]), first + first_new


def _rise(run: Run, needed: float) -> Rise | None:
    rows = np.arange(len(run.negative))
    for _ in range(_ATTEMPTS):
        own = run.only(rows)
        if (rise := _scan(own)) is None or rise.evidence < needed:
            return None
        if (kept := _tempered(own, rise.start, rise.usual)).all():
            evidence = rise.evidence / _design_effect(own, rise)
            return rise._replace(evidence=evidence, start=int(rows[rise.start])) if evidence >= needed else None
        rows = rows[kept]
    return None


def _scan(run: Run) -> Rise | None:
    """Tries each start against all the votes before it."""
    size, before = len(run.negative), np.concatenate([[0], run.negative.cumsum()])
    starts = np.arange(max(run.first_new, _FEWEST_BEFORE, size - _LONGEST_RISE), size)
    if not len(starts := starts[run.negative[starts]]):
        return None
    earlier, votes = before[starts], size - starts
    negatives, usual = before[-1] - earlier, (earlier + 0.5) / (starts + 1)
    # The first ignores slight rises, however certain. The second allows for a short past, whose rate is itself unsure.
    evidence = np.minimum(_for_a_rise(votes, negatives, usual), difference(votes, negatives, size, before[-1]))
    # Votes that are more evenly split vary more, and would reach any threshold by chance more often.
    evidence -= np.log(np.maximum(usual * (1 - usual) / _USUAL_VARIANCE, 1))
    best = int(evidence.argmax())
    return Rise(float(evidence[best]), int(starts[best]), float(earlier[best] / starts[best]))


def _for_a_rise(votes: Any, negatives: Any, usual: Any) -> Floats:
    found: Floats = negatives * np.log(_ODDS_RATIO) - votes * np.log1p(usual * (_ODDS_RATIO - 1))
    return found


def _tempered(run: Run, start: int, usual: float | None) -> Flags:
    """Which votes to keep: from `start` on, only the last of a person who stands out from the others.

    With `usual`, that is by negative votes, and without it by their number. A small team all of whom do so is believed.
    """
    kept, voters = np.ones(len(run.negative), bool), number_voters(run.voters[start:])
    votes, negatives = np.bincount(voters), np.bincount(voters, run.negative[start:])
    if usual is None:
        stands_out = votes > 5 * np.median(votes[votes > 0]) if len(votes) else votes > 0
    else:
        due = votes * max(usual * _ODDS_RATIO / (1 + usual * (_ODDS_RATIO - 1)), 0.1)
        stands_out = (negatives > np.maximum(due, 2)) & (excess(votes, negatives, due) > _OUTLYING)
    if stands_out.sum() < max(3, np.count_nonzero(votes) / 2):
        last = np.zeros(len(votes), np.int64)
        last[voters] = places = np.arange(len(voters))
        kept[start:] = ~stands_out[voters] | (last[voters] == places)
    return kept


def _design_effect(run: Run, rise: Rise) -> float:
    """How much less the rise's votes say because people's votes are alike, as they were in as many votes before."""
    size = len(run.negative) - rise.start
    counts = np.bincount(number_voters(run.voters[rise.start :]))
    # A person's votes in one sitting are more alike than those of a month.
    voters = number_voters(run.voters[: rise.start])
    sittings = np.unique(voters + np.arange(rise.start) // size * (voters.max() + 1), return_inverse=True)[1]
    alike = np.bincount(sittings)[sittings] <= 2 * counts.max()  # a tirade in the past says nothing of these people
    residuals = run.negative[: rise.start][alike] - rise.usual
    return 1 + likeness(residuals, sittings[alike]) * float((counts**2).sum() / size - 1)
