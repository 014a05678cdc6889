"""What a batch's replies mean for each record's notes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from otel_feedback.exporters.destinations.base import SPANS
from otel_feedback.exporters.engine.dispatch import FINAL, turned_away
from otel_feedback.exporters.engine.planning import Job
from otel_feedback.exporters.engine.scrub_errors import scrub_error
from otel_feedback.exporters.engine.state import Attempt, Hold, SentSpans
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import backoff_s

_LONGEST_RECORD_BACKOFF_S = 120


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


def record_outcome(job: Job, updates: Updates, sent_spans: Mapping[str, SentSpans], retry_at_ms: int) -> bool:
    """Note a job as done, parked or to be tried again. Returns whether its record was delivered."""
    failed = [parcel.outcome for parcel in job.parcels if not parcel.outcome or parcel.outcome.status != "accepted"]
    if failed:
        _hold_back(job, failed, retry_at_ms)
    if job.hold != job.held:
        updates.holds[job.key] = job.hold
    if job.attempt is None or (failed and undo(job, updates)):
        return False
    if job.entry.sent is None:
        if not failed:
            updates.forget(job.key, job.attempt)
    elif job.withdraws:
        updates.attempts[job.key] = replace(job.attempt, withdrawn=not failed)
    elif job.attempt is not job.stored:
        _confirm(job, job.attempt, updates, sent_spans)
    return not failed and any(parcel.item.part != SPANS for parcel in job.parcels)


def undo(job: Job, updates: Updates) -> bool:
    """Take back the attempt of a record that certainly did not arrive, so that its deletion stays here too."""
    if not all(turned_away(parcel.outcome) for parcel in job.parcels):
        return False
    if job.parcels and job.attempt != job.stored:
        updates.attempts[job.key] = job.stored
    return True


def defer(job: Job, retry_at_ms: int) -> None:
    """Let others go first: the trouble may be this record's own."""
    tries = (job.held.tries if job.held else 0) + 1
    _retry(job, retry_at_ms + round(1000 * backoff_s(tries, longest_s=_LONGEST_RECORD_BACKOFF_S)), tries)


def reason(outcome: Outcome, jobs: list[Job]) -> str:
    spans = (parcel.item.body for job in jobs for parcel in job.parcels if parcel.item.part == SPANS)
    return scrub_error(outcome.message, (job.entry for job in jobs), spans)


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


def _confirm(job: Job, attempt: Attempt, updates: Updates, sent_spans: Mapping[str, SentSpans]) -> None:
    confirmed, span_ids = dict(attempt.confirmed), set()
    for parcel in job.parcels:
        if parcel.outcome and parcel.outcome.status == "accepted":
            if parcel.item.part == SPANS:
                span_ids.update(parcel.item.ref)
            else:
                confirmed[parcel.item.part] = parcel.digest
    if (attempt := replace(attempt, confirmed=confirmed)) != job.stored:
        updates.attempts[job.key] = attempt
    if span_ids and attempt.trace:
        before = sent_spans.get(attempt.trace)
        updates.spans[attempt.trace] = SentSpans(
            attempt.epoch, frozenset(span_ids.union(before.span_ids if before else ()))
        )
    if job.stored and job.stored.trace and job.stored.trace != attempt.trace:
        updates.spans.setdefault(job.stored.trace, None)
