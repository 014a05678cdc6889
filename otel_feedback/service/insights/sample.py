"""The votes that the search for drivers works on, read from the store as numbers."""

from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np

from otel_feedback.model.filters import Filter
from otel_feedback.model.record import CONTEXT_FIELDS, FIELDS, LIST_FIELDS, NUMBER_FIELDS
from otel_feedback.service.insights import features
from otel_feedback.service.insights.consequences import without_consequences
from otel_feedback.service.insights.features import Feature
from otel_feedback.service.insights.votes import (
    Flags,
    Ints,
    code_sql,
    columns,
    flag_of,
    number_voters,
    voter_sql,
)
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

# Of fields that say the same, the first is reported.
_TELLING = ("model", "entity_name", "entity_version_id", "environment", "organization_id", "experiment_id")
_TEXTS = tuple(
    dict.fromkeys([*_TELLING, *(name for name in CONTEXT_FIELDS if FIELDS[name].kind == "text"), "feedback_source"])
)
_FEWEST_KEPT, _MOST_KEPT, _KEPT_SHARE = 20_000, 50_000, 0.05  # of the negative votes, and of the others
_MOST_KEYS = 32
_RECORDS_READ, _READ_AT_ONCE = 500, 100  # to learn the keys of metadata
_PRIME, _GOLDEN = 1_000_003, 618_035  # spread any run of `seq` evenly


class Sample(NamedTuple):
    seqs: Ints
    negative: Flags
    voters: Ints
    is_current: Flags | None  # None unless two periods are compared
    features: list[Feature]


def read_sample(table: Table, conditions: Filter, negative: str, periods: list[str]) -> Sample:
    """`negative` is SQL, and so are any `periods`: the current one, then the earlier.

    Of many votes it takes some, but as many negative ones as others: they are the fewer and say the more, and odds
    ratios stay as they were.
    """
    in_periods = f"({' OR '.join(periods) or 'true'})"
    selected = sql.where(table, conditions, in_periods)
    tests = ["true", negative, *(table.contains(name, None) for name in LIST_FIELDS)]
    total, negatives, *listing = sql.aggregate(table, conditions, list(map(sql.count_of, tests)), in_periods)
    most = min(max(_FEWEST_KEPT, total * _KEPT_SHARE), _MOST_KEPT)
    where = f"{selected} AND {_some(negative, most / max(negatives, 1), most / max(total - negatives, 1))}"
    amounts = [f"coalesce({table.number(name)}, -1)" for name in NUMBER_FIELDS]
    own = ["seq", flag_of(negative), voter_sql(table), flag_of(periods[0] if periods else "true")]
    found = columns(
        table, [*own, *amounts, *(code_sql(table, name) for name in _TEXTS)], f"{table.source} WHERE {where}"
    )
    seqs, is_negative, voters, is_current, *rest = found
    order = np.argsort(seqs)
    sorted_seqs = seqs[order]

    def entries(dimension: Dimension) -> tuple[Ints, Ints]:
        key, join = table.group_key(dimension, "d0")
        owners, codes = columns(table, ["seq", table.code(key)], f"{table.source} {join} WHERE {where}")
        rows = order[np.searchsorted(sorted_seqs, owners) % len(seqs)]
        known = np.flatnonzero(seqs[rows] == owners)  # ClickHouse may have taken a write meanwhile
        known = known[np.argsort(rows[known])]  # the search then reads memory in order
        return codes[known], rows[known]

    def of_metadata(key: str) -> Feature | None:
        codes, rows = entries(dimension := Dimension("metadata", key))
        by_row = np.zeros(len(seqs), np.int64)
        by_row[rows] = codes
        return features.of_texts(dimension, by_row)

    made: list[Feature | None] = []
    if len(seqs):
        made += map(features.of_texts, map(Dimension, _TEXTS), rest[len(amounts) :])
        made += map(features.of_numbers, map(Dimension, NUMBER_FIELDS), rest[: len(amounts)])
        del found, rest
        lists = map(Dimension, compress(LIST_FIELDS, listing))
        made += (features.of_texts(dimension, *entries(dimension)) for dimension in lists)
        made += map(of_metadata, _metadata_keys(table, selected, negative, negatives))
    kept = features.distinct([own and without_consequences(own, is_negative > 0) for own in made])
    return Sample(seqs, is_negative > 0, number_voters(voters), is_current > 0 if periods else None, kept)


def _some(negative: str, of_negatives: float, of_others: float) -> str:
    """The same votes in every query."""
    if min(of_negatives, of_others) >= 1:
        return "true"
    bound = f"CASE WHEN {negative} THEN {int(of_negatives * _PRIME)} ELSE {int(of_others * _PRIME)} END"
    return f"seq % {_PRIME} * {_GOLDEN} % {_PRIME} < {bound}"


def _metadata_keys(table: Table, selected: str, negative: str, negatives: int) -> list[str]:
    """The commonest on negative votes. The embedded index knows keys only by their hashes."""
    where = f"{selected} AND {_some(negative, _RECORDS_READ / max(negatives, 1), 0)}"
    refs = [ref for (ref,) in table.rows(f"SELECT ref FROM {table.source} WHERE {where}")]
    keys = Counter[str]()
    for start in range(0, len(refs), _READ_AT_ONCE):
        for change in table.fetch(refs[start : start + _READ_AT_ONCE]):
            keys.update(iter(change.entry.filled().metadata or ()))
    return sorted(keys, key=lambda key: (-keys[key], key))[:_MOST_KEYS]
