"""One batch of delivery: gather what is due, record that it may leave, send it, and record what came of it."""

import logging
import threading
import time
from functools import partial

from msgspec.structs import replace

from otel_feedback.exporters.destinations.base import Exporter, ExporterConfig
from otel_feedback.exporters.engine.dispatch import ANSWERED, PAUSING, dispatch, turned_away
from otel_feedback.exporters.engine.journal import Journal
from otel_feedback.exporters.engine.outcomes import defer, reason, record_outcome, undo
from otel_feedback.exporters.engine.planning import Batch, Job, Planner
from otel_feedback.exporters.engine.state import AT_ONCE, Progress, SentSpans, Updates
from otel_feedback.model.entry import deletion
from otel_feedback.otlp.sender import Outcome
from otel_feedback.retry import backoff_s
from otel_feedback.service.core import Core
from otel_feedback.service.filters import resolve
from otel_feedback.store.base import Reader, Transaction

_log = logging.getLogger(__name__)
BATCH = 1000
BATCH_S = 5.0  # a longer batch renews the lease, and ends when it can, so that deletions are seen
SPANS_DELAY_MS = 3000  # late spans wait for company, and for a shared store to show all that came before them
_ARRIVALS_SAVED_MS = 60_000
_BEHIND_MS = 10_000
_PAUSED_S = 60.0


