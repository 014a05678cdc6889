"""How far two raters agree on the answers that both have rated."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import LABEL, Condition, Equals, Filter, Not, Rater, Raters
from otel_feedback.model.insights import Agreement, AgreementRequest, Case, Disagreements
from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.model.parsing import within
from otel_feedback.service.core import Core
from otel_feedback.service.filters import by_evaluators, read_filter
from otel_feedback.service.insights.votes import (
    Flags,
    Floats,
    Ints,
    all_of,
    code_sql,
    columns,
    flag_of,
    negative_sql,
    texts_of,
)
from otel_feedback.service.insights.wording import counted, percent
from otel_feedback.service.query.measure import NUMERIC
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

_OUTCOMES = ("not negative", "negative")
_MOST_CASES = 100
_IDS_AT_ONCE = 10_000


class _Pairs(NamedTuple):
    """Each array has a row for a and a row for b."""

    by_label: bool
    seqs: Ints
    outcomes: Ints  # whether negative, or the code of the label
    numbers: Floats
    matching: Flags  # the request's filters


def agreement(core: Core, tenant: str, request: AgreementRequest) -> Agreement:
    raters = Raters(request.a, request.b)
    try:
        conditions = read_filter(core, tenant, request.filters)
    except InvalidInput as error:
        raise within("filters", error) from None

    def work(table: Table) -> Agreement:
        pairs = _pair_up(core, table, raters, conditions)
        a, b = pairs.outcomes
        differ, count = a != b, len(a)
        share = 1 - float(differ.mean()) if count else None
        kappa = _kappa(a, b)
        description = "No answer has feedback from both."
        if count:
            description = f"They agree on {percent(share)} of {counted(count, 'answer')}"
            description += "." if kappa is None else f" (kappa {kappa:.2f}, where chance gives 0)."
        filters = {"disagreement": msgspec.to_builtins(raters)}
        return Agreement(
            pairs=count,
            agreement=share,
            kappa=kappa,
            rank_correlation=None if pairs.by_label else _rank_correlation(*pairs.numbers),
            basis="label" if pairs.by_label else "negative",
            cases=_cases(table, pairs),
            disagreements=Disagreements(int(differ.sum()), int(pairs.matching[:, differ].sum()), filters),
            description=description,
        )

    return core.store.query(tenant, work)


def disagreeing(core: Core, tenant: str, raters: Raters) -> Condition:
    """The meaning of the filter `disagreement`: both records of each pair that differs."""

    def work(table: Table) -> Condition:
        pairs = _pair_up(core, table, raters, ())
        seqs = pairs.seqs[:, pairs.outcomes[0] != pairs.outcomes[1]].ravel().tolist()
        if len(seqs) > MAX_GROUPS:
            raise InvalidInput(f"more than {MAX_GROUPS} records disagree; name narrower raters", "disagreement")
        batches = (seqs[start : start + _IDS_AT_ONCE] for start in range(0, len(seqs), _IDS_AT_ONCE))
        ids = (text for batch in batches for text in texts_of(table, Dimension("feedback_id"), batch).values())
        return Equals("feedback_id", frozenset(filter(None, ids)))

    return core.store.query(tenant, work)


def _pair_up(core: Core, table: Table, raters: Raters, conditions: Filter) -> _Pairs:
    """For each answer, each rater's latest record. A pair counts if either of them meets the conditions."""
    a, b = _sides(core, table, raters)
    size_a, size_b, *numeric = sql.aggregate(
        table, (), [*map(sql.count_of, (a, b, f"{a} AND {NUMERIC}", f"{b} AND {NUMERIC}"))]
    )
    by_label = not all(numeric)
    usable = all_of(table, (Not(Equals(LABEL, (None,))),)) if by_label else NUMERIC
    trace, message, span = (code_sql(table, field) for field in ("trace_id", "message_id", "span_id"))
    place = f"CASE WHEN {trace} <> 0 THEN {trace} ELSE -{message} END"
    # A judge may have scored every answer, so only those that the other has rated leave the store.
    fewer = f"SELECT {place} FROM {table.source} WHERE {table.scope} AND {a if size_a < size_b else b}"
    rated = f"{place} <> 0 AND {place} IN ({fewer})"
    negative = negative_sql(core, table, raters.a.feedback_type, raters.b.feedback_type)
    seqs, outcomes, numbers, matching, is_b, times, *names = columns(
        table,
        [
            *("seq", code_sql(table, LABEL) if by_label else flag_of(negative), "coalesce(number, 0)"),
            *(flag_of(all_of(table, conditions)), flag_of(b), "ts"),
            *(place, message, span, code_sql(table, "feedback_user_id")),
        ],
        f"{table.source} WHERE {table.scope} AND ({a} OR {b}) AND {usable} AND {rated}",
    )
    answers = _answers(is_b, *names)
    order = np.lexsort((outcomes, times, is_b, answers))
    latest = order[np.diff(answers[order] * 2 + is_b[order], append=-1) != 0]
    firsts = np.flatnonzero(np.diff(answers[latest]) == 0)
    rows = np.array([latest[firsts], latest[firsts + 1]])
    rows = rows[:, matching[rows].any(axis=0)]
    return _Pairs(by_label, seqs[rows], outcomes[rows], numbers[rows], matching[rows] > 0)


