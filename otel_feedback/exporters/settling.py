"""What a round's replies mean for each record's notes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from otel_feedback.exporters.dispatch import FINAL, turned_away
from otel_feedback.exporters.exporter import SPANS
from otel_feedback.exporters.notes import Hold, Receipt, SentSpans
from otel_feedback.exporters.planning import Job
from otel_feedback.exporters.quotations import without_quotes
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import backoff_s

_LONGEST_RECORD_BACKOFF_S = 120


@dataclass
class Updates:
    """Notes to write together, by key. None drops one."""

    receipts: dict[str, Receipt | None] = field(default_factory=dict)
    holds: dict[str, Hold | None] = field(default_factory=dict)
    spans: dict[str, SentSpans | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.receipts or self.holds or self.spans)

    def forget(self, key: str, receipt: Receipt) -> None:
        self.receipts[key] = None
        if receipt.trace:  # other feedback on the trace may then send its spans once more
            self.spans[receipt.trace] = None


def settle(job: Job, updates: Updates, sent_spans: Mapping[str, SentSpans], retry_at_ms: int) -> bool:
    """Note a job as done, parked or to be tried again. Returns whether its record was delivered."""
    failed = [parcel.outcome for parcel in job.parcels if not parcel.outcome or parcel.outcome.status != "accepted"]
    if failed:
        _hold_back(job, failed, retry_at_ms)
    if job.hold != job.held:
        updates.holds[job.key] = job.hold
    if job.receipt is None or (failed and undo(job, updates)):
        return False
    if job.entry.sent is None:
        if not failed:
            updates.forget(job.key, job.receipt)
    elif job.withdraws:
        updates.receipts[job.key] = replace(job.receipt, withdrawn=not failed)
    elif job.receipt is not job.stored:
        _confirm(job, job.receipt, updates, sent_spans)
    return not failed and any(parcel.item.part != SPANS for parcel in job.parcels)


def undo(job: Job, updates: Updates) -> bool:
    """Take back the receipt of a record that certainly did not arrive, so that its deletion stays here too."""
    if not all(turned_away(parcel.outcome) for parcel in job.parcels):
        return False
    if job.parcels and job.receipt != job.stored:
        updates.receipts[job.key] = job.stored
    return True


def defer(job: Job, retry_at_ms: int) -> None:
    """Let others go first: the trouble may be this record's own."""
    tries = (job.held.tries if job.held else 0) + 1
    _retry(job, retry_at_ms + round(1000 * backoff_s(tries, longest_s=_LONGEST_RECORD_BACKOFF_S)), tries)


def reason(outcome: Outcome, jobs: list[Job]) -> str:
    spans = (parcel.item.body for job in jobs for parcel in job.parcels if parcel.item.part == SPANS)
    return without_quotes(outcome.message, (job.entry for job in jobs), spans)


def _hold_back(job: Job, failed: list[Outcome | None], retry_at_ms: int) -> None:
    passing = [outcome for outcome in failed if outcome is None or outcome.status not in FINAL]
    if not all(map(turned_away, passing)):
        defer(job, retry_at_ms)
    elif passing:
        _retry(job, retry_at_ms, 0)
    elif refusal := failed[0]:
        job.hold_as("parked", reason=job.refusal, alone=refusal.status == "partial")


def _retry(job: Job, due_ms: int, tries: int) -> None:
    job.hold_as("retry", due_ms, tries=tries)
    if job.hold and job.held:
        job.hold.alone, job.hold.replayed = job.held.alone, job.held.replayed


def _confirm(job: Job, receipt: Receipt, updates: Updates, sent_spans: Mapping[str, SentSpans]) -> None:
    confirmed, span_ids = dict(receipt.confirmed), set()
    for parcel in job.parcels:
        if parcel.outcome and parcel.outcome.status == "accepted":
            if parcel.item.part == SPANS:
                span_ids.update(parcel.item.ref)
            else:
                confirmed[parcel.item.part] = parcel.digest
    if (receipt := replace(receipt, confirmed=confirmed)) != job.stored:
        updates.receipts[job.key] = receipt
    if span_ids and receipt.trace:
        before = sent_spans.get(receipt.trace)
        updates.spans[receipt.trace] = SentSpans(
            receipt.epoch, frozenset(span_ids.union(before.span_ids if before else ()))
        )
    if job.stored and job.stored.trace and job.stored.trace != receipt.trace:
        updates.spans.setdefault(job.stored.trace, None)
