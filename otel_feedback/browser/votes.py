"""Reading and casting the one vote that a token allows."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry, deletion
from otel_feedback.model.record import Value
from otel_feedback.model.times import NS_PER_MS, from_ms
from otel_feedback.model.validation import normalize
from otel_feedback.service.core import Core
from otel_feedback.service.write.apply import apply_writes, next_version
from otel_feedback.service.write.ingest import admit
from otel_feedback.store.base import Transaction
from otel_feedback.tokens import Grant

MAX_COMMENT_CHARS = 4000
_MAX_LEAD_MS = 5000  # a vote dated ahead outranks its author's next ones until that time


class Ballot(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """All that a browser may say. A null value retracts the vote."""

    value: bool | Value | None
    comment: Annotated[str, msgspec.Meta(max_length=MAX_COMMENT_CHARS)] | None = None
    # When the user chose, in Unix milliseconds by the server's clock. It orders retries; by default, arrival.
    voted_at: Annotated[int, msgspec.Meta(gt=0)] | None = None


class OwnVote(msgspec.Struct, rename="camel"):
    """All that a browser may learn."""

    value: Value | None
    comment: str | None
    voted_at: int | None  # of the vote or its retraction
    now: int


def read_vote(core: Core, tenant: str, grant: Grant) -> OwnVote:
    with core.store.read(tenant) as reader:
        return _shown(core, reader.get([grant.vote.feedback_id]).get(grant.vote.feedback_id))


def cast_vote(core: Core, tenant: str, grant: Grant, ballot: Ballot) -> OwnVote:
    """Returns the vote that stands, which is not this one if a later one came first."""
    vote_id, sent = grant.vote.feedback_id, None
    if ballot.value is not None:
        sent = replace(grant.vote, value=ballot.value, comment=(ballot.comment or "").strip() or None)
        normalize(sent)
        grant.rule.check(sent.feedback_type, sent.value)

    def work(tx: Transaction) -> Entry | None:
        stored = tx.get([vote_id])
        old = stored.get(vote_id)
        version = next_version(core.now_ns(), old)
        if ballot.voted_at is not None:
            if ballot.voted_at > version // NS_PER_MS + _MAX_LEAD_MS:
                raise InvalidInput("votedAt is ahead of the server's clock, which replies give as now", "votedAt")
            version = ballot.voted_at * NS_PER_MS
        elif old and old.sent and sent and (old.sent.value, old.sent.comment) == (sent.value, sent.comment):
            return old  # A repeat must not reopen the review or be exported again.
        if sent is None:
            write = deletion(vote_id, version)
        else:
            write = Entry(vote_id, version, "replace", replace(sent, timestamp=from_ms(version // NS_PER_MS)))
        return apply_writes(core, tx, [admit(core, write)], stored).changed.get(vote_id, old)

    standing = core.store.write(tenant, work)
    core.activity.accept(tenant, "feedback", 1)
    return _shown(core, standing)


def _shown(core: Core, entry: Entry | None) -> OwnVote:
    sent = entry.sent if entry else None
    return OwnVote(
        sent.value if sent else None,
        sent.comment if sent else None,
        entry.version // NS_PER_MS if entry else None,
        core.now_ns() // NS_PER_MS,
    )
