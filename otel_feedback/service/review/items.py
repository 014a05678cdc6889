"""The inbox's items: the feedback on one answer, with that answer's text."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.model.entry import digest
from otel_feedback.model.links import fill_trace_url
from otel_feedback.model.record import Feedback
from otel_feedback.model.responses import Response
from otel_feedback.model.times import to_ms
from otel_feedback.service.core import Core
from otel_feedback.service.query.traces import CORRECTION, Answers, excerpts, last_turns
from otel_feedback.service.review.records import Reading
from otel_feedback.service.write.readings import StoredTrace, stored_traces
from otel_feedback.store.base import Reader

_RECORDS_AN_ITEM = 50


class Group(NamedTuple):
    """The records of one item."""

    key: str
    score: int
    records: list[Feedback]  # the worst first
    beside: list[Feedback]  # reviewers' and evaluators' that the filters leave out, the newest first
    in_view: bool = True  # false if it is here only because the reader holds it


class Exchange(Response):
    """A question and its answer. A trace has several where feedback names a tool, or another message."""

    span_id: str | None
    question: str | None
    answer: str | None
    answer_span_id: str | None  # of the answer that this is, or is a step of; None for the trace's own
    is_tool: bool
    content_hint: str | None
    cut: list[str]
    feedback: list[dict[str, Any]]
    beside: list[dict[str, Any]]


class Item(Response):
    key: str
    version: str  # changes with anything that the item shows
    score: int
    timestamp_ms: int
    trace_id: str | None  # for feedback on a whole conversation, of its last turn
    trace_url: str | None
    has_trace: bool
    in_view: bool
    count: int  # of matching records, which may be more than the exchanges hold
    exchanges: list[Exchange] | None  # None if the reader has this version already


def read_items(
    core: Core, reader: Reader, groups: Sequence[Group], reading: Reading, known: Collection[str]
) -> list[Item]:
    """Traces are decoded one at a time, and only for the versions that are not `known`."""
    turns = last_turns(reader, [group.records[0] for group in groups])
    trace_ids = [group.records[0].trace_id or turns.get(group.records[0].feedback_id) for group in groups]
    sizes = reader.trace_sizes(set(filter(None, trace_ids)))
    items, unread = [], dict[str, list[tuple[Item, Group]]]()
    for whole, trace_id in zip(groups, trace_ids, strict=True):
        group = whole._replace(records=whole.records[:_RECORDS_AN_ITEM], beside=whole.beside[:_RECORDS_AN_ITEM])
        worst, size = group.records[0], sizes.get(trace_id or "")
        version = digest([trace_id, size, *map(reading.show, group.records), None, *map(reading.show, group.beside)])
        item = Item(
            key=group.key,
            version=version[:8].hex(),
            score=group.score,
            timestamp_ms=to_ms(worst.timestamp),
            trace_id=trace_id,
            trace_url=fill_trace_url(core.trace_url, trace_id, worst.span_id),
            has_trace=size is not None,
            in_view=group.in_view,
            count=len(whole.records),
            exchanges=None,
        )
        items.append(item)
        if item.version not in known:
            unread.setdefault(trace_id or "", []).append((item, group))
    for trace_id, trace in stored_traces(reader, core.conventions, unread.keys() & sizes.keys()):
        for item, group in unread.pop(trace_id):
            item.exchanges = _exchanges(group, trace, reading)
    for item, group in (pair for pairs in unread.values() for pair in pairs):
        item.exchanges = _exchanges(group, None, reading)
    return items


def _exchanges(group: Group, trace: StoredTrace | None, reading: Reading) -> list[Exchange]:
    by_text: dict[tuple[str | None, str | None], Exchange] = {}
    answer_of = Answers(trace).of if trace else lambda span_id: span_id

    @cache
    def exchange_at(span_id: str | None) -> Exchange:
        turn, node = (read_turn(trace, span_id), trace.target(span_id)) if trace else (Turn(), None)
        question, answer = excerpts(turn)
        is_tool = node is not None and node.role == "tool"
        cut: list[str] = [part for part in turn.cut if part != "messages"]
        exchange = Exchange(span_id, question, answer, answer_of(span_id), is_tool, turn.content_hint, cut, [], [])
        return by_text.setdefault((question, answer), exchange)

    def placed(records: Iterable[Feedback]) -> Iterable[tuple[Exchange, dict[str, Any]]]:
        for record in records:
            span_id = answer_of(record.span_id) if record.feedback_type == CORRECTION else record.span_id
            yield exchange_at(span_id), reading.show(record)

    for exchange, shown in placed(group.records):
        exchange.feedback.append(shown)
    if (first := next(iter(by_text.values()))).is_tool:
        exchange_at(first.answer_span_id)  # a step is judged by the answer that it led to
    for exchange, shown in placed(group.beside):
        exchange.beside.append(shown)
    return list(by_text.values())
