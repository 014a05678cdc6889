"""What tracing tools share that attach feedback to a span, trace or session of their own."""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple

from otel_feedback.exporters.destinations.base import Exporter, Item, NeedsLink, encode_sorted, without_unset
from otel_feedback.exporters.destinations.otlp import span_requests
from otel_feedback.model.entry import Entry
from otel_feedback.model.ids import uuid_text
from otel_feedback.model.record import Feedback
from otel_feedback.otlp.http_sender import HttpSender

_LONGEST_LABEL_CHARS = 64
_PROSE_TYPES = ("comment", "correction")


class Target(NamedTuple):
    kind: Literal["span", "trace", "session"]
    id: str


class AnnotatingExporter(Exporter):
    """Its destination takes spans over OTLP/HTTP, but no logs."""

    sender: HttpSender

    def takes(self, entry: Entry) -> bool:
        record = entry.filled()
        return bool(record.trace_id or record.session_id or record.thread_id) or entry.link_status != "none"

    def spans(self, trace_id: str, data: bytes, sent: Collection[str]) -> Iterable[Item]:
        return span_requests(data, sent)


def target_of(record: Feedback) -> Target:
    if record.trace_id:
        return Target("span", record.span_id) if record.span_id else Target("trace", record.trace_id)
    session = record.session_id or record.thread_id
    if record.link_status != "none" or not session:
        raise NeedsLink
    return Target("session", session)


def copy_id(tenant: str, feedback_id: str, number: int = 0) -> str:
    """Derived, because a feedback id is free text, and deleting by it could take someone else's annotation."""
    return uuid_text(hashlib.sha256(encode_sorted(("otel-feedback", tenant, feedback_id, number))).digest(), 8)


def with_comment(text: str, record: Feedback) -> str:
    return f"{text}\n\n{record.comment}" if record.comment and record.comment != text else text


def is_label(record: Feedback) -> bool:
    """Whether the value is a category's name, which such tools chart, and not prose."""
    is_short = isinstance(record.value, str) and len(record.value) <= _LONGEST_LABEL_CHARS
    return is_short and record.feedback_type not in _PROSE_TYPES


def details_of(record: Feedback) -> dict[str, Any]:
    """What they have no field for. The context is left out, since they have the trace."""
    details = {
        "feedback_id": record.feedback_id,
        "feedback_source": record.feedback_source or None,
        "feedback_user_id": record.feedback_user_id,
        "feedback_metadata": record.metadata or None,
    }
    return without_unset(details)
