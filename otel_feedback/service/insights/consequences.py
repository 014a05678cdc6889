"""Tags and metadata that follow from the vote, such as the reason picked after a thumbs-down. They explain nothing.

Nothing marks them, but they show by standing on one kind of vote only, which causes seldom do.
"""

from dataclasses import replace

import numpy as np

from otel_feedback.service.insights.features import FEWEST_VOTES, Feature
from otel_feedback.service.insights.votes import Flags, Floats

_STRAY = 0.05  # of a value's votes, such as those that were changed and kept their reason
_LEAST_RATIO = 50  # how many times commoner a value is on its kind of vote, since that kind may be nearly all


def without_consequences(feature: Feature, negative: Flags) -> Feature | None:
    """None if all of the feature follows from the vote."""
    if feature.dimension.field not in ("tags", "metadata"):
        return feature
    size, total = len(negative), int(negative.sum())
    votes, negatives = feature.sums(np.ones(size, bool), np.arange(size), negative.astype(float))
    follows = _only_on(negatives, votes - negatives, total, size - total)
    is_praise = _only_on(votes - negatives, negatives, size - total, total)
    if feature.dimension.field == "tags":
        # Where praise is tagged, having no tag follows from the vote too.
        follows |= (feature.keys == 0) & (is_praise & (votes * total >= FEWEST_VOTES * size)).any()
    elif (follows | is_praise).all():
        return None
    elif follows.sum() == 1:
        return feature  # one value that always fails, among ordinary ones, is no list of reasons
    return replace(feature, costs=np.where(follows, np.inf, feature.costs))


def _only_on(own: Floats, others: Floats, all_own: int, all_others: int) -> Flags:
    return (others <= _STRAY * (own + others)) & (own * all_others >= _LEAST_RATIO * others * all_own)
