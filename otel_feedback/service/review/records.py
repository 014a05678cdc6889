"""Records as the page shows them."""

from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from otel_feedback.context.conversation import read_turn
from otel_feedback.model.filters import Negative
from otel_feedback.model.ids import may_repeat
from otel_feedback.model.record import Feedback, conversation_of, to_json_object
from otel_feedback.model.responses import Response
from otel_feedback.service.core import Core
from otel_feedback.service.query.traces import CORRECTION, Answers, excerpts, find_trace
from otel_feedback.service.scales import Scales, middle
from otel_feedback.store.base import Table

REVIEWERS = "studio"
"""The source of what reviewers add."""

Tone = Literal["bad", "neutral", "good"]

_RECORDS_A_TRACE = 1000


class Reading(NamedTuple):
    """What a tenant's values mean. The page is told, so that it has no definitions of its own."""

    scales: Scales
    negative: Negative
    evaluators: frozenset[str]

    @classmethod
    def of(cls, core: Core, table: Table) -> "Reading":
        scales = Scales(core, table)
        return cls(scales, scales.negative(), core.evaluators)

    def show(self, record: Feedback) -> dict[str, Any]:
        scale = self.scales.of(record.feedback_type, record.feedback_source)
        is_middle = scale is None or isinstance(record.value, str) or record.value == middle(scale)
        return to_json_object(record) | {
            "scale": scale,
            "tone": tone(self.negative.matches(record), is_middle),
            "byEvaluator": record.feedback_source in self.evaluators,
            "byReviewer": record.feedback_source == REVIEWERS,
        }


def message_key(message_id: str, conversation: str | None) -> str:
    """Names an answer whose trace is not known. Some applications number the messages of each conversation."""
    return f"message:{quote(conversation, safe='') if conversation and may_repeat(message_id) else ''}:{message_id}"


def item_key(record: Feedback) -> str:
    if record.trace_id:
        return f"trace:{record.trace_id}"
    if record.message_id:
        return message_key(record.message_id, conversation_of(record))
    return f"feedback:{record.feedback_id}"


def tone(is_negative: bool, is_middle: bool) -> Tone:
    return "bad" if is_negative else "neutral" if is_middle else "good"


class TraceFeedback(Response):
    records: list[dict[str, Any]]  # the newest first
    has_more: bool
    corrected: dict[str, str | None]  # the answer's text, by the id of a correction


def on_trace(core: Core, tenant: str, trace_id: str) -> TraceFeedback:
    reading = core.store.query(tenant, lambda table: Reading.of(core, table))
    with core.store.read(tenant) as reader:
        found = [entry.record() for entry in reader.feedback_on(trace_ids=[trace_id])]
        records = sorted(found, key=lambda record: (record.timestamp, record.feedback_id), reverse=True)
        shown = records[:_RECORDS_A_TRACE]
        corrections = [record for record in shown if record.feedback_type == CORRECTION]
        trace = find_trace(core, reader, trace_id) if corrections else None
    corrected = {}
    if trace:
        answers = Answers(trace)
        corrected = {r.feedback_id: excerpts(read_turn(trace, answers.of(r.span_id)))[1] for r in corrections}
    return TraceFeedback(list(map(reading.show, shown)), len(records) > len(shown), corrected)
