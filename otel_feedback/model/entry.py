"""The stored state of one feedback id, and the merge that makes arrival order irrelevant."""

import hashlib
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal

import msgspec
from msgspec.structs import replace

from otel_feedback.model.record import FIELDS, Context, Feedback, LinkStatus, ReviewStatus
from otel_feedback.model.times import EPOCH, NS_PER_MS, from_ms, to_ms

Action = Literal["create", "replace", "delete"]
UNDATED = 0
"""The version of a create that came with no time at all."""


# Ids and ties must come out as they always have, whatever fields the record gains. Never add to this.
_IDENTIFYING = (
    *("feedback_id", "timestamp", "feedback_type", "value", "trace_id", "span_id", "feedback_source", "source"),
    *("comment", "feedback_user_id", "source_id", "review_status", "metadata", "scope", "tags", "user_id"),
    *(f"{of}entity_{part}" for of in ("", "parent_", "root_") for part in ("type", "id", "name", "version_id")),
    *("organization_id", "resource_id", "run_id", "session_id", "thread_id", "request_id", "environment"),
    *("service_name", "execution_source", "experiment_id", "link_status", "message_id", "model", "updated_at"),
)
_identifying = attrgetter(*_IDENTIFYING)
_later = attrgetter(*sorted(FIELDS.keys() - set(_IDENTIFYING)))
_MOST_REDATED = 32
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Review(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    """Stored and compared as a tuple, so a new member goes last."""

    version: int
    status: ReviewStatus
    revision: str = ""  # of what the reviewer saw; without one, it covers every earlier version
    reviewer: str = ""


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
    dashed_trace_id: str | None = None  # as its sender wrote it, if that was a UUID
    aliases: list[str] | None = None  # of a vote: the ids that it would have under the answer's other names
    superseded: bool = False  # a deletion that is no retraction: votes under the answer's other names stand
    redated: dict[int, int] | None = None  # versions as senders wrote them, and as they count
    retracts_on: str | None = None  # the trace of a retracted vote; never stored

    @property
    def current_review(self) -> Review | None:
        """The review, unless what was sent has changed since."""
        if (review := self.review) is None:
            return None
        is_current = review.revision == self.revision if review.revision else review.version >= self.version
        return review if is_current else None

    @property
    def revision(self) -> str | None:
        """Changes with what was sent, but for its time: the same vote cast again is no news to a reviewer."""
        if self.sent is None:
            return None
        # The statuses are set because JSON leaves out a default by its identity, not its value.
        content = replace(self.sent, timestamp=EPOCH, review_status="reviewed", link_status="linked")
        return hashlib.blake2b(_encode_sorted(content), digest_size=8).hexdigest()

    @property
    def is_asked_deletion(self) -> bool:
        return self.sent is None and not self.expired

    @property
    def trace_id(self) -> str | None:
        """The trace that was named, or else found by message id."""
        if self.sent is None:
            return None
        return self.derived.context.get("trace_id", self.sent.trace_id) if self.derived else self.sent.trace_id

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
        added = (self.relay or {}) | (self.derived.context if self.derived else {})
        if not added.keys() <= FIELDS.keys():  # derived by a later version
            added = {name: value for name, value in added.items() if name in FIELDS}
        if sent.metadata and "metadata" in added:
            added["metadata"] = added["metadata"] | sent.metadata
        filled = replace(sent, **added)
        if (review := self.current_review) and review.status == "reviewed":
            filled.review_status, filled.reviewed_by = review.status, review.reviewer or None
        return filled

    def record(self) -> Feedback:
        """The record as users see it. A deletion has none."""
        filled, review = self.filled(), self.current_review
        updated = max(self.version, review.version if review else 0)
        updated_at = from_ms(updated // NS_PER_MS) if updated else filled.timestamp
        return replace(
            filled,
            source=filled.feedback_source,
            link_status=self.link_status,
            updated_at=updated_at,
            revision=self.revision,
        )


def deletion(feedback_id: str, version: int, *, expired: bool = False) -> Entry:
    return Entry(feedback_id, version, "delete", expired=expired)


def take_derived_metadata(sent: Feedback, keys: Iterable[str], context: Context) -> None:
    """Move the keys of metadata that another server derived out of what was sent."""
    metadata = dict(sent.metadata or {})
    if derived := {key: metadata.pop(key) for key in keys if key in metadata}:
        context["metadata"], sent.metadata = derived, metadata or None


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
    if review and review.revision and winner.sent is None and winner.version > review.version:
        review = Review(winner.version, "needs-review")  # a revision is derived from the deleted text
    if winner.review != review:
        winner = replace(winner, review=review)
    if stored.redated != write.redated and (redated := _union(stored.redated, write.redated)) != winner.redated:
        winner = replace(winner, redated=redated)
    return winner


def _union(*redated: dict[int, int] | None) -> dict[int, int]:
    pairs = sorted((pair for own in redated if own for pair in own.items()), reverse=True)
    return dict([*dict(pairs).items()][:_MOST_REDATED])  # of two for one version, the lower stays


def _rank(entry: Entry) -> tuple[int, int, bool]:
    if entry.action == "create":
        return (0 if entry.version == UNDATED else 1, -entry.version, False)
    return (2, entry.version, entry.action == "delete")


def _tie_break(entry: Entry) -> tuple[object, ...]:
    if entry.sent is None:
        return (not entry.expired, not entry.superseded)
    # The timestamp is compared apart, earliest first: a resend of an undated create differs only there.
    # The fuller record wins, so that a copy which looped back with fields omitted cannot replace it.
    fields = content_of(entry.sent, "timestamp")
    later = [value for value in _later(entry.sent) if value is not None]
    size = sum(value != "" for value in fields.values()) + len(later)
    content = (size, digest((fields, entry.provided)), digest(later), entry.dashed_trace_id or "")
    derived = entry.derived
    derived_rank = (not derived.imported, derived.version, digest(derived)) if derived else ()
    return (content, -to_ms(entry.sent.timestamp), digest(entry.relay) if entry.relay else b"", derived_rank)


def content_of(record: Feedback, without: str) -> dict[str, object]:
    """The identifying fields that are set."""
    fields = zip(_IDENTIFYING, _identifying(record), strict=True)
    return {name: value for name, value in fields if value is not None and name != without}


def digest(content: object) -> bytes:
    return hashlib.sha256(_encode_sorted(content)).digest()
