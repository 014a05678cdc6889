"""Joining feedback to its stored trace."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.rehydrate import ReadResources, Trace
from otel_feedback.model.entry import Derived, Entry
from otel_feedback.model.record import Context, Feedback
from otel_feedback.otlp.spans import StoredSpan, load_spans
from otel_feedback.store.base import Reader

StoredTrace = Trace[StoredSpan]

_TRACES_AT_ONCE = 1024
_AMBIGUOUS = Derived({}, link="ambiguous")
_TARGET_FIELDS = ("trace_id", "span_id")


def stored_traces(reader: Reader, conventions: Conventions, ids: Collection[str]) -> Iterator[tuple[str, StoredTrace]]:
    """Those that are stored, decoded one at a time."""
    ordered = list(ids)
    for start in range(0, len(ordered), _TRACES_AT_ONCE):
        decoded: dict[bytes, Mapping[str, Any]] = {}
        read: ReadResources = {}
        for trace_id, data in reader.spans(ordered[start : start + _TRACES_AT_ONCE]).items():
            yield trace_id, Trace(load_spans(data, decoded), conventions, read)


def link(reader: Reader, conventions: Conventions, entries: Sequence[Entry]) -> list[Entry]:
    """The entries with what their traces now say. One that gains nothing comes back as the same object."""
    linked = list(entries)
    waiting: dict[str, list[tuple[int, Feedback]]] = {}
    by_message: list[tuple[int, Feedback, str]] = []
    for position, entry in enumerate(entries):
        if sent := entry.sent:
            if sent.trace_id:
                waiting.setdefault(sent.trace_id, []).append((position, sent))
            elif sent.message_id:
                by_message.append((position, sent, sent.message_id))
    if by_message:
        claims = reader.traces_with("message", {message_id for _, _, message_id in by_message})
        for position, sent, message_id in by_message:
            claimants = claims.get(message_id, {})
            if len(claimants) > 1:
                linked[position] = _with(entries[position], _AMBIGUOUS)
            elif claimants:
                waiting.setdefault(next(iter(claimants)), []).append((position, sent))
    for trace_id, trace in stored_traces(reader, conventions, waiting):
        for position, sent in waiting[trace_id]:
            if derived := _derive(trace_id, trace, sent, entries[position].provided):
                linked[position] = _with(entries[position], derived)
    return linked


def _derive(trace_id: str, trace: StoredTrace, sent: Feedback, provided: bool) -> Derived | None:
    derived = trace.derive(sent.span_id, None if sent.trace_id else sent.message_id)
    if derived is None:
        return None
    found: Context = derived.context | {"trace_id": trace_id}
    context = {
        name: value
        for name, value in found.items()
        if getattr(sent, name) is None and (not provided or name in _TARGET_FIELDS)
    }
    if sent.metadata is not None and "metadata" in found and not provided:
        left_out = {key: value for key, value in found["metadata"].items() if key not in sent.metadata}
        if left_out:
            context["metadata"] = left_out
    return replace(derived, context=context)


def _with(entry: Entry, derived: Derived) -> Entry:
    # More spans that add nothing are no change, so they wake no poller and no exporter.
    if entry.derived and replace(entry.derived, version=derived.version) == derived:
        return entry
    return replace(entry, derived=derived)
