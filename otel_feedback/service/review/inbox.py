"""The review queue: feedback gathered by the answer that it is about, the worst first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import Filter, matches
from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.model.record import Feedback, to_json_object
from otel_feedback.model.responses import Response
from otel_feedback.model.times import to_ms
from otel_feedback.service.core import Core
from otel_feedback.service.scales import Scale, scale_of
from otel_feedback.service.write.linking import StoredTrace, stored_traces
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Reader, Table

# A score is a value's place on its type's scale, as a whole number so that a cursor holds it exactly.
_BEST = 1_000_000
_NEUTRAL = _BEST // 2
_TEXT = _NEUTRAL - 1  # someone took the trouble to write: after low values, before the rest

_RECORDS_AN_ITEM = 50
_ROWS_AN_ITEM = 4
_SCANS_A_PAGE = 5
_ANSWERS_COUNTED = 100_000  # telling answers apart takes memory for each


class Exchange(Response):
    """A question and its answer. A trace has several where feedback names a tool, or another message."""

    span_id: str | None
    question: str | None
    answer: str | None
    feedback: list[dict[str, Any]]


class Item(Response):
    key: str
    score: int
    timestamp_ms: int
    trace_id: str | None
    has_trace: bool
    count: int  # of matching records, which may be more than the exchanges hold
    exchanges: list[Exchange]


class Inbox(Response):
    items: list[Item]
    scales: dict[str, Scale]
    next: str | None


class Summary(Response):
    records: int
    answers: int
    negative: int
    has_more_answers: bool  # than were counted


class _Place(NamedTuple):
    score: int
    ts: int
    seq: int


def page(core: Core, tenant: str, conditions: Filter, after: str | None, limit: int) -> Inbox:
    """An item stands where its worst record does. The cursor holds while items are reviewed or added."""
    start = _read_cursor(after) if after else None

    def work(table: Table) -> tuple[list[list[Feedback]], dict[str, Scale], _Place | None]:
        scales = _scales(core, table, conditions)
        groups: list[list[Feedback]] = []
        known: dict[str, list[Feedback]] = {}
        place, size = start, limit * _ROWS_AN_ITEM
        for _ in range(_SCANS_A_PAGE):
            places = _next_places(table, conditions, scales, place, size)
            ranked = _records_at(table, places)
            for at, (own_place, record) in enumerate(ranked):
                if _key(record) not in known:  # read a page of answers, and one more to show that more follow
                    unseen = {_key(r): r for _, r in ranked[at:] if _key(r) not in known}
                    known |= _gather(table.reader, [*unseen.values()][: limit + 1], conditions, scales)
                group = known[_key(record)]
                if group and group[0].feedback_id == record.feedback_id:
                    if len(groups) == limit:
                        return groups, scales, place
                    groups.append(group)
                place = own_place
            if len(places) < size:
                return groups, scales, None
            size *= 2
        return groups, scales, place

    groups, scales, end = core.store.query(tenant, work)
    with core.store.read(tenant) as reader:
        traces = dict(stored_traces(reader, core.conventions, {g[0].trace_id for g in groups if g[0].trace_id}))
    items = [_item(group, traces.get(group[0].trace_id or ""), scales) for group in groups]
    return Inbox(items, scales, "_".join(map(str, end)) if end else None)


def summary(core: Core, tenant: str, conditions: Filter) -> Summary:
    def work(table: Table) -> Summary:
        no_trace, no_message = table.equals("trace_id", [None]), table.equals("message_id", [None])
        trace, message = (table.group_key(Dimension(name), name)[0] for name in ("trace_id", "message_id"))
        score = _score_sql(table, _scales(core, table, conditions))
        figures = ["count(*)", f"count(CASE WHEN number IS NOT NULL AND {score} < {_NEUTRAL} THEN 1 END)"]
        records, negative = sql.aggregate(table, conditions, figures)
        key = f"{trace}, CASE WHEN {no_trace} THEN {message} END, CASE WHEN {no_trace} AND {no_message} THEN seq END"
        keys = f"SELECT DISTINCT {key} FROM {table.source} WHERE {sql.where(table, conditions)}"
        [(answers,)] = table.rows(f"SELECT count(*) FROM ({keys} LIMIT {_ANSWERS_COUNTED + 1})")
        return Summary(records, min(answers, _ANSWERS_COUNTED), negative, answers > _ANSWERS_COUNTED)

    return core.store.query(tenant, work)


def _scales(core: Core, table: Table, conditions: Filter) -> dict[str, Scale]:
    rows = sql.grouped(table, conditions, [], dimensions=[Dimension("feedback_type")], limit=MAX_GROUPS)
    return {name: scale for row in rows if (name := row.labels[0]) and (scale := scale_of(core, table, name))}


def _score(record: Feedback, scales: Mapping[str, Scale]) -> int:
    if isinstance(record.value, str):
        return _TEXT
    low, high = scales.get(record.feedback_type, (0, 0))
    return int(min(max((record.value - low) / (high - low), 0), 1) * _BEST) if low < high else _NEUTRAL


def _score_sql(table: Table, scales: Mapping[str, Scale]) -> str:
    """`_score`, for the store."""
    types_on: dict[Scale, list[str]] = {}
    for name, scale in scales.items():
        types_on.setdefault(scale, []).append(name)
    cases = [
        f"WHEN {table.equals('feedback_type', names)} "
        f"THEN floor(least(greatest((coalesce(number, 0) - ({low:.17e})) / {high - low:.17e}, 0), 1) * {_BEST})"
        for (low, high), names in types_on.items()
        if low < high
    ]
    return f"CAST(CASE WHEN number IS NULL THEN {_TEXT} {' '.join(cases)} ELSE {_NEUTRAL} END AS BIGINT)"


def _next_places(
    table: Table, conditions: Filter, scales: Mapping[str, Scale], after: _Place | None, limit: int
) -> list[_Place]:
    chosen = f"FROM {table.source} WHERE {sql.where(table, conditions)}"
    scored = f"SELECT {_score_sql(table, scales)} AS score, ts, seq {chosen}"
    later = "true"
    if after:
        older = f"ts < {after.ts} OR (ts = {after.ts} AND seq < {after.seq})"
        later = f"score > {after.score} OR (score = {after.score} AND ({older}))"
    rows = table.rows(f"SELECT * FROM ({scored}) WHERE {later} ORDER BY score, ts DESC, seq DESC LIMIT {limit}")
    return [_Place(*row) for row in rows]


def _records_at(table: Table, places: Sequence[_Place]) -> list[tuple[_Place, Feedback]]:
    """Those that have not changed since. Reading `ref` for only these makes the scan a quarter quicker."""
    if not places:
        return []
    _, times, seqs = (",".join(map(str, column)) for column in zip(*places, strict=True))
    refs = table.rows(f"SELECT ref FROM {table.source} WHERE {table.scope} AND ts IN ({times}) AND seq IN ({seqs})")
    found = {change.seq: change.entry.record() for change in table.fetch([ref for (ref,) in refs])}
    return [(place, found[place.seq]) for place in places if place.seq in found]


def _key(record: Feedback) -> str:
    if record.trace_id:
        return f"trace:{record.trace_id}"
    return f"message:{record.message_id}" if record.message_id else f"feedback:{record.feedback_id}"


def _gather(
    reader: Reader, records: Sequence[Feedback], conditions: Filter, scales: Mapping[str, Scale]
) -> dict[str, list[Feedback]]:
    """For each record's answer, all the matching feedback on it, the worst first."""
    entries = reader.feedback_on(
        trace_ids={r.trace_id for r in records if r.trace_id},
        message_ids={r.message_id for r in records if r.message_id and not r.trace_id},
    )
    found = {r.feedback_id: r for r in (*(entry.record() for entry in entries), *records)}
    groups: dict[str, list[Feedback]] = {_key(record): [] for record in records}
    for record in sorted(found.values(), key=lambda r: (_score(r, scales), -to_ms(r.timestamp), r.feedback_id)):
        if _key(record) in groups and matches(conditions, record):
            groups[_key(record)].append(record)
    return groups


def _item(group: list[Feedback], trace: StoredTrace | None, scales: Mapping[str, Scale]) -> Item:
    worst, exchanges = group[0], list(_exchanges(group[:_RECORDS_AN_ITEM], trace))
    score, at_ms = _score(worst, scales), to_ms(worst.timestamp)
    return Item(_key(worst), score, at_ms, worst.trace_id, trace is not None, len(group), exchanges)


def _exchanges(records: list[Feedback], trace: StoredTrace | None) -> Iterator[Exchange]:
    turns = {span: read_turn(trace, span) if trace else Turn() for span in {record.span_id for record in records}}
    about: dict[tuple[str | None, str | None], list[Feedback]] = {}
    for record in records:
        turn = turns[record.span_id]
        about.setdefault((turn.input, turn.output), []).append(record)
    for (question, answer), own in about.items():
        yield Exchange(own[0].span_id, question, answer, list(map(to_json_object, own)))


def _read_cursor(text: str) -> _Place:
    if not re.fullmatch(r"\d{1,18}_\d{1,18}_\d{1,19}", text, re.A):
        raise InvalidInput("not a cursor that this server gave out", "after")
    return _Place(*map(int, text.split("_")))
