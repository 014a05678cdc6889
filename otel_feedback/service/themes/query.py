"""Answering from the stored themes: their figures under some filters, and the meaning of the filter `theme`."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import Condition, During, Equals, Filter, Not, Search
from otel_feedback.model.themes import OTHER, Theme, Themes
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.service.core import Core
from otel_feedback.service.filters import by_evaluators, read_filter
from otel_feedback.service.insights.votes import flag_of, rate
from otel_feedback.service.query.measure import NUMERIC
from otel_feedback.service.scales import Scales
from otel_feedback.service.themes import trend
from otel_feedback.service.themes.sides import count_votes
from otel_feedback.service.themes.state import Comment, View, key_of, text_of
from otel_feedback.service.themes.wording import name_from, shortened
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

_ID = "feedback_id"
_EXAMPLES, _CANDIDATES, _EXAMPLE_CHARS = 3, 30, 300


class _Row(msgspec.Struct, gc=False):
    comment: Comment
    time_ms: int
    is_number: int
    is_negative: int


def in_theme(core: Core, tenant: str, theme: str) -> Condition:
    """A theme that is no more has no records."""

    def work(table: Table) -> Condition:
        view = _view(core, tenant, table)
        members = {comment.id: comment for comment in view.comments() if comment.theme == theme}
        return Equals(_ID, frozenset(members.keys() - _rewritten(core, table, view, members)))

    return core.store.query(tenant, work)


def themes(core: Core, tenant: str, filters: Mapping[str, Any] | None) -> Themes:
    conditions = (*read_filter(core, tenant, filters), Search(""), Not(by_evaluators(core)))
    ends_ms = [own.end_ms for own in conditions if isinstance(own, During) and own.end_ms is not None]
    end_ms = min([core.now_ns() // NS_PER_MS, *ends_ms])

    def work(table: Table) -> Themes:
        view = _view(core, tenant, table)
        rows, pending = _select(core, table, view, conditions)
        times_ms = np.array([row.time_ms for own in rows.values() for row in own], np.int64)
        period = trend.Period(times_ms, end_ms, len(rows))
        other = rows.pop(OTHER, [])
        texts = _Texts(core, table, view, rows)
        found = []
        for theme, own in rows.items():
            own_ms = np.array([row.time_ms for row in own], np.int64)
            found.append(
                Theme(
                    id=theme,
                    name=texts.name(theme),
                    count=len(own),
                    negative_rate=rate(sum(row.is_negative for row in own), sum(row.is_number for row in own)),
                    trend=period.counts(own_ms),
                    status=period.status(own_ms),
                    examples=texts.examples(theme),
                    filters={"theme": theme},
                )
            )
        found.sort(key=lambda theme: (-theme.count, theme.id))
        start = iso_ms(period.start_ms) if found else None
        return Themes(found, len(other), {"theme": OTHER}, pending, start, period.step_ms)

    return core.store.query(tenant, work)


def _view(core: Core, tenant: str, table: Table) -> View:
    if core.themes is None:
        raise InvalidInput(
            "themes are off; run pip install '.[themes]' in a checkout, and put `themes: {}` in the config"
        )
    if core.themes.problem:
        raise InvalidInput(core.themes.problem)
    return core.themes.view(table.reader, tenant)


def _select(core: Core, table: Table, view: View, conditions: Filter) -> tuple[dict[str, list[_Row]], int]:
    """The records by theme, and the number of those that have not been read."""
    negative = sql.condition_sql(table, Scales(core, table).negative())
    key, _ = table.group_key(Dimension(_ID), "")
    selected = [key, f"seq > {view.state.position}", "ts", flag_of(NUMERIC), flag_of(negative)]
    found = table.rows(f"SELECT {', '.join(selected)} FROM {table.source} WHERE {sql.where(table, conditions)}")
    comments = view.comments()
    known = dict(zip(table.keys(_ID, [comment.id for comment in comments]), comments, strict=True))
    changed = {comment.id: comment for row in found if row[1] and (comment := known.get(row[0]))}
    rewritten = _rewritten(core, table, view, changed)
    rows: dict[str, list[_Row]] = {}
    for own, _, time_ms, is_number, is_negative in found:
        if (comment := known.get(own)) and comment.theme and comment.id not in rewritten:
            rows.setdefault(comment.theme, []).append(_Row(comment, time_ms, is_number, is_negative))
    return rows, len(found) - sum(map(len, rows.values()))


def _rewritten(core: Core, table: Table, view: View, comments: Mapping[str, Comment]) -> set[str]:
    """Those whose record has another comment by now, or none."""
    if not comments:
        return set()
    changes = sql.by_change(table, (Equals(_ID, frozenset(comments)),), after=view.state.position, limit=len(comments))
    entries = [change.entry for change in changes]
    return {entry.id for entry in entries if key_of(core.store.secret, entry) != comments[entry.id].key}


class _Texts:
    """Names and examples, from the records as they are now."""

    def __init__(self, core: Core, table: Table, view: View, rows: Mapping[str, Sequence[_Row]]) -> None:
        self._examples = {theme: _best([row.comment for row in own]) for theme, own in rows.items()}
        namesakes = set(view.state.namesakes.values())
        self._namesakes = {own.theme: own for own in view.comments() if own.id in namesakes and own.theme in rows}
        # Praise must not be the name of a selection that has only complaints.
        if blamed := [key for key, own in rows.items() if key in self._namesakes and all(r.is_negative for r in own)]:
            is_praise = count_votes(core, table, [[self._namesakes[theme].id] for theme in blamed])[:, 1]
            for theme in compress(blamed, is_praise):
                del self._namesakes[theme]
        wanted = [*self._namesakes.values(), *(own for examples in self._examples.values() for own in examples)]
        entries = table.reader.get({own.id for own in wanted})
        current = (own.id for own in wanted if key_of(core.store.secret, entries.get(own.id)) == own.key)
        self._texts = {key: text_of(entries[key]) for key in current}

    def name(self, theme: str) -> str:
        """An example stands in for a namesake that has just been deleted, or does not suit."""
        namesake = [self._namesakes[theme]] if theme in self._namesakes else []
        return name_from(self._of([*namesake, *self._examples[theme]]))

    def examples(self, theme: str) -> list[str]:
        return [shortened(text, _EXAMPLE_CHARS) for text in self._of(self._examples[theme])]

    def _of(self, comments: Sequence[Comment]) -> list[str]:
        return [self._texts[own.id] for own in comments if own.id in self._texts]


def _best(comments: Collection[Comment]) -> list[Comment]:
    distinct = {comment.key: comment for comment in comments}
    fitting = heapq.nlargest(_CANDIDATES, distinct.values(), key=attrgetter("fit", "key"))
    return heapq.nlargest(_EXAMPLES, fitting, key=Comment.merit)
