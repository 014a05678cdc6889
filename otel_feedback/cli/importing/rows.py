"""What a file is read into, and the options that say how."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal, NamedTuple

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import Value

DateOrder = Literal["dmy", "mdy", "ymd"]
IDENTIFYING = ("timestamp", "traceId", "messageId")
"""With one of these, a record's content can stand for its id."""


@dataclass
class Reading:
    """How to read a file, and what the person is told of it afterwards."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by title
    skipped: Sequence[str] = ()
    feedback_type: str | None = None
    meanings: Mapping[str, Value] = field(default_factory=dict)  # by folded word
    date_order: DateOrder | None = None
    zone: tzinfo | None = None
    notes: dict[str, None] = field(default_factory=dict)  # said once each, in order
    tallies: Counter[str] = field(default_factory=Counter)  # said with their counts

    def note(self, text: str) -> None:
        self.notes[text] = None


class Said(NamedTuple):
    role: str
    text: str


class Record(NamedTuple):
    fields: dict[str, Any]  # by their JSON names
    conversation: Sequence[Said] = ()  # up to the answer that it rates, where the file holds that


class Spans(NamedTuple):
    request: msgspec.Raw  # OTLP JSON
    span_count: int
    signal: Literal["traces", "logs"] = "traces"


Item = Record | Spans | InvalidInput
Row = tuple[str, Item]
"""Where in the file, and what is there or what is wrong."""
