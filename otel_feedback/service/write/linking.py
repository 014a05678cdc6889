"""Joining feedback to its stored trace."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from otel_feedback.context.conventions import Conventions
from otel_feedback.model.entry import Derived, Entry
from otel_feedback.model.ids import may_repeat, normal_trace_id
from otel_feedback.model.limits import MIB
from otel_feedback.model.record import Context, Feedback, conversation_of
from otel_feedback.service.privacy.markers import Markers, dated_before
from otel_feedback.service.write import votes
from otel_feedback.service.write.readings import Reading, Readings, decoded, naming_of, read, read_traces
from otel_feedback.store.base import Reader

# Other writes wait while a transaction decodes, so it leaves larger traces to `deferred`.
INLINE_TRACE_BYTES, INLINE_TRACE_SPANS, INLINE_TOTAL_BYTES = 256 * 1024, 200, 4 * MIB

_AMBIGUOUS = Derived({}, link="ambiguous")
_TARGET_FIELDS = ("trace_id", "span_id")


class Linked(NamedTuple):
    entries: list[Entry]  # one that gains nothing is the same object
    orphaned: dict[str, int]  # by id, those whose message was on a trace that is deleted, and when that was
    deferred: dict[str, list[str]]  # by trace, the ids of those that wait because it is large


class ReadAhead(NamedTuple):
    """What the traces said before a transaction began, and how large they were then."""

    readings: Readings
    sizes: Mapping[str, int]

    def still_true(self, reader: Reader) -> Readings:
        sizes = reader.trace_sizes(self.readings) if self.readings else {}
        return {key: self.readings[key] for key, size in sizes.items() if size == self.sizes[key]}


def read_ahead(reader: Reader, conventions: Conventions, markers: Markers, entries: Sequence[Entry]) -> ReadAhead:
    waiting = _by_trace(reader, markers, Linked(list(entries), {}, {}))
    sizes = reader.trace_sizes(waiting) if waiting else {}
    return ReadAhead(
        read_traces(reader, conventions, sizes, lambda key, _: (entries[at] for at in waiting[key])), sizes
    )


def link(
    reader: Reader,
    conventions: Conventions,
    markers: Markers,
    entries: Sequence[Entry],
    readings: Readings,
) -> Linked:
    """The entries with what their traces now say. `readings` has what the caller has read already."""
    linked, large = Linked(list(entries), {}, {}), set[str]()
    waiting = _by_trace(reader, markers, linked)
    known = {
        key: readings[key]
        for key in readings.keys() & waiting.keys()
        if all(naming_of(entries[position]) in readings[key] for position in waiting[key])
    }
    for trace_id, trace in decoded(_small(reader, waiting.keys() - known.keys(), large), conventions):
        known[trace_id] = read(trace, (entries[position] for position in waiting[trace_id]))
    for trace_id, own in known.items():
        for position in waiting[trace_id]:
            entry = entries[position]
            linked.entries[position] = _link_one(entry, trace_id, own[naming_of(entry)])
    linked.deferred.update({key: [entries[position].id for position in waiting[key]] for key in large})
    for position, entry in enumerate(linked.entries):
        if entry.aliases is None and entry.action == "replace":
            linked.entries[position] = votes.with_aliases(entry)
    return linked


def needed_thread(entry: Entry) -> str | None:
    """The conversation of feedback that names no trace, and a message id that others may have too."""
    sent = entry.sent
    return conversation_of(sent) if sent and not sent.trace_id and may_repeat(sent.message_id or "") else None


def _is_another_conversation(sent: Feedback, context: Context) -> bool:
    pairs = [(getattr(sent, name), context.get(name)) for name in ("thread_id", "session_id")]
    named, found = zip(*pairs, strict=True)
    return any(map(all, pairs)) and set(filter(None, named)).isdisjoint(found)


def _by_trace(reader: Reader, markers: Markers, linked: Linked) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, trace_id in _traces_of(reader, markers, linked):
        positions.setdefault(trace_id, []).append(position)
    return positions


def _traces_of(reader: Reader, markers: Markers, linked: Linked) -> Iterator[tuple[int, str]]:
    """The trace of each entry that has one. The others are marked ambiguous or orphaned, or left pending."""
    by_message: list[tuple[int, Feedback, str]] = []
    for position, entry in enumerate(linked.entries):
        if (sent := entry.sent) and (trace_id := sent.trace_id):
            # An earlier version stored some spellings as they came.
            yield position, trace_id if len(trace_id) == 32 else normal_trace_id(trace_id)
        elif sent and sent.message_id:
            by_message.append((position, sent, sent.message_id))
    if not by_message:
        return
    message_ids = {message_id for _, _, message_id in by_message}
    claims = reader.traces_with("message", message_ids)
    threads = {thread for _, sent, _ in by_message if (thread := conversation_of(sent))}
    named = [*(("message", key) for key in message_ids), *(("thread", key) for key in threads)]
    deletions = markers.times(named) if markers.latest else {}
    turns = reader.traces_with("thread", threads) if threads and claims else {}
    for position, sent, message_id in by_message:
        entry, claimants = linked.entries[position], claims.get(message_id, {}).keys()
        deleted_at = deletions.get(("message", message_id), 0)
        if deleted_at and (thread := needed_thread(entry)) and ("thread", thread) not in deletions:
            deleted_at = 0
        may_be_deleted = bool(deleted_at) and dated_before(entry, deleted_at)
        # Some apps number messages within each conversation.
        if len(own := turns.get(conversation_of(sent) or "", {}).keys() & claimants) == 1:
            yield position, own.pop()
        elif len(claimants) + may_be_deleted > 1:
            linked.entries[position] = votes.with_aliases(_with(entry, _AMBIGUOUS))
        elif claimants:
            yield position, next(iter(claimants))
        elif may_be_deleted:
            linked.orphaned[entry.id] = deleted_at


def _small(reader: Reader, ids: Collection[str], large: set[str]) -> Iterator[tuple[str, bytes]]:
    """The stored traces that are quick to decode. The ids of the others are added to `large`."""
    sizes, budget = reader.trace_sizes(ids) if ids else {}, INLINE_TOTAL_BYTES
    large.update(key for key, size in sizes.items() if size > INLINE_TRACE_BYTES)
    for trace_id, data in reader.traces(sizes.keys() - large):
        if budget < 0 or data.count(bytes.fromhex(trace_id)) > INLINE_TRACE_SPANS:  # each span holds its trace's id
            large.add(trace_id)
        else:
            budget -= len(data)
            yield trace_id, data


def _link_one(entry: Entry, trace_id: str, reading: Reading) -> Entry:
    sent, derived = entry.sent, reading.derived
    assert sent
    if derived is None:
        return entry
    if needed_thread(entry) and _is_another_conversation(sent, derived.context):
        return votes.with_aliases(replace(entry, derived=None)) if entry.derived else entry
    found: Context = derived.context | {"trace_id": trace_id}
    context = {
        name: value
        for name, value in found.items()
        if getattr(sent, name) is None and (not entry.provided or name in _TARGET_FIELDS)
    }
    if sent.trace_id not in (None, trace_id):
        context["trace_id"] = trace_id
    if sent.metadata is not None and "metadata" in found and not entry.provided:
        left_out = {key: value for key, value in found["metadata"].items() if key not in sent.metadata}
        if left_out:
            context["metadata"] = left_out
    entry = _with(entry, replace(derived, context=context))
    return votes.with_aliases(entry, reading.names)


def _with(entry: Entry, derived: Derived) -> Entry:
    # More spans that add nothing are no change, so they wake no poller and no exporter.
    if entry.derived and replace(entry.derived, version=derived.version) == derived:
        return entry
    return replace(entry, derived=derived)
