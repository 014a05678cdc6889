"""What the engine keeps in the store's notes. None of it is users' text: only ids of feedback, numbers and digests.

Each note is a MessagePack map, so the names of these classes' fields are a stored format.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec

from otel_feedback.store.base import RESTORED, Reader, Transaction

T = TypeVar("T")
PAGE = 1000
AT_ONCE = 1  # as a hold's `due_ms`, where 0 means never
_RESUMED = "resumed"
HoldKind = Literal["trace", "link", "retry", "parked"]

_encode = msgspec.msgpack.Encoder().encode


class Progress(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one destination has come. Only the holder of its lease writes it."""

    position: int  # every change up to here is delivered, held or not wanted
    arrivals: str = ""  # likewise for the spans of rated traces
    epoch: int = 0  # rises when everything is to be sent again
    written_ms: int = 0
    failures: int = 0  # in a row
    paused: bool = False
    retry_at_ms: int = 0
    error: str | None = None
    error_ms: int = 0
    delivered: int = 0
    delivered_ms: int = 0
    held: dict[HoldKind, int] = {}
    next_due_ms: int = 0  # of the held records; 0 if none has a time
    oldest_retry_ms: int = 0


class Attempt(msgspec.Struct, omit_defaults=True, gc=False):
    """A record may have reached the destination. Written before it first leaves, and dropped with the record."""

    id: str
    version: int
    epoch: int
    confirmed: dict[str, int]  # for each part of this version that was acknowledged, a digest of its content
    memo: dict[str, Any] = {}  # the exporter's own
    trace: str | None = None  # the key of its SentSpans
    withdrawn: bool = False  # the destination was told to drop its copy


class Hold(msgspec.Struct, omit_defaults=True, gc=False):
    """A record that the position has passed but that is not delivered.

    It waits until `due_ms` for its `trace`, here or at the destination, or for a `retry`; for a `link` without end;
    or it is `parked`.
    """

    id: str
    kind: HoldKind
    since_ms: int
    due_ms: int = 0
    tries: int = 0
    reason: str = ""
    alone: bool = False  # a reply refused some of its request without saying which
    replayed: bool = False


class SentSpans(msgspec.Struct, gc=False):
    epoch: int
    span_ids: frozenset[str]  # and the digests of content records


class Request(msgspec.Struct):
    """Work that any server may leave for the one that delivers."""

    kind: Literal["replay", "backfill", "resend"]
    ids: list[str] = []


@dataclass
class Updates:
    """Notes to write together, by key. None drops one."""

    attempts: dict[str, Attempt | None] = field(default_factory=dict)
    holds: dict[str, Hold | None] = field(default_factory=dict)
    spans: dict[str, SentSpans | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.attempts or self.holds or self.spans)

    def forget(self, key: str, attempt: Attempt) -> None:
        self.attempts[key] = None
        if attempt.trace:  # other feedback on the trace may then send its spans once more
            self.spans[attempt.trace] = None


# The first release wrote these as arrays. Only PostHog had a memo.
_FORMER_ORDER: dict[type, tuple[str, ...]] = {
    Attempt: ("id", "version", "epoch", "confirmed", "memo", "trace", "withdrawn"),
    Hold: ("id", "kind", "since_ms", "due_ms", "tries", "reason", "alone", "replayed"),
    SentSpans: ("epoch", "span_ids"),
    Request: ("kind", "ids"),
}
_FORMER_MEMO = ("version", "timestamp_ms", "distinct_id", "metric_version")
_SHORT_ARRAY = range(0x90, 0xA0)  # MessagePack's first byte


class Space(Generic[T]):
    """Notes of one type."""

    def __init__(self, name: str, kind: type[T]) -> None:
        self._name, self._kind, self._decoder = name, kind, msgspec.msgpack.Decoder(kind)

    def get(self, reader: Reader, keys: Collection[str]) -> dict[str, T]:
        return self._decoded(reader.notes(self._name, keys)) if keys else {}

    def page(self, reader: Reader, after: str = "") -> dict[str, T]:
        return self._decoded(reader.scan_notes(self._name, after, PAGE))

    def scan(self, reader: Reader, after: str = "") -> Iterator[tuple[str, T]]:
        while page := self.page(reader, after):
            yield from page.items()
            after = max(page)

    def write(self, tx: Transaction, notes: Mapping[str, T | None]) -> None:
        """None drops a note."""
        if kept := {key: _encode(note) for key, note in notes.items() if note is not None}:
            tx.put_notes(self._name, kept)
        if dropped := [key for key, note in notes.items() if note is None]:
            tx.drop_notes(self._name, dropped)

    def _decoded(self, notes: Mapping[str, bytes]) -> dict[str, T]:
        return {key: self._decode(note) for key, note in notes.items()}

    def _decode(self, note: bytes) -> T:
        if note[0] not in _SHORT_ARRAY:
            return self._decoder.decode(note)
        fields = dict(zip(_FORMER_ORDER[self._kind], msgspec.msgpack.decode(note), strict=False))
        if "memo" in fields:
            fields["memo"] = dict(zip(_FORMER_MEMO, fields["memo"], strict=False))
        return msgspec.convert(fields, self._kind)


PROGRESS = Space("exporters", Progress)
"""By the destination's name."""


class Restoration(NamedTuple):
    """What a restore from a backup means for a tenant's exporters."""

    held: bool  # nobody has resumed them since, and the store may hold what has been erased
    resumed: frozenset[str]  # the names of those that may have sent more than the store knows of

    @classmethod
    def read(cls, reader: Reader) -> "Restoration":
        return cls(bool(reader.scan_notes(RESTORED, "", 1)), frozenset(reader.scan_notes(_RESUMED, "", PAGE)))

    @staticmethod
    def resume(tx: Transaction, names: Collection[str]) -> None:
        if marks := tx.scan_notes(RESTORED, "", PAGE):
            tx.put_notes(_RESUMED, dict.fromkeys(names, b"1"))
            tx.drop_notes(RESTORED, marks)


class DeliveryState:
    """The spaces of one destination. Attempts and holds are kept under `key(feedback id)`."""

    def __init__(self, name: str, secret: bytes) -> None:
        self.name, self._hasher = name, hashlib.blake2b(key=secret, digest_size=12)
        self.attempts = Space(f"receipts:{name}", Attempt)
        self.holds = Space(f"holds:{name}", Hold)
        self.spans = Space(f"spans:{name}", SentSpans)
        self.requests = Space(f"requests:{name}", Request)

    def progress(self, reader: Reader) -> Progress | None:
        return PROGRESS.get(reader, [self.name]).get(self.name)

    def key(self, text: str) -> str:
        return self._hash(text.encode()).hex()

    def digest(self, content: bytes) -> int:
        return int.from_bytes(self._hash(content)[:8])

    def _hash(self, content: bytes) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(content)
        return hasher.digest()
