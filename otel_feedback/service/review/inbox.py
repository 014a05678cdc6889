"""The review queue: feedback gathered by the answer that it is about, the worst first."""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import During, Equals, Filter, Not, matches
from otel_feedback.model.ids import may_repeat
from otel_feedback.model.limits import MAX_PER_PAGE
from otel_feedback.model.record import Feedback
from otel_feedback.model.requests import Request
from otel_feedback.model.responses import Response
from otel_feedback.model.times import to_ms
from otel_feedback.service.core import Core
from otel_feedback.service.review.items import Group, Item, read_items
from otel_feedback.service.review.records import REVIEWERS, Reading, item_key
from otel_feedback.service.scales import Scale, Scales
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Reader, Table
from otel_feedback.store.scan import DAY_MS

# A score is a value's place on its scale, as a whole number so that a cursor holds it exactly.
_BEST = 1_000_000
_NEUTRAL = _BEST // 2
_TEXT = _NEUTRAL - 1  # someone took the trouble to write: after low values, before the rest

_ROWS_AN_ITEM = 4
_SCANS_A_PAGE = 5
_ANSWERS_COUNTED = 100_000  # telling answers apart takes memory for each
_ROWS_COUNTED_FIRST = 250_000


class OnScreen(Request):
    """What a reader has already."""

    known: frozenset[str] = frozenset()  # items' versions
    held: Annotated[tuple[str, ...], Meta(max_length=MAX_PER_PAGE)] = ()  # keys of items to give wherever they stand


class Inbox(Response):
    items: list[Item]
    next: str | None
    held: dict[str, str]  # for each held item that is still there, its key now: one changes when its trace arrives
    people_only: bool = False  # evaluators' records make no item, so an export of this view must leave them out


class Summary(Response):
    records: int
    answers: int
    negative: int
    has_more_answers: bool  # than were counted


class _Place(NamedTuple):
    score: int
    ts: int
    seq: int


def page(core: Core, tenant: str, conditions: Filter, after: str | None, limit: int, on_screen: OnScreen) -> Inbox:
    """An item stands where its worst record does. The cursor holds while items are reviewed or added."""
    start = _read_cursor(after) if after else None

    def work(table: Table) -> tuple[list[Group], _Place | None, Reading]:
        reading = Reading.of(core, table)
        return *_scan(table, conditions, reading, start, limit), reading

    listed, end, reading = core.store.query(tenant, work)
    groups = {group.key: group for group in listed}
    with core.store.read(tenant) as reader:
        held = _find_held(reader, on_screen.held)
        unlisted = [record for record in held.values() if item_key(record) not in groups]
        for key, records in _gather(reader, unlisted).items():
            if group := _group(records, conditions, reading) or _reviewed_since(records, conditions, reading):
                groups[key] = group
        items = read_items(core, reader, list(groups.values()), reading, on_screen.known)
    keys = {key: item_key(record) for key, record in held.items() if item_key(record) in groups}
    return Inbox(items, "_".join(map(str, end)) if end else None, keys)


def summary(core: Core, tenant: str, conditions: Filter) -> Summary:
    def work(table: Table) -> Summary:
        no_trace, no_message = table.equals("trace_id", [None]), table.equals("message_id", [None])
        trace, message = (table.group_key(Dimension(name), name)[0] for name in ("trace_id", "message_id"))
        is_negative = sql.condition_sql(table, Scales(core, table).negative())
        records, negative = sql.aggregate(table, conditions, ["count(*)", sql.count_of(is_negative)])
        key = f"{trace}, CASE WHEN {no_trace} THEN {message} END, CASE WHEN {no_trace} AND {no_message} THEN seq END"
        chosen = f"SELECT {key} FROM {table.source} WHERE {sql.where(table, conditions)}"
        # Telling all answers apart is costly, and some of the records mostly show that there are too many to count.
        for most in sorted({min(records, _ROWS_COUNTED_FIRST), records}):
            keys = f"SELECT DISTINCT * FROM ({chosen} LIMIT {most}) LIMIT {_ANSWERS_COUNTED + 1}"
            [(answers,)] = table.rows(f"SELECT count(*) FROM ({keys})")
            if answers > _ANSWERS_COUNTED:
                break
        if answers <= _ANSWERS_COUNTED:
            answers += _repeated_messages(table, conditions)
        return Summary(records, min(answers, _ANSWERS_COUNTED), negative, answers > _ANSWERS_COUNTED)

    return core.store.query(tenant, work)


