"""Leases: of the servers that share a store, one does a given job."""

import uuid

import msgspec

from otel_feedback.errors import Unavailable
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.store.base import Reader, Transaction

LEASE_S = 15.0
_SPACE = "leases"


class LeaseLost(Unavailable):
    def __init__(self) -> None:
        super().__init__("another server has taken over this work; ask again later")


class _Claim(msgspec.Struct):
    server: str
    holder: str
    renewed_ms: int


class Lease:
    """The holder calls `renew` in each of its writes, so one that has been replaced writes nothing more.

    Clocks decide only when a silent holder is replaced.
    """

    def __init__(self, core: Core, tenant: str, name: str, timeout_s: float = LEASE_S) -> None:
        self._core, self._tenant, self._name, self._timeout_ms = core, tenant, name, timeout_s * 1000
        self._holder = uuid.uuid4().hex

    def acquire(self) -> bool:
        """Take it if it is free or has run out. Returns whether this object holds it now."""
        core = self._core
        with core.store.read(self._tenant) as reader:
            if self.is_held(reader):
                return True
            if not self._can_take(reader):
                return False
        core.store.write(self._tenant, lambda tx: self.take(tx) if self._can_take(tx) else None)
        core.stopping.wait(core.store.settle_s)  # of claims that raced, the last stands
        with core.store.read(self._tenant) as reader:
            return self.is_held(reader)

    def is_held(self, reader: Reader) -> bool:
        claim = self._claim(reader)
        return claim is not None and claim.holder == self._holder

    def is_free(self, reader: Reader) -> bool:
        return self._claim(reader) is None

    def take(self, tx: Transaction) -> None:
        """From whoever holds it."""
        claim = _Claim(self._core.server_id, self._holder, self._core.now_ns() // NS_PER_MS)
        tx.put_notes(_SPACE, {self._name: msgspec.json.encode(claim)})

    def renew(self, tx: Transaction) -> None:
        if not self.is_held(tx):
            raise LeaseLost
        self.take(tx)

    def release(self, tx: Transaction) -> None:
        if self.is_held(tx):
            tx.drop_notes(_SPACE, [self._name])

    def _can_take(self, reader: Reader) -> bool:
        claim = self._claim(reader)
        if claim is None or abs(self._core.now_ns() // NS_PER_MS - claim.renewed_ms) > self._timeout_ms:
            return True
        # A store without a settle window has one server, so any other is this one's former self.
        return claim.server != self._core.server_id and not self._core.store.settle_s

    def _claim(self, reader: Reader) -> _Claim | None:
        note = reader.notes(_SPACE, [self._name]).get(self._name)
        return msgspec.json.decode(note, type=_Claim) if note else None
