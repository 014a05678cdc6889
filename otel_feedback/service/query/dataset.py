"""Feedback with the answer that it rates, for evals and fine-tuning."""

from collections.abc import Sequence
from typing import Any

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.model.entry import Entry
from otel_feedback.model.record import Feedback, to_json_object
from otel_feedback.service.core import Core
from otel_feedback.service.write.linking import stored_traces

CORRECTION = "correction"


def examples(core: Core, tenant: str, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Each record with its turn and a correction: its own text if it is one, else the same answer's latest."""
    records = [entry.record() for entry in entries]
    trace_ids = {record.trace_id for record in records if record.trace_id}
    message_ids = {record.message_id for record in records if record.message_id and not record.trace_id}
    with core.store.read(tenant) as reader:
        nearby = (entry.record() for entry in reader.feedback_on(trace_ids=trace_ids, message_ids=message_ids))
        corrections = sorted(filter(_is_correction, nearby), key=lambda record: (record.timestamp, record.feedback_id))
        targets: dict[str | None, set[str | None]] = {}
        for record in (*records, *corrections):
            targets.setdefault(record.trace_id, set()).add(record.span_id)
        turns: dict[tuple[str | None, str | None], Turn] = {
            (trace_id, span_id): read_turn(trace, span_id)
            for trace_id, trace in stored_traces(reader, core.conventions, trace_ids)
            for span_id in targets[trace_id]
        }

    def turn_of(record: Feedback) -> Turn:
        return turns.get((record.trace_id, record.span_id)) or Turn()

    def answer_of(record: Feedback) -> tuple[str | None, ...]:
        # By its text where that is known: a vote may name the agent's span, and a correction the model's.
        if output := turn_of(record).output:
            return record.trace_id, output
        return (record.trace_id, None, record.message_id or record.span_id)

    latest = {answer_of(record): record.value for record in corrections}

    def example(record: Feedback) -> dict[str, Any]:
        turn = turn_of(record)
        correction = record.value if _is_correction(record) else latest.get(answer_of(record))
        added = {"input": turn.input, "output": turn.output, "correction": correction, "messages": turn.messages}
        return added | to_json_object(record)

    return list(map(example, records))


def _is_correction(record: Feedback) -> bool:
    return record.feedback_type == CORRECTION and isinstance(record.value, str)
