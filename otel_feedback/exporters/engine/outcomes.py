"""What a batch's replies mean for each record's state."""

from collections.abc import Mapping

from msgspec.structs import replace

from otel_feedback.exporters.destinations.base import SPANS
from otel_feedback.exporters.engine.dispatch import FINAL, POSTPONING, turned_away
from otel_feedback.exporters.engine.planning import Job
from otel_feedback.exporters.engine.scrub_errors import scrub_error
from otel_feedback.exporters.engine.state import Attempt, HoldKind, SentSpans, Updates
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import backoff_s

_LONGEST_RECORD_BACKOFF_S = 120
# A postponed record is tried often for some minutes, then ever more seldom: a span that was sampled out never comes.
_FREQUENT_TRIES, _FREQUENT_S, _SLOWING = 20, 30, 1.25
_MOST_TRIES = 55  # about three days, for one that came early
_LONGEST_DEFERRAL_S = 600


def record_outcome(job: Job, updates: Updates, sent_spans: Mapping[str, SentSpans], retry_at_ms: int) -> bool:
    """Record a job as done, parked or to be tried again. Returns whether its record was delivered."""
    failed = [parcel.outcome for parcel in job.parcels if not parcel.outcome or parcel.outcome.status != "accepted"]
    if failed:
        _hold_back(job, failed, retry_at_ms)
    if job.hold != job.held:
        updates.holds[job.key] = job.hold
    if job.attempt is None or (failed and undo(job, updates)):
        return False
    attempt = job.attempt if failed or job.final_memo is None else replace(job.attempt, memo=job.final_memo)
    if job.entry.sent is None:
        if not failed:
            updates.forget(job.key, job.attempt)
            if job.final_memo:
                updates.attempts[job.key] = replace(attempt, trace=None, withdrawn=True)
    elif job.withdraws:
        updates.attempts[job.key] = replace(attempt, withdrawn=not failed)
    elif job.is_mapped:
        _confirm(job, attempt, updates, sent_spans)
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
    temporary = [outcome for outcome in failed if outcome is None or outcome.status not in FINAL]
    if postponing := [outcome for outcome in temporary if outcome and outcome.status in POSTPONING]:
        _postpone(job, postponing[0], retry_at_ms)
    elif not all(map(turned_away, temporary)):
        defer(job, retry_at_ms)
    elif temporary:
        _retry(job, retry_at_ms, 0)
    elif refusal := failed[0]:
        job.hold_as("parked", reason=job.refusal, alone=refusal.status == "partial")


def _postpone(job: Job, outcome: Outcome, now_ms: int) -> None:
    tries, is_early = (job.held.tries if job.held else 0) + 1, outcome.status == "early"
    if is_early and tries >= _MOST_TRIES:
        job.hold_as("parked", reason=outcome.message)
        return
    longest_s = _FREQUENT_S * _SLOWING ** max(min(tries, _MOST_TRIES) - _FREQUENT_TRIES, 0)
    longest_s = longest_s if is_early else min(longest_s, _LONGEST_DEFERRAL_S)
    wait_s = backoff_s(tries, outcome.retry_after_s, longest_s=longest_s)
    _retry(job, now_ms + round(1000 * wait_s), tries, "trace" if is_early else "retry")


def _retry(job: Job, due_ms: int, tries: int, kind: HoldKind = "retry") -> None:
    job.hold_as(kind, due_ms, tries=tries)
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
