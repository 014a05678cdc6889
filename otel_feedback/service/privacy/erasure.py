"""Erasing a person: what they wrote, their traces, and the feedback on those.

The marker comes first, and stops all that is still on its way. What is stored goes in small transactions, so
that ingest goes on. Until the last one a note holds the request, from which it is taken up again after a crash.
"""

import re
import struct
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from otel_feedback.context.rehydrate import Trace
from otel_feedback.errors import Unavailable
from otel_feedback.model.entry import Entry
from otel_feedback.model.erasure import EraseRequest, Receipt
from otel_feedback.model.filters import Equals, Filter
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.otlp.spans import load_spans
from otel_feedback.service.core import Core
from otel_feedback.service.privacy.markers import Markers
from otel_feedback.service.privacy.sweep import matching
from otel_feedback.service.write.apply import deleted, mark_stored_traces
from otel_feedback.store.base import Reader, Transaction

Holders = Callable[[Core, str, Collection[str]], list[str]]
"""Names the destinations that may hold copies of a tenant's records with these ids."""

SPACE = "erasures"
_TRACES_AT_ONCE = 128
_STEPS_BETWEEN_SAVES = 200
_MOST_AT_ONCE = 4  # each holds a thread that votes also need
_CLOCK_MARGIN_MS = 60_000  # between this server's clock and the store's

_running: set[tuple[str, str]] = set()
_running_lock = threading.Lock()


class _Progress(msgspec.Struct, frozen=True):
    request: EraseRequest
    at_ns: int
    cursor: str = ""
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
        progress = replace(_load(tx, key) or _Progress(request, now), at_ns=now, cursor="")
        Markers(tx, core.store.secret).mark(tx, [subject], now)
        return _save(tx, key, progress)

    with _turn(tenant, key):
        done = _Erasure(core, tenant, key, core.store.write(tenant, begin), holders).finish()
    erased_at = iso_ms(done.at_ns // NS_PER_MS)
    copies = sorted(done.destinations)
    return Receipt(request.user_id, request.organization_id, erased_at, done.feedback, done.traces, copies)


def resume(core: Core, tenant: str, holders: Holders) -> None:
    """Finish the erasures that were cut short."""
    with core.store.read(tenant) as reader:
        keys = reader.scan_notes(SPACE, "", 100)
    for key in keys:
        if (tenant, key) not in _running:
            with _turn(tenant, key):
                with core.store.read(tenant) as reader:
                    progress = _load(reader, key)
                if progress:
                    _Erasure(core, tenant, key, progress, holders).finish()


class _Erasure:
    def __init__(self, core: Core, tenant: str, key: str, progress: _Progress, holders: Holders) -> None:
        self._holders = holders
        self._core, self._tenant, self._key, self._progress = core, tenant, key, progress
        self._user, self._organization = progress.request.user_id, progress.request.organization_id
        self._signs = _signs_of(self._user)

    def finish(self) -> _Progress:
        within: Filter = () if self._organization is None else (Equals("organization_id", (self._organization,)),)
        for field in "feedback_user_id", "user_id":
            self._erase_feedback((Equals(field, (self._user,)), *within))
        self._erase_traces()
        self._core.store.write(self._tenant, lambda tx: tx.drop_notes(SPACE, [self._key]))
        return self._progress

    def _erase_feedback(self, conditions: Filter) -> None:
        for find in matching(self._core, self._tenant, conditions):
            self._commit(lambda tx: (find(tx), 0))  # noqa: B023

    def _erase_traces(self) -> None:
        """Spans are stored opaque, so every trace is looked at."""
        self._core.stopping.wait(self._core.store.settle_s)  # until the last to be acknowledged are among the arrivals
        before_ms, steps = self._progress.at_ns // NS_PER_MS + _CLOCK_MARGIN_MS, 0
        while True:
            self._core.check_running()
            with self._core.store.read(self._tenant) as reader:
                ids, cursor = reader.arrivals(self._progress.cursor, before_ms, _TRACES_AT_ONCE)
                if not ids:
                    return
                stored = reader.spans(ids)
            found = {key: start for key, data in stored.items() if (start := self._last_start(data)) is not None}
            self._progress, steps = replace(self._progress, cursor=cursor), steps + 1
            if found or steps % _STEPS_BETWEEN_SAVES == 0:
                self._commit(lambda tx: (self._mark(tx, found), len(found)))  # noqa: B023

    def _last_start(self, data: bytes) -> int | None:
        """When the trace's last span began, if it is the person's."""
        if not any(sign in data for sign in self._signs):
            return None
        spans = load_spans(data)
        trace = Trace(spans, self._core.conventions)
        if self._user in trace.values("user_id") and self._organization in {None, *trace.values("organization_id")}:
            return max(span.start_unix_nano for span in spans)
        return None

    def _mark(self, tx: Transaction, starts: dict[str, int]) -> list[Entry]:
        return mark_stored_traces(self._core, tx, starts, self._progress.at_ns)

    def _commit(self, step: Callable[[Transaction], tuple[Sequence[Entry], int]]) -> None:
        """`step` gives the feedback to delete and the number of traces that it deleted."""

        def work(tx: Transaction) -> tuple[_Progress, list[str]]:
            entries, traces = step(tx)
            old, distinct = self._progress, {entry.id: entry for entry in entries}
            tx.put([deleted(entry, self._core.now_ns()) for entry in distinct.values()])
            new = replace(old, feedback=old.feedback + len(distinct), traces=old.traces + traces)
            return _save(tx, self._key, self._with_holders(new, distinct)), list(distinct)

        # Asked before the deletion, which makes exporters forget, and after it, for a delivery that began meanwhile.
        self._progress = self._with_holders(*self._core.store.write(self._tenant, work))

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
def _turn(tenant: str, key: str) -> Iterator[None]:
    with _running_lock:
        if (tenant, key) in _running or sum(name == tenant for name, _ in _running) >= _MOST_AT_ONCE:
            raise Unavailable("this erasure, or too many others, are still under way; ask again later")
        _running.add((tenant, key))
    try:
        yield
    finally:
        with _running_lock:
            _running.remove((tenant, key))
