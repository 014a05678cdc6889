"""Erasing a person: what they wrote, their traces, and the feedback on those.

The marker comes first, and stops all that is still on its way. What is stored goes in small transactions, so
that ingest goes on. Until the last one a note holds the request, from which it is taken up again after a crash.
"""

import re
import struct
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter

import msgspec
from msgspec.structs import replace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from otel_feedback.errors import Unavailable
from otel_feedback.model.entry import Entry
from otel_feedback.model.erasure import EraseRequest, Receipt
from otel_feedback.model.filters import Equals, Filter
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.service.core import Core
from otel_feedback.service.leases import Lease
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.privacy.sweep import deletable_traces, last_start, matching
from otel_feedback.service.summaries.people import candidates
from otel_feedback.service.write import readings
from otel_feedback.service.write.apply import mark_stored_traces
from otel_feedback.service.write.versions import deleted
from otel_feedback.store.base import Reader, Transaction

Holders = Callable[[Core, str, Collection[str]], list[str]]
"""Names the destinations that may hold copies of a tenant's records with these ids."""

SPACE = "erasures"
_TRACES_AT_ONCE = 512
_MOST_AT_ONCE = 4  # each holds a thread that votes also need
_LEASE_S, _RENEW_S = 60.0, 5.0  # one step may wait for a mutation in ClickHouse
_UNDER_WAY = "this erasure, or too many others, are still under way; ask again later"

_Name = tuple[str, str, str]  # the server, the tenant and the person's key
_running: set[_Name] = set()
_leases: dict[_Name, Lease] = {}  # kept after a failure, so that this server need not wait for its own
_running_lock = threading.Lock()


class _Progress(msgspec.Struct, frozen=True):
    request: EraseRequest
    at_ns: int
    feedback: int = 0
    traces: int = 0
    destinations: frozenset[str] = frozenset()


