"""Reading and casting the one vote that a token allows."""

from typing import Annotated

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.ids import vote_id
from otel_feedback.model.record import Feedback, Value
from otel_feedback.model.times import NS_PER_MS, from_ms
from otel_feedback.model.validation import normal_value, normalize
from otel_feedback.service.core import Core
from otel_feedback.service.write.apply import Applied, apply_writes
from otel_feedback.service.write.ingest import admit
from otel_feedback.service.write.shared import write_feedback
from otel_feedback.service.write.versions import next_version
from otel_feedback.service.write.votes import standing
from otel_feedback.store.base import Reader, Transaction
from otel_feedback.tokens import Grant

MAX_COMMENT_CHARS = 4000
_MAX_LEAD_MS = 5000  # a vote dated ahead outranks its author's next ones until that time


class Ballot(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """All that a browser may say. A null value retracts the vote.

    A comment or reasons left out stay as they are, if the value does: the page may not have seen them.
    """

    value: bool | Value | None
    comment: Annotated[str, msgspec.Meta(max_length=MAX_COMMENT_CHARS)] | UnsetType | None = UNSET
    reasons: list[str] | UnsetType = UNSET
    # When the user chose, in Unix milliseconds by the server's clock. It orders retries; by default, arrival.
    voted_at: Annotated[int, msgspec.Meta(gt=0)] | None = None


class OwnVote(msgspec.Struct, rename="camel", omit_defaults=True):
    """All that a browser may learn."""

    value: Value | None
    comment: str | None
    voted_at: int | None  # of the vote or its retraction
    now: int
    reasons: list[str] = []


def read_vote(core: Core, tenant: str, grant: Grant) -> OwnVote:
    with core.store.read(tenant) as reader:
        return _shown(core, grant, _stored(reader, grant.vote))


def cast_vote(core: Core, tenant: str, grant: Grant, ballot: Ballot) -> OwnVote:
    """Returns the vote that stands, which is not this one if a later one came first."""
    if ballot.value is not None:
        grant.rule.check(grant.vote.feedback_type, normal_value(ballot.value))
    if not set(ballot.reasons or ()) <= set(grant.reasons):
        raise InvalidInput("the token does not offer that reason", "reasons")

    def work(tx: Transaction) -> Applied:
        old = _stored(tx, grant.vote)
        version = next_version(core.now_ns(), old)
        if ballot.voted_at is not None:
            if ballot.voted_at > version // NS_PER_MS + _MAX_LEAD_MS:
                raise InvalidInput("votedAt is ahead of the server's clock, which replies give as now", "votedAt")
            version = ballot.voted_at * NS_PER_MS
        if ballot.value is None:
            write = Entry(grant.vote.feedback_id, version, "delete", retracts_on=grant.vote.trace_id)
        else:
            sent = _filled_in(grant, ballot, normal_value(ballot.value), old, version)
            if old and sent is old.sent and ballot.voted_at is None:
                return Applied()  # a repeat, with no date to defend against late retries
            write = Entry(sent.feedback_id, version, "replace", sent, dashed_trace_id=grant.dashed_trace_id)
        return apply_writes(core, tx, [admit(core, write)])

    write_feedback(core, tenant, work)
    core.activity.accept(tenant, "feedback", 1)
    return read_vote(core, tenant, grant)


def _stored(reader: Reader, vote: Feedback) -> Entry | None:
    """The vote or its retraction, under any name of the answer."""
    entry = standing(reader, vote.feedback_id)
    if entry is None and vote.message_id and vote.trace_id:
        # A vote that an earlier version stored is named by its message alone, and has no aliases yet.
        bare_id = vote_id(vote.feedback_type, vote.feedback_user_id or "", message_id=vote.message_id)
        bare = reader.get([bare_id]).get(bare_id)
        return bare if bare and bare.trace_id == vote.trace_id else None
    return entry


def _filled_in(grant: Grant, ballot: Ballot, value: Value, old: Entry | None, version: int) -> Feedback:
    """The record to store. If the ballot says nothing new that is the stored one, so its review holds."""
    before = old.sent if old and old.sent and old.sent.value == value else None
    comment, reasons = (before.comment, _reasons(grant, before)) if before else (None, [])
    said_before = (comment, reasons)
    if ballot.comment is not UNSET:
        comment = (ballot.comment or "").strip() or None
    if ballot.reasons is not UNSET:
        reasons = [reason for reason in grant.reasons if reason in ballot.reasons]
    if before and (comment, reasons) == said_before:
        return before
    tags = grant.vote.tags
    if reasons:  # Rehydration gives no tags to a record that has some, so those known by now are sent along.
        known = tags or (old.filled().tags if old and old.sent else None) or []
        tags = [tag for tag in known if tag not in grant.reasons] + reasons
    sent = replace(grant.vote, value=value, comment=comment, tags=tags, timestamp=from_ms(version // NS_PER_MS))
    normalize(sent)
    return sent


def _reasons(grant: Grant, sent: Feedback) -> list[str]:
    return [reason for reason in grant.reasons if reason in (sent.tags or ())]


def _shown(core: Core, grant: Grant, entry: Entry | None) -> OwnVote:
    sent = entry.sent if entry else None
    return OwnVote(
        sent.value if sent else None,
        sent.comment if sent else None,
        entry.version // NS_PER_MS if entry else None,
        core.now_ns() // NS_PER_MS,
        _reasons(grant, sent) if sent else [],
    )