def _repeated_messages(table: Table, conditions: Filter) -> int:
    """How many more answers without a trace there are than message ids, as `item_key` tells them apart."""
    by_id = Dimension("message_id")
    message, (thread, session) = table.group_key(by_id, "")[0], map(table.digest, ("thread_id", "session_id"))
    conversation = f"CASE WHEN {table.equals('thread_id', [None])} THEN {session} ELSE {thread} END"
    untraced = sql.where(table, (*conditions, Equals("trace_id", (None,)), Not(Equals("message_id", (None,)))))
    rows = table.rows(
        f"SELECT {message}, count(DISTINCT {conversation}) AS conversations "
        f"FROM {table.source} WHERE {untraced} GROUP BY {message} HAVING conversations > 1"
    )
    ids = table.labels(by_id, [row[0] for row in rows])
    return sum(row[1] - 1 for row, message_id in zip(rows, ids, strict=True) if may_repeat(message_id or ""))


def _scan(
    table: Table, conditions: Filter, reading: Reading, place: _Place | None, limit: int
) -> tuple[list[Group], _Place | None]:
    groups: list[Group] = []
    known: dict[str, Group | None] = {}
    size = limit * _ROWS_AN_ITEM
    for _ in range(_SCANS_A_PAGE):
        places = _next_places(table, conditions, reading.scales, place, size)
        ranked = _records_at(table, places)
        for at, (own_place, record) in enumerate(ranked):
            if item_key(record) not in known:  # read a page of answers, and one more to show that more follow
                unseen = {item_key(r): r for _, r in ranked[at:] if item_key(r) not in known}
                gathered = _gather(table.reader, [*unseen.values()][: limit + 1])
                known |= {key: _group(records, conditions, reading) for key, records in gathered.items()}
            group = known[item_key(record)]
            if group and group.records[0].feedback_id == record.feedback_id:
                if len(groups) == limit:
                    return groups, place
                groups.append(group)
            place = own_place
        if len(places) < size:
            return groups, None
        size *= 2
    return groups, place


def _score(record: Feedback, scales: Scales) -> int:
    if isinstance(record.value, str):
        return _TEXT
    low, high = scales.of(record.feedback_type, record.feedback_source) or (0, 0)
    return int(min(max((record.value - low) / (high - low), 0), 1) * _BEST) if low < high else _NEUTRAL


def _score_sql(table: Table, scales: Scales) -> str:
    """`_score`, for the store."""
    types_on: dict[tuple[Scale, tuple[str, ...]], list[str]] = {}
    for name, own in scales.by_type.items():
        for scale in (distinct := set(own.values())):
            sources = tuple(source for source in own if own[source] == scale) if len(distinct) > 1 else ()
            types_on.setdefault((scale, sources), []).append(name)
    cases = [
        f"WHEN {table.equals('feedback_type', names)} AND {table.equals('feedback_source', only) if only else 'true'} "
        f"THEN floor(least(greatest((coalesce(number, 0) - ({low:.17e})) / {high - low:.17e}, 0), 1) * {_BEST})"
        for ((low, high), only), names in types_on.items()
        if low < high
    ]
    return f"CAST(CASE WHEN number IS NULL THEN {_TEXT} {' '.join(cases)} ELSE {_NEUTRAL} END AS BIGINT)"


