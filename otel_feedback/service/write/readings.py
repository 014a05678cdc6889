"""Decoding stored traces, and reading what they say about the answers that feedback names."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.rehydrate import AnswerNames, ReadResources, Trace
from otel_feedback.model.entry import Derived, Entry
from otel_feedback.model.limits import MIB
from otel_feedback.otlp.stored_span import StoredSpan, load_spans
from otel_feedback.service.write import votes
from otel_feedback.store.base import Reader

StoredTrace = Trace[StoredSpan]

PART_BYTES = 24 * MIB

_MOST_RESOURCES = 1024
_DECODING = threading.Semaphore(2)  # each holds a trace in memory


class Naming(NamedTuple):
    """All of a record that decides what its trace says about it."""

    span_id: str | None
    message_id: str | None
    names_trace: bool
    may_be_vote: bool


class Reading(NamedTuple):
    derived: Derived | None  # None while the span has not arrived
    names: AnswerNames | None  # for a vote: the answer's other names, as far as they are certain


Readings = Mapping[str, Mapping[Naming, Reading]]
"""By trace. They are small, so a batch's can be kept where its traces could not."""


def naming_of(entry: Entry) -> Naming:
    sent = entry.sent
    assert sent
    return Naming(sent.span_id, sent.message_id, bool(sent.trace_id), entry.action == "replace")


def read(trace: StoredTrace, entries: Iterable[Entry]) -> dict[Naming, Reading]:
    found = {}
    for naming in {naming_of(entry) for entry in entries if entry.sent}:
        span_id, message_id, names_trace, may_be_vote = naming
        derived = trace.derive(span_id, None if names_trace else message_id)
        found[naming] = Reading(derived, votes.certain_names(trace, span_id, message_id) if may_be_vote else None)
    return found


def read_traces(
    reader: Reader,
    conventions: Conventions,
    ids: Collection[str],
    entries_on: Callable[[str, StoredTrace], Iterable[Entry]],
) -> Readings:
    """For use outside a transaction, where many threads may be decoding large traces."""
    traces, found = stored_traces(reader, conventions, ids), {}
    for _ in ids:
        with _DECODING:
            for trace_id, trace in islice(traces, 1):
                found[trace_id] = read(trace, entries_on(trace_id, trace))
    return found


def stored_traces(reader: Reader, conventions: Conventions, ids: Collection[str]) -> Iterator[tuple[str, StoredTrace]]:
    """Those that are stored, decoded one at a time."""
    return decoded(reader.traces(ids), conventions)


def trace_parts(reader: Reader, conventions: Conventions, ids: Collection[str]) -> Iterator[tuple[str, StoredTrace]]:
    """As `stored_traces`, but a huge one comes in parts, one after another. Nothing bounds a trace's size."""
    return decoded(reader.traces(ids, PART_BYTES), conventions)


def decoded(traces: Iterator[tuple[str, bytes]], conventions: Conventions) -> Iterator[tuple[str, StoredTrace]]:
    resources: dict[bytes, Mapping[str, Any]] = {}
    known: ReadResources = {}
    for trace_id, data in traces:
        if len(resources) > _MOST_RESOURCES:
            resources, known = {}, {}
        yield trace_id, Trace(load_spans(data, resources), conventions, known)
