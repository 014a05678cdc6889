"""Deciding, for each changed record, whether it waits, what of it leaves, and what is remembered of that."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from otel_feedback.concurrency import describe
from otel_feedback.exporters.destinations.base import Exporter, ExporterConfig, IdentityChanged, Item, Memo, NeedsLink
from otel_feedback.exporters.engine.dispatch import Parcel
from otel_feedback.exporters.engine.state import AT_ONCE, Attempt, DeliveryState, Hold, HoldKind, SentSpans
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.entry import Entry, deletion
from otel_feedback.model.filters import Filter, matches
from otel_feedback.model.limits import MIB
from otel_feedback.store.base import Reader

_log = logging.getLogger(__name__)
_BATCH_SPAN_BYTES = 32 * MIB
_SECOND_IDENTITY = "it may have arrived under a distinct id that it no longer has; a replay sends it under the new one"


class Job(msgspec.Struct, gc=False):
    """One record in one batch."""

    key: str
    entry: Entry
    since_ms: int
    held: Hold | None = None  # as stored before the batch
    stored: Attempt | None = None  # likewise
    attempt: Attempt | None = None  # to be stored before its parcels leave
    parcels: list[Parcel] = []
    hold: Hold | None = None  # to be stored after the batch
    final_memo: Memo | None = None  # for the attempt, once all parcels are accepted
    withdraws: bool = False
    refusal: str = ""  # the destination's reason, fit to keep

    @property
    def is_mapped(self) -> bool:
        """Whether the destination is to have this version, whether or not it has it already."""
        return self.attempt is not self.stored and self.entry.sent is not None and not self.withdraws

    @property
    def is_left_over(self) -> bool:
        return self.held is not None and self.held.kind == "retry" and not self.held.tries

    @property
    def goes_alone(self) -> bool:
        return self.held is not None and self.held.alone

    def hold_as(self, kind: HoldKind, due_ms: int = 0, reason: str = "", tries: int = 0, alone: bool = False) -> None:
        self.hold = Hold(self.entry.id, kind, self.since_ms, due_ms, tries, reason, alone)


class Batch(NamedTuple):
    """What is the same for all of a batch's jobs."""

    now_ms: int
    epoch: int
    conditions: Filter  # resolved
    restored: bool  # records may have left without an attempt that the store knows of


class Planner:
    def __init__(self, config: ExporterConfig, exporter: Exporter, state: DeliveryState) -> None:
        self._exporter, self._state, self._sends_spans = exporter, state, config.sends_spans
        self._omission, self._wait_ms = Omission(config.omit), round(config.wait_for_trace_s * 1000)

    def plan(self, job: Job, batch: Batch) -> None:
        job.attempt, confirmed = job.stored, self._confirmed(job, batch.epoch)
        try:
            self._plan(job, confirmed, batch)
        except NeedsLink:
            if not confirmed:
                job.hold_as("link")
        except IdentityChanged:
            if not confirmed:
                job.hold_as("parked", reason=_SECOND_IDENTITY)
        except Exception as error:  # one record must never stop the rest
            _log.error("exporter %s could not map a record: %s", self._state.name, describe(error))
            job.hold_as("parked", reason=f"it could not be mapped ({type(error).__name__})")

    def add_spans(self, reader: Reader, jobs: Sequence[Job], epoch: int) -> dict[str, SentSpans]:
        """Give one job on each rated trace the spans that have not left. Returns those that have, by trace key."""
        unread: dict[str, Job] = {}
        for job in jobs:
            if job.is_mapped and job.entry.trace_id:
                unread.setdefault(job.entry.trace_id, job)
        stored = self._state.spans.get(reader, [*map(self._state.key, unread)])
        sent, size = {key: spans for key, spans in stored.items() if spans.epoch == epoch}, 0
        for trace_id, data in reader.traces(list(unread)):
            job, before = unread.pop(trace_id), sent.get(self._state.key(trace_id))
            items = self._exporter.spans(trace_id, data, before.span_ids if before else ())
            job.parcels += (parcels := [Parcel(item, alone=job.goes_alone) for item in items])
            if (size := size + sum(len(parcel.item.body) for parcel in parcels)) > _BATCH_SPAN_BYTES:
                for later in unread.values():  # left for the next batch
                    later.attempt, later.parcels = later.stored, []
                    later.hold_as("retry", AT_ONCE)
                break
        return sent

    def _confirmed(self, job: Job, epoch: int) -> dict[str, int]:
        stored = job.stored
        if stored is None or stored.epoch != epoch:
            return {}
        return stored.confirmed if stored.version == job.entry.version or not self._exporter.sends_each_version else {}

    def _plan(self, job: Job, confirmed: dict[str, int], batch: Batch) -> None:
        entry, stored = job.entry, job.stored
        if entry.sent is None:
            if not entry.expired and (stored or batch.restored):
                self._retract(job, entry)
            return
        has_left = stored is not None and stored.version == entry.version
        due_ms = min(job.since_ms, batch.now_ms) + self._wait_ms
        if batch.now_ms < due_ms and not has_left and _lacks_context(entry):
            job.hold_as("trace", due_ms)
            return
        shown = self._omission.apply(entry)
        if (not batch.conditions or matches(batch.conditions, entry.record())) and self._exporter.takes(shown):
            replayed = job.held is not None and job.held.replayed
            items, memo, job.final_memo = self._exporter.map(shown, stored.memo if stored else {}, replayed)
            trace = self._state.key(entry.trace_id) if self._sends_spans and entry.trace_id else None
            job.parcels = self._parcels(job, items, confirmed)
            job.attempt = Attempt(entry.id, entry.version, batch.epoch, confirmed, memo or {}, trace)
        elif stored and not has_left and not stored.withdrawn and entry.action == "replace":
            # Dated just before the new version, it ends the old copy but could never delete the record itself.
            job.withdraws = True
            self._retract(job, deletion(entry.id, max(entry.version - 1, 1)))

    def _retract(self, job: Job, tombstone: Entry) -> None:
        stored = job.stored
        items, memo, job.final_memo = self._exporter.retract(tombstone, stored.memo if stored else {})
        job.parcels = self._parcels(job, items, {})
        if stored and memo:
            job.attempt = replace(stored, memo=memo)
        elif memo:
            job.attempt = Attempt(tombstone.id, tombstone.version, 0, {}, memo)

    def _parcels(self, job: Job, items: Sequence[Item], confirmed: dict[str, int]) -> list[Parcel]:
        parcels = []
        for item in items:
            digest, before = 0 if item.once else self._state.digest(item.body), confirmed.get(item.part)
            if before is None or (before != digest and before != self._former_digest(item)):
                parcels.append(Parcel(item, digest, item.alone or job.goes_alone))
        return parcels

    def _former_digest(self, item: Item) -> int | None:
        body = self._exporter.former_body(item)
        return self._state.digest(body) if body else None


def _lacks_context(entry: Entry) -> bool:
    sent = entry.sent
    if sent is None or (entry.provided and entry.trace_id):
        return False
    return entry.derived.partial if entry.derived else bool(sent.trace_id or sent.message_id)
