"""Deletion markers: they keep a deleted trace or an erased person from returning in late or replayed data."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from otel_feedback.model.entry import UNDATED, Entry
from otel_feedback.model.times import NS_PER_MS, to_ms
from otel_feedback.store.base import MARKERS, Reader, Transaction

Subject = tuple[str | None, ...]
"""("trace", id), ("message", id), ("thread", id), or ("person", user, organization or None)."""

SPACE = MARKERS
_LATEST, _LATEST_TRACE, _FLOOR, _CORRECTED = "latest", "latest_trace", "floor", "corrected"
_CORRECTIONS = "marker_corrections"  # markers can only rise, so a lower time is kept beside the wrong one
_SKEW_NS = 60 * 10**9
_NOTES_AT_ONCE = 10_000
LATEST_NS = 2**63 - 1


class Markers:
    """Each is stored as a keyed hash of its subject and the time of the deletion."""

    def __init__(self, reader: Reader, secret: bytes) -> None:
        self._reader, self._secret = reader, secret
        bounds = reader.notes(SPACE, [_LATEST, _LATEST_TRACE, _FLOOR, _CORRECTED])
        self._has_corrections = _CORRECTED in bounds
        times = self._corrected(bounds)
        self.latest = times.get(_LATEST, 0)
        """Data dated after this needs no check for people or messages, which spares live traffic all of them."""
        self.latest_trace = max(int(bounds.get(key, 0)) for key in (_LATEST, _LATEST_TRACE))
        """Likewise for traces, whose markers may lie far ahead."""
        self.floor = times.get(_FLOOR, 0)
        """Retention has forgotten deletions older than this, so an unknown id with a lower version may be one."""

    def times(self, subjects: Iterable[Subject]) -> dict[Subject, int]:
        """When each of the marked ones was last deleted."""
        subject_of_key = {self.key(subject): subject for subject in subjects}
        found = self._reader.notes(SPACE, subject_of_key) if subject_of_key else {}
        # A trace's id is never used again, so its marker does no harm by being late.
        times = self._corrected({key: time for key, time in found.items() if subject_of_key[key][0] != "trace"})
        return {subject_of_key[key]: times.get(key, int(time)) for key, time in found.items()}

    def mark(self, tx: Transaction, subjects: Collection[Subject], at_ns: int) -> None:
        at_ns, known = min(at_ns, LATEST_NS), self.times(subjects)
        later = [subject for subject in subjects if known.get(subject, 0) < at_ns]
        keys = [self.key(subject) for subject in later]
        if later and at_ns > self.latest_trace:
            self.latest_trace = at_ns
            keys.append(_LATEST_TRACE)
        if at_ns > self.latest and any(subject[0] != "trace" for subject in later):
            self.latest = at_ns
            keys.append(_LATEST)
        self._raise(tx, keys, at_ns)

    def raise_floor(self, tx: Transaction, version: int) -> None:
        if version > self.floor:
            self.floor = version
            self._raise(tx, [_FLOOR], version)

    def correct(self, tx: Transaction, now_ns: int) -> None:
        """Bring back the markers that a clock which ran ahead has left in the future, or they would stop new data."""
        if max(self.latest, self.floor) <= now_ns + _SKEW_NS:
            return
        after, lowered = "", now_ns - _SKEW_NS
        while page := tx.scan_notes(SPACE, after, _NOTES_AT_ONCE):
            wrong = [key for key, time in self._corrected(page).items() if time > now_ns + _SKEW_NS]
            tx.put_notes(_CORRECTIONS, {key: b"%b %d" % (page[key], lowered) for key in wrong})
            after = max(page)
        tx.put_notes(SPACE, {_CORRECTED: b"1"})
        self._has_corrections = True
        self.floor = lowered if self.floor > now_ns + _SKEW_NS else self.floor
        if self.latest > now_ns + _SKEW_NS:
            self.latest = now_ns + _SKEW_NS  # no marker that stands is later
            self._raise(tx, [_LATEST], self.latest)

    def _corrected(self, stored: Mapping[str, bytes]) -> dict[str, int]:
        times = {key: int(time) for key, time in stored.items()}
        if self._has_corrections and stored:
            for key, correction in self._reader.notes(_CORRECTIONS, stored).items():
                wrong, right = map(int, correction.split())
                times[key] = right if times[key] == wrong else times[key]
        return times

    def _raise(self, tx: Transaction, keys: Sequence[str], at_ns: int) -> None:
        stored = tx.notes(SPACE, keys) if self._has_corrections and keys else {}
        ahead = {key: b"%b %d" % (time, at_ns) for key, time in stored.items() if int(time) >= at_ns}
        tx.put_notes(_CORRECTIONS, ahead)
        tx.put_notes(SPACE, {key: b"%d" % at_ns for key in keys if key not in ahead})

    def covering(self, entries: Sequence[Entry]) -> list[int | None]:
        """For each entry, the time of a marker that discards it."""
        if not self.latest_trace:
            return [None] * len(entries)
        subjects = [self._subjects(entry) for entry in entries]
        times = self.times({subject for own in subjects for subject in own})
        latest = (max((times.get(subject, 0) for subject in own), default=0) for own in subjects)
        return [at if at and dated_before(entry, at) else None for entry, at in zip(entries, latest, strict=True)]

    def _subjects(self, entry: Entry) -> list[Subject]:
        """Whether a message's marker covers it is for linking to say."""
        subjects: list[Subject] = []
        if entry.trace_id and dated_before(entry, self.latest_trace):
            subjects.append(("trace", entry.trace_id))
        if dated_before(entry, self.latest):
            record = entry.filled()
            subjects += people((record.feedback_user_id, record.user_id), [record.organization_id])
        return subjects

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
