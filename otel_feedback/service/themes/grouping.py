"""From vectors to themes: finding clusters, and giving them the ids that they had."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from otel_feedback.model.themes import OTHER
from otel_feedback.service.insights.votes import Ints
from otel_feedback.service.themes.embedding import SCALE, SHORT_CHARS, Floats, Vectors, unit
from otel_feedback.service.themes.sides import complaints, expected_negativity

NO_CLUSTER = -1

# Likeness is the cosine of two vectors, and distance is 1 less that.
_NEIGHBORS, _FEWEST_NEIGHBORS, _ROUNDS = 8, 6, 2
_UNRELATED_LIKENESS, _REWORDING_LIKENESS = 0.15, 0.8
_ONE_SIDED_WEIGHT, _MOST_OWN_WEIGHT = 0.3, 4
_CLUSTER_DISTANCE = 0.26
_MEMBER_LIKENESS = 0.45  # to the middle of its cluster
_JOINING_SLACK, _JOINING_LIKENESS = 0.25, 0.6
_SAME_THEME_LIKENESS = 0.8
_LEAST_RECORDS = 3, 10  # in a theme, among few comments and among many


class Centers:
    """Each theme's middle. Its sum is of whole numbers, so a vector that is removed leaves nothing behind."""

    def __init__(self, width: int) -> None:
        self._none = np.zeros(width, np.int64)
        self._sums: dict[str, Ints] = {}
        self._counts: Counter[str] = Counter()

    def themes(self) -> Set[str]:
        return self._sums.keys()

    def size(self, theme: str) -> int:
        """In distinct texts."""
        return self._counts[theme]

    def add(self, theme: str, vector: Vectors) -> None:
        if theme != OTHER:
            self._sums[theme] = self._sums.get(theme, self._none) + vector
            self._counts[theme] += 1

    def remove(self, theme: str, vector: Vectors) -> None:
        if theme != OTHER:
            self._sums[theme] -= vector
            self._counts[theme] -= 1
            if not self._counts[theme]:
                del self._sums[theme], self._counts[theme]

    def nearest(self, vectors: NDArray[Any], least: float | None = None) -> list[str]:
        """For each, its theme if it is near enough. Unless that is given, a tight theme asks more than a loose one."""
        if not (self._sums and len(vectors)):
            return [OTHER] * len(vectors)
        themes, sums = list(self._sums), np.array(list(self._sums.values()))
        tightness = np.linalg.norm(sums, axis=1) / [SCALE * self._counts[theme] for theme in themes]
        bars = np.clip(tightness - _JOINING_SLACK, least or _MEMBER_LIKENESS, least or _JOINING_LIKENESS)
        likeness = unit(vectors) @ unit(sums).T
        return [themes[at] if own[at] >= bars[at] else OTHER for own in likeness for at in [own.argmax()]]

    def fits(self, themes: Sequence[str], vectors: Vectors) -> list[int]:
        """Each one's likeness to its theme, in thousandths."""
        sums = np.array([self._sums.get(theme, self._none) for theme in themes]).reshape(vectors.shape)
        return [int(own) for own in (unit(vectors) * unit(sums)).sum(axis=1) * 1000]


def find_clusters(vectors: Vectors, repeats: Ints, chars: Ints) -> Ints:
    """A number for each distinct text. `repeats` is how many records have it."""
    points, least = unit(vectors), _least_records(repeats)
    is_known = points.any(axis=1)
    clusters = np.arange(len(points)) + len(points) + 1  # what the model cannot read is alone with its repeats
    # To the model, "wrong" and "great" are neighbors for being one word each. One that many wrote holds its place.
    own_weights = np.where(chars <= SHORT_CHARS, np.minimum(repeats, _MOST_OWN_WEIGHT), 1)
    if is_known.sum() > 1:
        own = points[is_known]
        rough = _without_small(_linked(_smoothed(own, own_weights[is_known])), repeats[is_known], least)
        clusters[is_known] = _refined(own, rough)
    return _without_small(clusters, repeats, least)


def with_complaints_apart(clusters: Ints, vectors: Vectors, votes: Ints) -> Ints:
    """`votes` is what `count_votes` gives."""
    found = clusters.copy()
    for negative, _ in _sides(clusters, NO_CLUSTER, vectors, votes):
        found[negative] = found.max() + 1
    return found


def regrouped(clusters: Ints, themes: Sequence[str], repeats: Ints) -> list[str]:
    """The clusters as themes. Each takes the id of the old theme that it shares most records with, if it is free."""
    shared: Counter[tuple[int, str]] = Counter()
    sizes: Counter[str] = Counter()
    for cluster, theme, count in zip(clusters.tolist(), themes, repeats.tolist(), strict=True):
        shared[cluster, theme] += count
        sizes[theme] += count
    ids = {NO_CLUSTER: OTHER}
    for (cluster, theme), count in shared.most_common():
        if cluster not in ids and theme not in ids.values() and 3 * count >= sizes[theme]:
            ids[cluster] = theme
    ids |= {cluster: _new_id() for cluster in set(clusters.tolist()) - ids.keys()}
    return [ids[cluster] for cluster in clusters.tolist()]


