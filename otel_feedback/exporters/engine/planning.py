"""Deciding, for each changed record, whether it waits, what of it leaves, and what is remembered of that."""

import logging
from collections.abc import Sequence

import msgspec

from otel_feedback.concurrency import describe
from otel_feedback.exporters.config import ExporterConfig
from otel_feedback.exporters.destinations.base import Exporter, IdentityChanged, Item, NeedsLink
from otel_feedback.exporters.engine.dispatch import Parcel
from otel_feedback.exporters.engine.state import Attempt, DeliveryState, Hold, HoldKind, SentSpans
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.entry import Entry, deletion
from otel_feedback.model.filters import matches
from otel_feedback.model.limits import MIB
from otel_feedback.store.base import Reader

_log = logging.getLogger(__name__)
_TRACES_AT_ONCE = 32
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
    withdraws: bool = False
    refusal: str = ""  # the destination's reason, fit to keep

    def hold_as(self, kind: HoldKind, due_ms: int = 0, reason: str = "", tries: int = 0, alone: bool = False) -> None:
        self.hold = Hold(self.entry.id, kind, self.since_ms, due_ms, tries, reason, alone)


class Planner:
    def __init__(self, config: ExporterConfig, exporter: Exporter, state: DeliveryState) -> None:
        self._exporter, self._state, self._sends_spans = exporter, state, config.sends_spans
        self._conditions, self._omission = config.conditions(), Omission(config.omit)
        self._wait_ms = round(config.wait_for_trace_s * 1000)

    def plan(self, job: Job, epoch: int, now_ms: int) -> None:
        job.attempt = stored = job.stored
        confirmed = stored.confirmed if stored and (stored.version, stored.epoch) == (job.entry.version, epoch) else {}
        try:
            self._plan(job, confirmed, epoch, now_ms)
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
        first: dict[str, Job] = {}
        for job in jobs:
            if job.attempt is not job.stored and job.attempt and job.attempt.trace and job.entry.trace_id:
                first.setdefault(job.entry.trace_id, job)
        noted = self._state.spans.get(reader, [*map(self._state.key, first)])
        sent = {key: note for key, note in noted.items() if note.epoch == epoch}
        traces, size = list(first), 0
        for start in range(0, len(traces), _TRACES_AT_ONCE):
            some = traces[start : start + _TRACES_AT_ONCE]
            if size > _BATCH_SPAN_BYTES:
                for job in map(first.__getitem__, some):  # left for the next batch
                    job.attempt, job.parcels = job.stored, []
                    job.hold_as("retry", 1)
                continue
            for trace_id, data in reader.spans(some).items():
                job, note = first[trace_id], sent.get(self._state.key(trace_id))
                items = list(self._exporter.spans(trace_id, data, note.span_ids if note else ()))
                job.parcels += self._parcels(job, items, {})
                size += sum(len(item.body) for item in items)
        return sent

    def _plan(self, job: Job, confirmed: dict[str, int], epoch: int, now_ms: int) -> None:
        entry, stored = job.entry, job.stored
        if entry.sent is None:
            if stored and not entry.expired:
                job.parcels = self._parcels(job, self._exporter.retract(entry), {})
            return
        has_left = stored is not None and stored.version == entry.version
        due_ms = min(job.since_ms, now_ms) + self._wait_ms
        if now_ms < due_ms and not has_left and _lacks_context(entry):
            job.hold_as("trace", due_ms)
        elif not self._conditions or matches(self._conditions, entry.record()):
            replayed = job.held is not None and job.held.replayed
            items, memo = self._exporter.map(self._omission.apply(entry), stored.memo if stored else (), replayed)
            trace = self._state.key(entry.trace_id) if self._sends_spans and entry.trace_id else None
            job.parcels = self._parcels(job, items, confirmed)
            job.attempt = Attempt(entry.id, entry.version, epoch, confirmed, memo, trace)
        elif stored and not has_left and not stored.withdrawn and entry.action == "replace":
            # Dated just before the new version, it ends the old copy but could never delete the record itself.
            job.withdraws = True
            job.parcels = self._parcels(job, self._exporter.retract(deletion(entry.id, max(entry.version - 1, 1))), {})

    def _parcels(self, job: Job, items: Sequence[Item], confirmed: dict[str, int]) -> list[Parcel]:
        alone, parcels = job.held is not None and job.held.alone, []
        for item in items:
            digest = 0 if item.once else self._state.digest(item.body)
            if confirmed.get(item.part) != digest:
                parcels.append(Parcel(item, digest, alone))
        return parcels


def _lacks_context(entry: Entry) -> bool:
    sent = entry.sent
    if sent is None or (entry.provided and entry.trace_id):
        return False
    return entry.derived.partial if entry.derived else bool(sent.trace_id or sent.message_id)
