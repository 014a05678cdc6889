"""Which records count as votes, who cast them, and their columns as arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from otel_feedback.model.filters import Filter, Negative, Not, NumberBetween
from otel_feedback.model.limits import MAX_GROUPS, MAX_MAGNITUDE
from otel_feedback.service.core import Core
from otel_feedback.service.filters import by_evaluators
from otel_feedback.service.query.measure import NUMERIC
from otel_feedback.service.scales import Scales
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_VOTER_FIELDS = ("feedback_user_id", "user_id", "session_id", "thread_id")
_NAMING_A_SOURCE = ("feedbackSource", "source", "evaluator")


class Votes(NamedTuple):
    """The numbers among the records that a request selects."""

    conditions: Filter
    filters: dict[str, Any]  # what the request's own filters lack to select the same


def select_votes(core: Core, table: Table, conditions: Filter, *, with_evaluators: bool) -> Votes:
    """A filter is added only if it leaves something out."""
    programs = by_evaluators(core)
    tests = f"NOT ({NUMERIC})", "false" if with_evaluators else sql.condition_sql(table, programs)
    texts, scores = sql.aggregate(table, conditions, list(map(sql.count_of, tests)))
    filters: dict[str, Any] = {}
    if texts:
        conditions, filters["value"] = (*conditions, NumberBetween()), {"min": -MAX_MAGNITUDE}
    if scores:
        conditions, filters["evaluator"] = (*conditions, Not(programs)), False
    return Votes(conditions, filters)


def names_a_source(source: str | None, *filters: Mapping[str, Any] | None) -> bool:
    return source is not None or any((own or {}).get(name) is not None for own in filters for name in _NAMING_A_SOURCE)


def negative_sql(core: Core, table: Table, *feedback_types: str) -> str:
    middles = Scales(core, table).negative().middles
    return sql.condition_sql(table, Negative({name: middles[name] for name in feedback_types if name in middles}))


def voter_sql(table: Table) -> str:
    """The author, or else whoever had the conversation; 0 if nothing says."""
    codes = (code_sql(table, field) for field in _VOTER_FIELDS)
    # Small codes repeat from one column to the next.
    return f"CASE {' '.join(f'WHEN {code} <> 0 THEN {code} + {at << 20}' for at, code in enumerate(codes))} ELSE 0 END"


def each_voter(voter: str) -> str:
    """What follows GROUP BY. Each vote that has no voter is its own."""
    return f"{voter}, CASE WHEN {voter} = 0 THEN seq ELSE 0 END"


def number_voters(codes: Ints) -> Ints:
    """Voters numbered from 0. Each vote that has none is its own."""
    known, voters = np.unique(codes, return_inverse=True)
    voters[codes == 0] = len(known) + np.arange(np.count_nonzero(codes == 0))
    return voters


def code_sql(table: Table, field: str) -> str:
    return table.code(table.group_key(Dimension(field), "")[0])


def all_of(table: Table, conditions: Filter) -> str:
    return f"({' AND '.join(sql.condition_sql(table, condition) for condition in conditions) or 'true'})"


def flag_of(test: str) -> str:
    return f"CASE WHEN {test} THEN 1 ELSE 0 END"


def columns(table: Table, selected: Sequence[str], rest: str) -> list[Any]:
    """An array of 64-bit numbers for each expression. `rest` is what follows FROM."""
    distinct = list(dict.fromkeys(selected))  # the embedded store has one expression for all fields that no record has
    found = table.arrays(f"SELECT {', '.join(f'{column} AS c{at}' for at, column in enumerate(distinct))} FROM {rest}")
    if not found:
        return [np.empty(0, np.int64) for _ in selected]
    found = [own.astype(np.float64 if own.dtype.kind == "f" else np.int64, copy=False) for own in found]
    return [found[distinct.index(column)] for column in selected]


def texts_of(table: Table, dimension: Dimension, seqs: Sequence[int]) -> dict[int, str | None]:
    """By code, the texts that the records with these `seq` have."""
    code = table.code(table.group_key(dimension, "d0")[0])
    among = f"seq IN ({','.join(map(str, seqs))})"
    rows = sql.grouped(table, (), [f"min({code})"], among, dimensions=[dimension], limit=MAX_GROUPS) if seqs else []
    return {row.figures[0]: row.labels[0] for row in rows}


def rate(part: float, whole: float) -> float | None:
    return part / whole if whole else None
