"""One vote for each person, type and answer, however the answer is named.

A vote's id is derived from the name that its sender used. So each vote lists the ids that it would have under the
answer's other names, and of all the writes to those ids the latest stands.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from otel_feedback.context.rehydrate import AnswerNames, Trace
from otel_feedback.context.tree import is_entry
from otel_feedback.model.entry import Entry, Review
from otel_feedback.model.ids import own_vote_id, trace_id_spellings, vote_id
from otel_feedback.model.record import Feedback, conversation_of
from otel_feedback.model.span_attributes import MESSAGE_ID
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.write.versions import true_version
from otel_feedback.store.base import Reader


def standing(reader: Reader, feedback_id: str) -> Entry | None:
    """The entry with this id, or else the live vote that has it as an alias."""
    entry = reader.get([feedback_id]).get(feedback_id)
    if entry and entry.sent:
        return entry
    others = reader.votes_with_alias([feedback_id])
    return others[0] if len(others) == 1 else entry


def with_aliases(entry: Entry, names: AnswerNames | None = None) -> Entry:
    """With the ids that follow from what is known of its answer. The same object if it is no vote, or has them."""
    sent = entry.sent
    if sent is None or entry.action != "replace" or (voter := _voter(sent)) is None:
        return entry
    derive, trace_id = partial(own_vote_id, sent.feedback_type, voter), entry.trace_id
    messages, spans = {sent.message_id}, set[str | None]()
    if names:
        messages |= names.message_ids
        spans = {*names.span_ids, *[None] * names.is_whole_trace}
    elif sent.span_id:
        spans = {sent.span_id}
    derived = entry.derived.context if entry.derived else {}
    threads = {None, sent.thread_id, sent.session_id, derived.get("thread_id"), derived.get("session_id")}
    ids = {derive(trace_id=trace_id, span_id=span_id) for span_id in spans} if trace_id else set()
    for message_id in filter(None, messages):
        ids.update(derive(message_id=message_id, thread_id=thread_id) for thread_id in threads)
        ids.add(derive(message_id=message_id, trace_id=trace_id))
    aliases = sorted(ids - {entry.id}) or None
    return entry if aliases == entry.aliases else replace(entry, aliases=aliases)


def outvoted(reader: Reader, markers: Markers, changed: Sequence[Entry], now_ns: int) -> list[Entry]:
    """The deletions of the votes that a later write under another name replaces. Call once `changed` is stored."""
    own = [entry for entry in changed if entry.aliases or _is_retraction(entry)]
    if not own:
        return []
    live = {entry.id: entry for entry in [*reader.votes_with_alias([entry.id for entry in own]), *own] if entry.aliases}
    known = reader.get({alias for vote in live.values() for alias in vote.aliases or ()}) if live else {}
    losers = {}
    for vote in live.values():
        for other in filter(None, map(known.get, vote.aliases or ())):
            if (other.sent or _is_retraction(other)) and _is_same_answer(reader, markers, vote, other):
                loser = min(vote, other, key=partial(_rank, now_ns))
                if loser.sent:
                    losers[loser.id] = _superseded(loser)
    return list(losers.values())


def _voter(sent: Feedback) -> str | None:
    """The author as the record's id holds it. None if the id is not derived, and so the record is no vote."""
    author, message_id, trace_id = sent.feedback_user_id, sent.message_id, sent.trace_id
    if not author:
        return None

    def ids(voter: str) -> Iterator[str]:
        if message_id:
            derive = partial(own_vote_id, sent.feedback_type, voter, message_id=message_id)
            yield derive(trace_id=trace_id)
            yield from (derive(thread_id=thread_id) for thread_id in {None, sent.thread_id, sent.session_id})
        for text in trace_id_spellings(trace_id) if trace_id else ():
            yield from (
                vote_id(sent.feedback_type, voter, trace_id=text, span_id=span) for span in {sent.span_id, None}
            )

    # A reviewer's id holds the source too, so that a customer of the same name keeps their own vote.
    return next(
        (voter for voter in (author, f"{sent.feedback_source}:{author}") if sent.feedback_id in ids(voter)), None
    )


def _names(trace: Trace[Any], span_id: str | None, message_id: str | None) -> AnswerNames | None:
    """The id says which answer is meant: a message id outranks the span, which may be any that was active."""
    if not message_id:
        return trace.names(span_id, None)
    if names := trace.names(None, message_id):
        return names
    # The trace does not mark this message. Its span stands in, unless the application marked another one there.
    names = trace.names(span_id, None) if span_id else None
    return None if names and _is_marked(trace, names) else names


def certain_names(trace: Trace[Any], span_id: str | None, message_id: str | None) -> AnswerNames | None:
    """What later spans will not take back, since a superseded vote cannot return. A request's span comes last."""
    names = _names(trace, span_id, message_id)
    if not (names and names.span_ids):
        return None
    top = trace.nodes[min(names.span_ids)]
    while top.parent:
        top = top.parent
    if not is_entry(top.span):
        return None
    # A request from another service may be a sub-agent's, unless the application marked its message there.
    return names if top.span.parent_id is None or _is_marked(trace, names) else names._replace(is_whole_trace=False)


def _is_marked(trace: Trace[Any], names: AnswerNames) -> bool:
    return any(MESSAGE_ID in trace.nodes[key].present for key in names.span_ids)


def _is_same_answer(reader: Reader, markers: Markers, vote: Entry, other: Entry) -> bool:
    if vote.trace_id and other.trace_id:
        return vote.trace_id == other.trace_id
    if "ambiguous" in (vote.link_status, other.link_status):
        return False
    sent, message_id = vote.sent, vote.message_id
    assert sent
    if not message_id:
        return True
    bare_id = vote_id(sent.feedback_type, _voter(sent) or "", message_id=message_id)
    if bare_id not in (vote.id, other.id):
        return True
    # One of them names only a message id, which other conversations may use too.
    rivals = reader.votes_with_alias([bare_id])
    traces = reader.traces_with("message", [message_id]).get(message_id, {}).keys() | {e.trace_id for e in rivals}
    threads = {conversation_of(entry.sent) for entry in rivals if entry.sent}
    return len(traces - {None}) <= 1 and len(threads - {None}) <= 1 and not markers.times([("message", message_id)])


def _is_retraction(entry: Entry) -> bool:
    return entry.is_asked_deletion and not entry.superseded


def _rank(now_ns: int, entry: Entry) -> tuple[int, bool, str]:
    """A vote wins a tie, since another server may pass on what it superseded as a deletion of that version."""
    return true_version(entry, now_ns), entry.sent is not None, entry.id


def _superseded(vote: Entry) -> Entry:
    review = vote.review and Review(vote.review.version + 1, "needs-review")
    return Entry(vote.id, vote.version, "delete", review=review, superseded=True, redated=vote.redated)
