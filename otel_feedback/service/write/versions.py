"""Versions that hold although a sender's clock, or once this server's, is ahead."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from otel_feedback.model.entry import Entry, deletion, merge
from otel_feedback.model.ids import vote_id

_SKEW_NS = 5 * 10**9  # between clocks that are both right


def next_version(now_ns: int, stored: Entry | None) -> int:
    """A version that outranks all that is stored, whatever the clock says."""
    if stored is None:
        return now_ns
    return max(now_ns, stored.version + 1, stored.review.version + 1 if stored.review else 0)


def deleted(stored: Entry, at_ns: int, *, expired: bool = False) -> Entry:
    tombstone = deletion(stored.id, next_version(at_ns, stored), expired=expired)
    if stored.action == "replace" and not expired and stored.version not in (stored.redated or {}).values():
        # Should this server's clock prove to be ahead, that is how a replay is told from a fresh vote.
        tombstone.redated = {stored.version: stored.version}
    if (sent := stored.sent) and sent.trace_id and sent.message_id and sent.feedback_user_id:
        # An id made of the message id alone must not retract the votes on other traces that share it.
        tombstone.superseded = stored.id == vote_id(
            sent.feedback_type, sent.feedback_user_id, message_id=sent.message_id
        )
    return merge(stored, tombstone)


def true_version(entry: Entry, now_ns: int) -> int:
    """Its version, or if a wrong clock left that in the future, the latest time at which it is known to have stood."""
    if entry.version <= now_ns + _SKEW_NS:
        return entry.version
    return max((claimed for claimed in entry.redated or () if claimed <= now_ns), default=0) + (entry.sent is None)


def arrival_times(writes: Sequence[Entry], now_ns: int) -> dict[int, int]:
    """For each version that is ahead of the clock, a moment just past. They differ, and keep the versions' order."""
    ahead = sorted({write.version for write in writes if write.version > now_ns}, reverse=True)
    return {version: now_ns - rank for rank, version in enumerate(ahead)}


def redate(write: Entry, stored: Entry | None, now_ns: int, arrivals: Mapping[int, int]) -> Entry:
    """The write with the version that it counts as. The entry remembers that, so a replay counts the same."""
    claimed, known = write.version, (stored and stored.redated) or {}
    if write.action == "create" or write.redated or (stored and claimed == stored.version):
        return write
    remembered = {}
    if claimed in known:
        version = known[claimed]
    elif stored and stored.version > now_ns and claimed > stored.version:
        version = claimed  # lowering it would put it behind what it follows
    elif stored and stored.version > now_ns + _SKEW_NS and not any(claimed < other <= now_ns for other in known):
        version = stored.version + 1  # what is stored was dated by a wrong clock
        remembered = {} if stored.version in known.values() else {stored.version: stored.version}
    elif (lead_ns := claimed - now_ns) > 0:
        # It counts as made on arrival, but still before the later writes of the same clock that overtook it.
        version = min(
            [arrivals[claimed], *(counted - 1 for other, counted in known.items() if 0 < other - claimed < lead_ns)]
        )
    else:
        version = claimed
    if version == claimed:
        return write
    review = write.review and replace(write.review, version=write.review.version - claimed + version)
    return replace(write, version=version, review=review, redated=remembered | {claimed: version})
