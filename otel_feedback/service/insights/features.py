"""What is known of each vote, as the conditions that the search can try.

Each condition has a cost, the negative logarithm of its share of its feature's chance to be reported by mistake. So one
of 500 documents needs more evidence than one of 3 models.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from otel_feedback.service.insights.votes import Flags, Floats, Ints
from otel_feedback.store.base import Dimension

FEWEST_VOTES = 5

_UNSET_COST = 1.0  # of two conditions that select the same votes, the one with a value says more
_DIGITS = np.arange(10, 100)
_THRESHOLDS = np.array([float(f"{digits}e{power}") for power in range(-8, 9) for digits in _DIGITS])
_ROUNDNESS = np.tile(np.where(np.isin(_DIGITS, (10, 20, 50)), 0, np.where(_DIGITS % 10, 2, 1)), 17)


@dataclass(eq=False)
class Feature:
    """A text, a list or a metadata key. Each of its values is a condition, and so is having none."""

    dimension: Dimension
    keys: Any  # of each condition: the store's code for its text
    costs: Floats
    codes: Ints  # of each entry: an index into `keys`
    rows: Ints | None = None  # of each entry; None if each vote has one

    def sums(self, within: Flags, rows: Ints, *weights: Floats) -> list[Floats]:
        """For each condition, its votes among `rows`, then the sum of each weight, given for those rows."""
        if self.rows is None:
            codes = self.codes[rows]
        else:
            kept = np.flatnonzero(within[self.rows])
            place_of = np.empty(len(within), np.int64)
            place_of[rows] = np.arange(len(rows))
            places = place_of[self.rows[kept]]
            codes, weights = self.codes[kept], tuple(own[places] for own in weights)
        return [self._gather(np.bincount(codes, own, len(self.keys) + 1)) for own in (None, *weights)]

    def holds(self, condition: int, size: int) -> Flags:
        if self.rows is None:
            return np.equal(self.codes, condition)
        found = np.zeros(size, bool)
        found[self.rows[self.codes == condition]] = True
        return found

    def _gather(self, by_code: Any) -> Any:
        return by_code[:-1]


class Amount(Feature):
    """A number. Its conditions are "at least" each threshold in `keys`, and then "below" each.

    A code is how many thresholds the number reaches; `len(keys)` stands for unset.
    """

    def bounds(self, condition: int) -> tuple[float, bool]:
        """The threshold, and whether the condition is "at least"."""
        return float(self.keys[condition]), condition < len(self.keys) // 2

    def holds(self, condition: int, size: int) -> Flags:
        half = len(self.keys) // 2
        if condition < half:
            return (self.codes > condition) & (self.codes <= half)
        return self.codes <= condition - half

    def _gather(self, by_code: Any) -> Any:
        below = np.cumsum(by_code[: len(self.keys) // 2 + 1])
        return np.concatenate([below[-1] - below[:-1], below[:-1]])


def of_texts(dimension: Dimension, store_codes: Ints, rows: Ints | None = None) -> Feature | None:
    """None if it can tell no votes apart."""
    if not store_codes.any():
        return None
    keys, codes, counts = np.unique(store_codes, return_inverse=True, return_counts=True)
    # No filter selects the records that lack a metadata key.
    tried = (counts >= FEWEST_VOTES) & ((keys != 0) | (dimension.key is None))
    if len(keys) < 2 or not (tried & (keys != 0)).any():
        return None
    keys, counts = keys[tried], counts[tried]
    costs = -np.log((1 / len(keys) + counts / counts.sum()) / 2) + _UNSET_COST * (keys == 0)
    return Feature(dimension, keys, costs, np.where(tried, np.cumsum(tried) - 1, len(keys))[codes], rows)


def of_numbers(dimension: Dimension, numbers: Floats) -> Feature | None:
    """Unset is a negative number. Thresholds have two significant digits, and round ones cost less."""
    is_set = numbers >= 0
    if not (numbers > 0).any():
        return None
    reached = np.searchsorted(_THRESHOLDS, numbers, "right")
    first, end = reached[numbers > 0].min() - int((numbers == 0).any()), reached.max()
    first = max(first, 0)
    if first >= end:
        return None
    thresholds, roundness = _THRESHOLDS[first:end], _ROUNDNESS[first:end]
    costs = np.log(np.cumsum(np.bincount(roundness))[roundness]) + math.log(2)
    codes = np.where(is_set, np.maximum(reached - first, 0), 2 * len(thresholds))
    return Amount(dimension, np.tile(thresholds, 2), np.tile(costs, 2), codes)


def distinct(features: list[Feature | None]) -> list[Feature]:
    """Of features that split the votes alike, such as an agent's name and its id, the first."""
    kept: dict[object, Feature] = {}
    for feature in filter(None, features):
        split: object = feature
        if type(feature) is Feature and feature.rows is None:
            last_row = np.full(len(feature.keys) + 1, -1)
            last_row[feature.codes] = np.arange(len(feature.codes))
            last_row[-1] = -1
            split = hash(last_row[feature.codes].tobytes())
        kept.setdefault(split, feature)
    return list(kept.values())