def _sides(core: Core, table: Table, raters: Raters) -> tuple[str, str]:
    """As SQL. A record that fits both raters belongs to the one that is named more closely."""
    if raters.a == raters.b:
        raise InvalidInput("a and b are the same; tell them apart by type, source or author", "b")
    a, b = (all_of(table, _conditions(core, table, rater)) for rater in (raters.a, raters.b))
    closeness = [(own.feedback_user_id is not None, own.feedback_source is not None) for own in (raters.a, raters.b)]
    if closeness[0] > closeness[1]:
        return a, f"({b} AND NOT coalesce({a}, false))"
    return f"({a} AND NOT coalesce({b}, false))", b


def _conditions(core: Core, table: Table, rater: Rater) -> Filter:
    given = msgspec.structs.asdict(rater)
    named = tuple(Equals(field, (text,)) for field, text in given.items() if text is not None)
    people: Filter = (*named, Not(by_evaluators(core)))
    # To name a type that only programs give is to ask for them.
    return people if len(named) == 1 and sql.aggregate(table, people, ["count(*)"])[0] else named


def _answers(is_b: Ints, places: Ints, messages: Ints, spans: Ints, authors: Ints) -> Ints:
    """A number for the answer that each record rates.

    A trace is one answer, whichever of its spans a record names, unless it shows that it has several: by two message
    ids, or by one author's records on two spans.
    """
    traces = _numbered(places)

    def has_several(names: Ints, groups: Ints) -> Flags:
        is_named = names != 0
        lowest, highest = (np.full(len(names), limit) for limit in (np.iinfo(np.int64).max, np.iinfo(np.int64).min))
        np.minimum.at(lowest, groups[is_named], names[is_named])
        np.maximum.at(highest, groups[is_named], names[is_named])
        return (np.bincount(traces, (lowest < highest)[groups]) > 0)[traces]

    by_message, by_span = has_several(messages, traces), has_several(spans, _numbered(traces, is_b, authors))
    is_message = by_message & (messages != 0)
    return _numbered(traces, is_message, np.where(is_message, messages, np.where(by_message | by_span, spans, 0)))


def _numbered(first: Any, *more: Any) -> Ints:
    """The same small number for rows that are alike in all these columns."""
    numbers: Ints = np.unique(first, return_inverse=True)[1]
    for column in more:
        if column.any():
            numbers = _numbered(numbers * len(numbers) + _numbered(column))
    return numbers


def _cases(table: Table, pairs: _Pairs) -> list[Case]:
    a, b = pairs.outcomes
    if not pairs.by_label:
        counts = np.bincount(a * 2 + b, minlength=4)
        return [Case(_OUTCOMES[at // 2], _OUTCOMES[at % 2], int(counts[at])) for at in (3, 2, 1, 0)]
    _, firsts, counts = np.unique(_numbered(a, b), return_index=True, return_counts=True)
    largest = np.argsort(-counts)[:_MOST_CASES]
    firsts, counts = firsts[largest], counts[largest]
    labels = texts_of(table, Dimension(LABEL), pairs.seqs[:, firsts].ravel().tolist())
    cases = (
        Case(labels.get(a[at]) or "", labels.get(b[at]) or "", int(n)) for at, n in zip(firsts, counts, strict=True)
    )
    return sorted(cases, key=lambda case: (-case.count, case.a, case.b))


def _kappa(a: Ints, b: Ints) -> float | None:
    """Cohen's: how far agreement has come from chance towards certainty."""
    outcomes, both = np.unique(np.concatenate([a, b]), return_inverse=True)
    if len(outcomes) < 2:
        return None
    shares_a, shares_b = (np.bincount(own, minlength=len(outcomes)) / len(a) for own in np.split(both, 2))
    chance = float(shares_a @ shares_b)
    return (float((a == b).mean()) - chance) / (1 - chance)


def _rank_correlation(a: Floats, b: Floats) -> float | None:
    """Spearman's, with ties at their mean rank."""
    ranks = []
    for numbers in a, b:
        _, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        ranks.append((np.cumsum(counts) - counts / 2)[places])
    x, y = (own - own.mean() for own in ranks)
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))