def extended(clusters: Ints, themes: Sequence[str], vectors: Vectors, centers: Centers) -> list[str]:
    """The themes as they are, and a new one for each cluster that is like none of them."""
    found = np.array(themes, object)
    for cluster in set(clusters.tolist()) - {NO_CLUSTER}:
        members = clusters == cluster
        middle = vectors[members].sum(axis=0, keepdims=True)
        [(most_common, count)] = Counter(found[members]).most_common(1)
        is_old = most_common != OTHER and 2 * count > centers.size(most_common)
        if not is_old and centers.nearest(middle, _SAME_THEME_LIKENESS) == [OTHER]:
            found[members] = _new_id()
    return list(found)


def parted(themes: Sequence[str], vectors: Vectors, votes: Ints, ages: Ints, centers: Centers) -> list[str]:
    """Where a theme has both complaints and praise, the side that came later leaves, for a theme of its own kind."""
    found = np.array(themes, object)
    for sides in _sides(np.array(themes), OTHER, vectors, votes):
        later = min(sides, key=lambda side: ages[side].mean())
        [nearest] = centers.nearest(vectors[later].sum(axis=0, keepdims=True), _SAME_THEME_LIKENESS)
        found[later] = _new_id() if nearest in (themes[later[0]], OTHER) else nearest
    return list(found)


def _sides(groups: NDArray[Any], none: int | str, vectors: Vectors, votes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The rows of the complaints and of the rest, in each group that has enough of both."""
    least, expected = _least_records(votes), expected_negativity(unit(vectors), votes)
    for group in sorted(set(groups.tolist()) - {none}):
        rows = np.flatnonzero(groups == group)
        if (is_complaint := complaints(expected[rows], votes[rows], least)) is not None:
            sides = rows[is_complaint], rows[~is_complaint]
            if all(votes[side].sum() >= least for side in sides):
                yield sides


def _least_records(counts: Ints) -> float:
    return float(np.clip(counts.sum() ** 0.5 / 6, *_LEAST_RECORDS))


def _linked(points: Floats) -> Ints:
    distances = np.clip(1 - squareform(points @ points.T, checks=False), 0, 2)
    clusters: Ints = fcluster(linkage(distances, "average"), _CLUSTER_DISTANCE, "distance").astype(np.int64)
    return clusters


def _smoothed(points: Floats, own_weights: Ints) -> Floats:
    """Each moves to the mean of its neighbors, which keeps its subject and loses its phrasing."""
    usual = min(_NEIGHBORS, max(_FEWEST_NEIGHBORS, len(points) // 5))
    centered = unit(points - points.mean(axis=0))  # neighbors are chosen without what all the comments share
    is_near = np.eye(len(points), dtype=bool)
    for near, likeness in zip(is_near, centered @ centered.T, strict=True):
        # Where many say the same in almost the same words, it takes more to reach another phrasing.
        rewordings = max(int(np.count_nonzero(likeness > _REWORDING_LIKENESS)) - 1, 0)
        count = min(1 + usual + 3 * rewordings, len(points))
        near[np.argpartition(likeness, -count)[-count:]] = True
    weights = points @ points.T - _UNRELATED_LIKENESS
    weights *= is_near & (weights > 0)
    np.multiply(weights, _ONE_SIDED_WEIGHT, out=weights, where=~is_near.T)
    weights[np.diag_indices(len(points))] *= own_weights
    for _ in range(_ROUNDS):
        points = unit(weights @ points)
    return points


def _refined(points: Floats, clusters: Ints) -> Ints:
    """One that is in no cluster, or far from the middle of its own, goes to the nearest middle or to none."""
    numbers = np.unique(clusters[clusters != NO_CLUSTER])
    if not len(numbers):
        return clusters
    likeness = points @ unit(np.array([points[clusters == number].sum(axis=0) for number in numbers])).T
    is_near = likeness >= _MEMBER_LIKENESS
    nearest = np.where(is_near.any(axis=1), numbers[likeness.argmax(axis=1)], NO_CLUSTER)
    return np.where((is_near & (clusters[:, None] == numbers)).any(axis=1), clusters, nearest)


def _without_small(clusters: Ints, repeats: Ints, least: float) -> Ints:
    sizes = np.bincount(clusters - NO_CLUSTER, repeats)
    return np.where(sizes[clusters - NO_CLUSTER] >= least, clusters, NO_CLUSTER)


def _new_id() -> str:
    """With a letter first, so that no reader takes it for a number."""
    return f"t{secrets.token_hex(5)}"
