"""The stored state of one feedback id, and the merge that makes arrival order irrelevant."""

import hashlib
from typing import Literal

import msgspec
from msgspec.structs import asdict, replace

from otel_feedback.model.record import Context, Feedback, LinkStatus, ReviewStatus
from otel_feedback.model.times import NS_PER_MS, from_ms, to_ms

Action = Literal["create", "replace", "delete"]
UNDATED = 0
"""The version of a create that came with no time at all."""


class Review(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    version: int
    status: ReviewStatus


class Derived(msgspec.Struct, omit_defaults=True, gc=False):
    """What a trace added to a record: only fields that the sender left out."""

    context: Context
    version: int = 0  # grows as more of the trace is known
    link: LinkStatus = "linked"
    imported: bool = False  # derived by another server
    partial: bool = False  # the target's ancestors have not all arrived


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """One write, or the merge of many. Never changed in place once stored.

    Its three parts merge apart: what was sent (`version` to `relay`), `review`, and `derived`.
    """

    id: str
    version: int
    action: Action = "create"
    sent: Feedback | None = None  # None for a deletion
    provided: bool = False  # the sender asked for no rehydration
    relay: Context | None = None  # from the sending service's resource; ranks below the trace
    review: Review | None = None
    derived: Derived | None = None
    expired: bool = False  # deleted by retention, not by a person

    @property
    def current_review(self) -> Review | None:
        """The review, unless what was sent has changed since."""
        return self.review if self.review and self.review.version >= self.version else None

    @property
    def is_asked_deletion(self) -> bool:
        return self.sent is None and not self.expired

    @property
    def trace_id(self) -> str | None:
        """The trace that was named, or else found by message id."""
        if self.sent is None:
            return None
        return self.sent.trace_id or (self.derived.context.get("trace_id") if self.derived else None)

    @property
    def message_id(self) -> str | None:
        if self.sent is None:
            return None
        return self.sent.message_id or (self.derived.context.get("message_id") if self.derived else None)

    @property
    def link_status(self) -> LinkStatus:
        if self.derived:
            return self.derived.link
        return "pending" if (sent := self.sent) and (sent.trace_id or sent.message_id) else "none"

    def filled(self) -> Feedback:
        """What was sent, with its review and the context added since; `sent` itself if there is neither."""
        sent = self.sent
        if sent is None:
            raise LookupError(f"feedback {self.id!r} is deleted")
        if not (self.relay or self.derived or self.review):
            return sent
        filled = replace(sent, **(self.relay or {}) | (self.derived.context if self.derived else {}))
        if review := self.current_review:
            filled.review_status = review.status
        return filled

    def record(self) -> Feedback:
        """The record as users see it. A deletion has none."""
        filled, updated = self.filled(), (self.current_review or self).version
        updated_at = from_ms(updated // NS_PER_MS) if updated else filled.timestamp
        return replace(filled, source=filled.feedback_source, link_status=self.link_status, updated_at=updated_at)


def deletion(feedback_id: str, version: int, *, expired: bool = False) -> Entry:
    return Entry(feedback_id, version, "delete", expired=expired)


def merge(stored: Entry | None, write: Entry) -> Entry:
    """The state after `write`. Commutative, associative and idempotent; `stored` itself if nothing changes.

    Derived context belongs to the write that it came with, since another write may name another trace.
    """
    if stored is None:
        return write
    ours: tuple[object, ...] = _rank(stored)
    theirs: tuple[object, ...] = _rank(write)
    if ours == theirs:
        ours, theirs = _tie_break(stored), _tie_break(write)
    winner = write if theirs > ours else stored
    review = max(filter(None, (stored.review, write.review)), default=None)
    return winner if winner.review == review else replace(winner, review=review)


def _rank(entry: Entry) -> tuple[int, int, bool]:
    if entry.action == "create":
        return (0 if entry.version == UNDATED else 1, -entry.version, False)
    return (2, entry.version, entry.action == "delete")


def _tie_break(entry: Entry) -> tuple[object, ...]:
    if entry.sent is None:
        return (not entry.expired,)
    # The timestamp is compared apart, earliest first: a resend of an undated create differs only there.
    # The fuller record wins, so that a copy which looped back with fields omitted cannot replace it.
    fields = content_of(entry.sent, "timestamp")
    content = (sum(value != "" for value in fields.values()), digest((fields, entry.provided)))
    derived = entry.derived
    derived_rank = (not derived.imported, derived.version, digest(derived)) if derived else ()
    return (content, -to_ms(entry.sent.timestamp), digest(entry.relay) if entry.relay else b"", derived_rank)


def content_of(record: Feedback, without: str) -> dict[str, object]:
    """The set fields. The struct's own JSON would not do: it omits a default by identity, not by value."""
    return {name: value for name, value in asdict(record).items() if value is not None and name != without}


def digest(content: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).digest()