def _next_places(table: Table, conditions: Filter, scales: Scales, after: _Place | None, limit: int) -> list[_Place]:
    score, later = _score_sql(table, scales), "true"
    if after:
        older = f"ts < {after.ts} OR (ts = {after.ts} AND seq < {after.seq})"
        later = f"score > {after.score} OR (score = {after.score} AND ({older}))"

    def first(*narrowing: During) -> list[_Place]:
        where = sql.where(table, (*conditions, *narrowing))
        scored = f"SELECT {score} AS score, ts, seq FROM {table.source} WHERE {where}"
        rows = table.rows(f"SELECT * FROM ({scored}) WHERE {later} ORDER BY score, ts DESC, seq DESC LIMIT {limit}")
        return [_Place(*row) for row in rows]

    # Where there is much feedback, one day's worst mostly fill the page, and then nothing older can come before them.
    worst, latest_ms = after[:2] if after else sql.aggregate(table, conditions, [f"min({score})", "max(ts)"])
    if worst is None:
        return []
    places = first(During(latest_ms - DAY_MS, None))
    return places if len(places) == limit and places[-1].score == worst else first()


def _records_at(table: Table, places: Sequence[_Place]) -> list[tuple[_Place, Feedback]]:
    """Those that have not changed since. Reading `ref` for only these makes the scan a quarter quicker."""
    if not places:
        return []
    _, times, seqs = (",".join(map(str, column)) for column in zip(*places, strict=True))
    refs = table.rows(f"SELECT ref FROM {table.source} WHERE {table.scope} AND ts IN ({times}) AND seq IN ({seqs})")
    found = {change.seq: change.entry.record() for change in table.fetch([ref for (ref,) in refs])}
    return [(place, found[place.seq]) for place in places if place.seq in found]


def _find_held(reader: Reader, keys: Collection[str]) -> dict[str, Feedback]:
    """For each key, a record that has it, or that had it before it found its trace."""
    traces, messages, ids = (
        {key.removeprefix(kind) for key in keys if key.startswith(kind)} for kind in ("trace:", "message:", "feedback:")
    )
    messages = {name.partition(":")[2] for name in messages}
    found: dict[str, Feedback] = {}
    for entry in (*reader.feedback_on(trace_ids=traces, message_ids=messages), *reader.get(ids).values()):
        if entry.sent:
            record = entry.record()
            found[item_key(record)] = record
            for former in item_key(entry.sent), f"feedback:{entry.id}":
                found.setdefault(former, record)
    return {key: found[key] for key in keys if key in found}


def _gather(reader: Reader, records: Sequence[Feedback]) -> dict[str, list[Feedback]]:
    """For each record's answer, all the feedback on it."""
    entries = reader.feedback_on(
        trace_ids={r.trace_id for r in records if r.trace_id},
        message_ids={r.message_id for r in records if r.message_id and not r.trace_id},
    )
    gathered: dict[str, list[Feedback]] = {item_key(record): [] for record in records}
    for record in {r.feedback_id: r for r in (*(entry.record() for entry in entries), *records)}.values():
        gathered.get(item_key(record), []).append(record)
    return gathered


def _group(records: list[Feedback], conditions: Filter, reading: Reading) -> Group | None:
    own, beside = [], []
    for record in sorted(records, key=lambda r: (-to_ms(r.timestamp), r.feedback_id)):
        if matches(conditions, record):
            own.append(record)
        elif record.feedback_source == REVIEWERS or record.feedback_source in reading.evaluators:
            beside.append(record)
    own.sort(key=lambda record: _score(record, reading.scales))
    return Group(item_key(own[0]), _score(own[0], reading.scales), own, beside) if own else None


def _reviewed_since(records: list[Feedback], conditions: Filter, reading: Reading) -> Group | None:
    """An item that a review, or its undoing, has taken out of the view. What reviewers added stays beside it."""
    others = tuple(c for c in conditions if not (isinstance(c, Equals) and c.field == "review_status"))
    group = _group(records, (*others, Not(Equals("feedback_source", (REVIEWERS,)))), reading)
    return group and group._replace(in_view=False)


def _read_cursor(text: str) -> _Place:
    if not re.fullmatch(r"\d{1,18}_\d{1,18}_\d{1,19}", text, re.A):
        raise InvalidInput("not a cursor that this server gave out", "after")
    return _Place(*map(int, text.split("_")))
