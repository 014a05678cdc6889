"""Deletion markers: they keep a deleted trace or an erased person from returning in late or replayed data."""

import hashlib
from collections.abc import Collection, Iterable, Sequence

import msgspec

from otel_feedback.model.entry import UNDATED, Entry
from otel_feedback.model.times import NS_PER_MS, to_ms
from otel_feedback.store.base import MARKERS, Reader, Transaction

Subject = tuple[str | None, ...]
"""("trace", id), ("message", id), or ("person", user, organization or None)."""

SPACE = MARKERS
_LATEST, _FLOOR = "latest", "floor"


class Markers:
    """Each is stored as a keyed hash of its subject and the time of the deletion."""

    def __init__(self, reader: Reader, secret: bytes) -> None:
        self._reader, self._secret = reader, secret
        bounds = reader.notes(SPACE, [_LATEST, _FLOOR])
        self.latest = int(bounds.get(_LATEST, 0))
        """Data dated after this needs no check, which spares live traffic all of them."""
        self.floor = int(bounds.get(_FLOOR, 0))
        """Retention has forgotten deletions older than this, so an unknown id with a lower version may be one."""

    def times(self, subjects: Iterable[Subject]) -> dict[Subject, int]:
        """When each of the marked ones was last deleted."""
        subject_of_key = {self.key(subject): subject for subject in subjects}
        found = self._reader.notes(SPACE, subject_of_key) if subject_of_key else {}
        return {subject_of_key[key]: int(time) for key, time in found.items()}

    def mark(self, tx: Transaction, subjects: Collection[Subject], at_ns: int) -> None:
        known = self.times(subjects)
        if notes := {self.key(s): b"%d" % at_ns for s in subjects if known.get(s, 0) < at_ns}:
            self.latest = max(self.latest, at_ns)
            tx.put_notes(SPACE, notes | {_LATEST: b"%d" % self.latest})

    def raise_floor(self, tx: Transaction, version: int) -> None:
        if version > self.floor:
            self.floor = version
            tx.put_notes(SPACE, {_FLOOR: b"%d" % version})

    def covering(self, entries: Sequence[Entry]) -> list[int | None]:
        """For each entry, the time of a marker that discards it."""
        if not self.latest:
            return [None] * len(entries)
        subjects = [_subjects(entry) if dated_before(entry, self.latest) else [] for entry in entries]
        times = self.times({subject for own in subjects for subject in own})
        latest = (max((times.get(subject, 0) for subject in own), default=0) for own in subjects)
        return [at if at and dated_before(entry, at) else None for entry, at in zip(entries, latest, strict=True)]

    def key(self, subject: Subject) -> str:
        return hashlib.blake2b(msgspec.json.encode(subject), key=self._secret, digest_size=16).hexdigest()


def dated_before(entry: Entry, at_ns: int) -> bool:
    """By version or by timestamp: a retried API write gets a new version, but keeps its timestamp."""
    if entry.sent is None:
        return False
    return UNDATED < entry.version < at_ns or to_ms(entry.sent.timestamp) < at_ns // NS_PER_MS


def people(users: Iterable[str | None], organizations: Iterable[str | None]) -> list[Subject]:
    """The markers that would cover data of these users within these organizations."""
    scopes = {None, *organizations}
    return [("person", user, organization) for user in set(users) if user for organization in scopes]


def _subjects(entry: Entry) -> list[Subject]:
    record = entry.record()
    subjects = people((record.feedback_user_id, record.user_id), [record.organization_id])
    if record.trace_id:
        subjects.append(("trace", record.trace_id))
    if entry.sent and entry.sent.message_id and not entry.sent.trace_id:
        subjects.append(("message", entry.sent.message_id))
    return subjects