class Batches:
    def __init__(
        self, core: Core, config: ExporterConfig, exporter: Exporter, journal: Journal, stop: threading.Event
    ) -> None:
        self._exporter, self._journal, self._state, self._stop = exporter, journal, journal.state, stop
        self._planner, self._sends_spans = Planner(config, exporter, journal.state), config.sends_spans
        self._resolve_filter = partial(resolve, core, config.tenant, config.conditions())

    def run(self, *, restored: bool) -> bool:
        """Returns whether more is likely to be due at once."""
        journal = self._journal
        before, now_ms = journal.progress, journal.now_ms()
        # Batches shrink while they fail, which finds a record or a size that the destination cannot bear.
        limit = max(BATCH >> 2 * max(before.failures - 1, 0), 1)
        with journal.read() as reader:
            jobs, reached, more = self._gather(reader, before, now_ms, limit)
        if not jobs and reached.position == before.position:
            journal.progress = reached  # unrated spans alone are seldom worth a write
            if reached.arrivals != before.arrivals and now_ms - before.written_ms > _ARRIVALS_SAVED_MS:
                journal.save(reached)
            return more
        # Resolved after gathering, so that the scales cover these records too.
        sent_spans = self._plan(jobs, Batch(now_ms, before.epoch, self._resolve_filter(), restored))
        if any(job.parcels for job in jobs):
            intents = Updates()
            journal.save(before, intents, first=partial(_announce, jobs, intents))
        started = time.monotonic()
        parcels = [parcel for job in jobs for parcel in job.parcels]
        failure = dispatch(self._exporter, parcels, partial(self._go_on, started))
        self._conclude(jobs, reached, failure, sent_spans, limit)
        return not failure and (more or any(job.hold and job.hold.due_ms == AT_ONCE for job in jobs))

    def _gather(self, reader: Reader, progress: Progress, now_ms: int, limit: int) -> tuple[list[Job], Progress, bool]:
        """The jobs, the progress once they are answered, and whether more may follow."""
        holds, key_of, jobs = self._journal.holds, self._state.key, {}
        due = {}
        if 0 < progress.next_due_ms <= now_ms:
            others_first = progress.failures and reader.changes(progress.position, 1)
            due = holds.due(now_ms, limit, suspects=not others_first)
        changes = reader.changes(progress.position, limit - len(due)) if len(due) < limit else ()
        for change in changes:
            key = key_of(change.entry.id)
            held = holds.get(key)
            jobs[key] = Job(key, change.entry, held.since_ms if held and held.due_ms else change.changed_ms, held)
        current = reader.get([hold.id for hold in due.values()]) if due else {}
        for key, hold in due.items():
            jobs[key] = Job(key, current.get(hold.id) or deletion(hold.id, 0, expired=True), hold.since_ms, hold)
        attempts = self._state.attempts.get(reader, jobs)
        for key, job in jobs.items():
            job.stored = attempts.get(key)
        if changes:
            progress = replace(progress, position=changes[-1].seq)
        # Large records shorten a batch. A trickle waits for the next poll, which keeps writes few.
        more = len(jobs) >= limit / 2 or (len(changes) > 1 and changes[-1].changed_ms < now_ms - _BEHIND_MS)
        if self._sends_spans and not (jobs and progress.failures):
            traces, cursor = reader.arrivals(progress.arrivals, now_ms - SPANS_DELAY_MS, limit)
            jobs = self._with_late_spans(reader, traces, now_ms) | jobs
            progress, more = replace(progress, arrivals=cursor), more or len(traces) > limit // 10
        # What the last batch had no time for goes first, or a slow destination would get to it only when idle.
        return sorted(jobs.values(), key=lambda job: not job.is_left_over), progress, more

    def _with_late_spans(self, reader: Reader, trace_ids: list[str], now_ms: int) -> dict[str, Job]:
        """Spans that add no context change no record, so the feed does not tell of them."""
        found = reader.feedback_on(trace_ids=trace_ids) if trace_ids else []
        rated = {self._state.key(entry.id): entry for entry in found}
        return {
            key: Job(key, rated[key], now_ms, stored=attempt)
            for key, attempt in self._state.attempts.get(reader, rated).items()
            if attempt.version == rated[key].version and not self._journal.holds.get(key)
        }

    def _plan(self, jobs: list[Job], batch: Batch) -> dict[str, SentSpans]:
        for job in jobs:
            self._planner.plan(job, batch)
        if not self._sends_spans:
            return {}
        with self._journal.read() as reader:
            return self._planner.add_spans(reader, jobs, batch.epoch)

    def _go_on(self, started: float, any_answered: bool) -> bool:
        if self._stop.is_set() or (any_answered and time.monotonic() - started > BATCH_S):
            return False
        if self._journal.now_ms() - self._journal.progress.written_ms > BATCH_S * 1000:
            self._journal.save(self._journal.progress)
        return True

    def _conclude(
        self, jobs: list[Job], reached: Progress, failure: Outcome | None, sent_spans: dict[str, SentSpans], limit: int
    ) -> None:
        before, now_ms, updates = self._journal.progress, self._journal.now_ms(), Updates()
        outcomes = [parcel.outcome for job in jobs for parcel in job.parcels]
        answered = any(outcome and outcome.status in ANSWERED for outcome in outcomes)
        is_well = answered or not (outcomes or self._journal.holds.of["retry"])
        health = replace(before, failures=0, paused=False, retry_at_ms=0) if is_well else before
        if failure:
            health = self._failed(health, failure, reason(failure, jobs), now_ms)
        retry_at_ms = max(health.retry_at_ms, now_ms)
        suspect = failure is not None and not turned_away(failure) and not failure.retry_after_s
        if answered or not outcomes or (suspect and limit == 1):
            if refusal := _explain_refusals(jobs):
                _log.warning("exporter %s sets aside what was refused: %s", self._state.name, refusal)
                health = health if failure else replace(health, error=refusal, error_ms=now_ms)
            if delivered := sum(record_outcome(job, updates, sent_spans, retry_at_ms) for job in jobs):
                health = replace(health, delivered=health.delivered + delivered, delivered_ms=now_ms)
            health = replace(health, position=reached.position, arrivals=reached.arrivals)
        else:  # The position stays, so the backlog of an outage is not copied into holds.
            for job in jobs:
                if not undo(job, updates) and suspect and job.held and job.held.tries:
                    defer(job, retry_at_ms)
                    updates.holds[job.key] = job.hold
        if updates or health != before:
            self._journal.save(health, updates)
        if answered and before.failures and not failure:
            _log.info("exporter %s is delivering again", self._state.name)

    def _failed(self, progress: Progress, failure: Outcome, error: str, now_ms: int) -> Progress:
        paused, failures = failure.status in PAUSING, progress.failures + 1
        wait_s = backoff_s(failures, failure.retry_after_s, **({"longest_s": _PAUSED_S} if paused else {}))
        if failures == 1 or paused != progress.paused:
            _log.warning("exporter %s %s: %s", self._state.name, "is paused" if paused else "will try again", error)
        retry_at_ms = now_ms + round(wait_s * 1000)
        return replace(
            progress, failures=failures, paused=paused, retry_at_ms=retry_at_ms, error=error, error_ms=now_ms
        )


def _announce(jobs: list[Job], intents: Updates, tx: Transaction) -> None:
    """Attempts for what is about to leave. A record deleted since it was read stays, and its deletion follows."""
    leaving = [job for job in jobs if job.parcels]
    live = {entry.id for entry in tx.get([job.entry.id for job in leaving]).values() if entry.sent}
    for job in leaving:
        if job.entry.sent and job.entry.id not in live:
            job.attempt, job.parcels, job.withdraws = job.stored, [], False
            intents.attempts.pop(job.key, None)
        elif job.attempt != job.stored:
            intents.attempts[job.key] = job.attempt


def _explain_refusals(jobs: list[Job]) -> str | None:
    """Put a reason that is fit to keep in each refusal. Returns the last one."""
    sharing: dict[Outcome, list[Job]] = {}
    for job in jobs:
        for outcome in {parcel.outcome for parcel in job.parcels}:
            if outcome and outcome.status in ANSWERED and outcome.status not in ("accepted", "early"):
                sharing.setdefault(outcome, []).append(job)
    text = None
    for outcome, refused in sharing.items():
        text = reason(outcome, refused)
        if outcome.status == "partial":
            text = f"{outcome.rejected} refused in its request, which does not say which: {text}"
        for job in refused:
            job.refusal = text
    return text