def erase(core: Core, tenant: str, request: EraseRequest, holders: Holders) -> Receipt:
    """Returns when all is deleted. Asked again after an interruption, it counts both runs in its receipt."""
    subject = ("person", request.user_id, request.organization_id)
    with core.store.read(tenant) as reader:
        key = Markers(reader, core.store.secret).key(subject)

    def begin(tx: Transaction) -> _Progress:
        now = core.now_ns()
        progress = replace(_load(tx, key) or _Progress(request, now), at_ns=now)
        Markers(tx, core.store.secret).mark(tx, [subject], now)
        return _save(tx, key, progress)

    with _turn(core, tenant, key) as lease:
        if lease is None:
            raise Unavailable(_UNDER_WAY)
        done = _Erasure(core, tenant, key, lease, core.store.write(tenant, begin), holders).finish()
    erased_at = iso_ms(done.at_ns // NS_PER_MS)
    copies = sorted(done.destinations)
    return Receipt(request.user_id, request.organization_id, erased_at, done.feedback, done.traces, copies)


def resume(core: Core, tenant: str, holders: Holders) -> None:
    """Finish the erasures that were cut short, and that no other server is at."""
    with core.store.read(tenant) as reader:
        keys = reader.scan_notes(SPACE, "", 100)
    for key in keys:
        with _turn(core, tenant, key) as lease:
            with core.store.read(tenant) as reader:
                progress = _load(reader, key)
            if lease and progress:
                _Erasure(core, tenant, key, lease, progress, holders).finish()
            elif lease:
                core.store.write(tenant, lease.release)


class _Erasure:
    def __init__(self, core: Core, tenant: str, key: str, lease: Lease, progress: _Progress, holders: Holders) -> None:
        self._core, self._tenant, self._key, self._progress = core, tenant, key, progress
        self._lease, self._renewed, self._holders = lease, time.monotonic(), holders
        self._user, self._organization = progress.request.user_id, progress.request.organization_id
        self._signs = _signs_of(self._user)

    def finish(self) -> _Progress:
        def end(tx: Transaction) -> None:
            self._lease.renew(tx)
            tx.drop_notes(SPACE, [self._key])
            self._lease.release(tx)

        within: Filter = () if self._organization is None else (Equals("organization_id", (self._organization,)),)
        for field in "feedback_user_id", "user_id":
            self._erase_feedback((Equals(field, (self._user,)), *within))
        self._core.stopping.wait(self._core.store.settle_s)  # until the last to be acknowledged are among the arrivals
        for trace_ids in candidates(self._core, self._tenant, self._user, _TRACES_AT_ONCE):
            self._erase_traces(trace_ids)
        self._core.store.write(self._tenant, end)
        return self._progress

    def _erase_feedback(self, conditions: Filter) -> None:
        for find in matching(self._core, self._tenant, conditions):
            self._commit(lambda tx: (find(tx), 0))  # noqa: B023

    def _erase_traces(self, trace_ids: Collection[str]) -> None:
        """Those of them that are the person's."""
        self._core.check_running()
        with self._core.store.read(self._tenant) as reader:
            parts = reader.traces(trace_ids, readings.PART_BYTES)
            likely = {key for key, data in parts if any(sign in data for sign in self._signs)}
            found = groupby(readings.trace_parts(reader, self._core.conventions, likely), itemgetter(0))
            starts = {key: at for key, own in found if (at := self._last_start(part for _, part in own)) is not None}
        for batch in deletable_traces(self._core, self._tenant, starts):
            self._commit(partial(self._mark, {key: starts[key] for key in batch}))
        if time.monotonic() - self._renewed > _RENEW_S:
            self._commit(lambda tx: ((), 0))

    def _last_start(self, parts: Iterable[readings.StoredTrace]) -> int | None:
        """When the trace's last span began, if it is the person's."""
        start, beside_user, organizations = 0, set[str | None](), set[str]()
        for part in parts:
            self._core.check_running()
            start = max(start, last_start(part))
            beside_user.update(within for user, within in part.people() if user == self._user)
            if self._organization is not None:
                organizations |= part.values("organization_id")
        if None in beside_user:  # another part may name the organization
            beside_user |= organizations
        return start if beside_user and self._organization in (None, *beside_user) else None

    def _mark(self, starts: dict[str, int], tx: Transaction) -> tuple[list[Entry], int]:
        return mark_stored_traces(self._core, tx, starts, self._progress.at_ns), len(starts)

    def _commit(self, step: Callable[[Transaction], tuple[Sequence[Entry], int]]) -> None:
        """`step` gives the feedback to delete and the number of traces that it deleted."""

        def work(tx: Transaction) -> tuple[_Progress, list[str]]:
            self._lease.renew(tx)
            entries, traces = step(tx)
            old, distinct = self._progress, {entry.id: entry for entry in entries}
            tx.put([deleted(entry, self._core.now_ns()) for entry in distinct.values()])
            new = replace(old, feedback=old.feedback + len(distinct), traces=old.traces + traces)
            return _save(tx, self._key, self._with_holders(new, distinct)), list(distinct)

        # Asked before the deletion, which makes exporters forget, and after it, for a delivery that began meanwhile.
        self._progress = self._with_holders(*self._core.store.write(self._tenant, work))
        self._renewed = time.monotonic()

    def _with_holders(self, progress: _Progress, ids: Collection[str]) -> _Progress:
        holders = self._holders(self._core, self._tenant, ids) if ids else []
        return replace(progress, destinations=progress.destinations.union(holders))


def _signs_of(user: str) -> list[bytes]:
    """Bytes of which any span that names the user has one, which spares decoding nearly all the others."""
    # Letters and digits pass unchanged through JSON's escapes.
    signs = [max(re.findall(rb"[A-Za-z0-9]+", user.encode()), key=len, default=b"")]
    try:
        signs.append(struct.pack("<d", float(user)))
        signs.append(AnyValue(int_value=int(user)).SerializeToString())
    except ValueError:
        pass  # it cannot have come as a number
    return signs


def _load(reader: Reader, key: str) -> _Progress | None:
    note = reader.notes(SPACE, [key]).get(key)
    return msgspec.json.decode(note, type=_Progress) if note else None


def _save(tx: Transaction, key: str, progress: _Progress) -> _Progress:
    tx.put_notes(SPACE, {key: msgspec.json.encode(progress)})
    return progress


@contextmanager
def _turn(core: Core, tenant: str, key: str) -> Iterator[Lease | None]:
    """Gives None while another thread or server has the erasure, whose receipt must count all of it."""
    name = core.server_id, tenant, key
    with _running_lock:
        if is_free := name not in _running and sum(other[:2] == name[:2] for other in _running) < _MOST_AT_ONCE:
            _running.add(name)
    if not is_free:
        yield None
        return
    try:
        lease = _leases.setdefault(name, Lease(core, tenant, f"erasure {key}", _LEASE_S))
        core.store.make_room()
        yield lease if lease.acquire() else None
        del _leases[name]
    finally:
        with _running_lock:
            _running.remove(name)
