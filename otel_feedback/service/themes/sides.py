"""Telling complaints from praise on one subject. To a model, "very helpful" and "not helpful" are nearly the same."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from otel_feedback.model.filters import Equals
from otel_feedback.service.core import Core
from otel_feedback.service.insights.votes import Ints, flag_of
from otel_feedback.service.query.measure import NUMERIC
from otel_feedback.service.scales import Scales
from otel_feedback.service.themes.embedding import Floats
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

_ID = "feedback_id"
_RIDGE = 0.3
_LEAST_SEPARATION = 0.9  # the chance that a negative vote's text sounds more negative than another vote's


def count_votes(core: Core, table: Table, records: Sequence[Sequence[str]]) -> Ints:
    """For each text's records, a row of how many are negative, and how many have another number."""
    ids, texts = [key for own in records for key in own], [at for at, own in enumerate(records) for _ in own]
    text_of, votes = dict(zip(table.keys(_ID, ids), texts, strict=True)), np.zeros((len(records), 2), np.int64)
    key, _ = table.group_key(Dimension(_ID), "")
    negative = flag_of(sql.condition_sql(table, Scales(core, table).negative()))
    where = sql.where(table, (Equals(_ID, frozenset(ids)),), NUMERIC)
    for own, is_negative in table.rows(f"SELECT {key}, {negative} FROM {table.source} WHERE {where}") if ids else ():
        votes[text_of[own], 0 if is_negative else 1] += 1
    return votes


def expected_negativity(points: Floats, votes: Ints) -> Floats:
    """For a negative vote on each text, and for another: what a ridge regression on all the other votes expects."""
    counts = votes.sum(axis=1)
    sides = np.array([1, 0]) - votes[:, 0].sum() / max(counts.sum(), 1)
    inverse = np.linalg.inv(points.T @ (points * counts[:, None]) + _RIDGE * np.eye(points.shape[1]))
    scaled = points @ inverse
    fitted, leverage = scaled @ (points.T @ (votes @ sides)), (scaled * points).sum(axis=1)
    # A text with no vote has none to leave out.
    leverage = np.where(counts, leverage, 0)[:, None]
    return np.asarray((fitted[:, None] - leverage * sides) / (1 - leverage), np.float32)


def complaints(expected: Floats, votes: Ints, least: float) -> NDArray[np.bool_] | None:
    """Which texts those are, or None if the wording does not tell the votes apart: a subject may please some only."""
    negative, other = (np.repeat(expected[:, side], votes[:, side]) for side in (0, 1))
    if min(len(negative), len(other)) < least:
        return None
    if np.searchsorted(np.sort(other), negative).mean() < _LEAST_SEPARATION * len(other):
        return None
    sounds_negative = expected.mean(axis=1) > (negative.mean() + other.mean()) / 2
    return np.where(votes[:, 0] == votes[:, 1], sounds_negative, votes[:, 0] > votes[:, 1])
