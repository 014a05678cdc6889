"""What the engine keeps in the store's notes. None of it is users' text: only ids of feedback, numbers and digests."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from typing import Generic, Literal, TypeVar

import msgspec

from otel_feedback.store.base import Reader, Transaction

T = TypeVar("T")
PAGE = 1000
HoldKind = Literal["trace", "link", "retry", "parked"]

_encode = msgspec.msgpack.Encoder().encode


class Progress(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one destination has come. Only the server that `owner` names writes it."""

    position: int  # every change up to here is delivered, held or not wanted
    arrivals: str = ""  # likewise for the spans of rated traces
    epoch: int = 0  # rises when everything is to be sent again
    owner: str = ""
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


class Attempt(msgspec.Struct, array_like=True, gc=False):
    """A record may have reached the destination. Written before the first attempt, and dropped with the record."""

    id: str
    version: int
    epoch: int
    confirmed: dict[str, int]  # for each part of this version that was acknowledged, a digest of its content
    memo: tuple[int, ...] = ()  # the exporter's own
    trace: str | None = None  # the key of its SentSpans
    withdrawn: bool = False  # it stopped matching the filter, and the destination was told


class Hold(msgspec.Struct, array_like=True, gc=False):
    """A record that the position has passed but that is not delivered.

    It waits for its `trace` or for a `retry` until `due_ms`, for a `link` without end, or is `parked`.
    """

    id: str
    kind: HoldKind
    since_ms: int
    due_ms: int = 0
    tries: int = 0
    reason: str = ""
    alone: bool = False  # a reply refused some of its request without saying which
    replayed: bool = False


class SentSpans(msgspec.Struct, array_like=True, gc=False):
    epoch: int
    span_ids: frozenset[str]


class Request(msgspec.Struct, array_like=True):
    """Work that any server may leave for the one that delivers."""

    kind: Literal["replay", "backfill", "resend"]
    ids: list[str] = []


class Space(Generic[T]):
    """Notes of one type."""

    def __init__(self, name: str, kind: type[T]) -> None:
        self._name, self._decode = name, msgspec.msgpack.Decoder(kind).decode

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


PROGRESS = Space("exporters", Progress)
"""By the destination's name."""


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
