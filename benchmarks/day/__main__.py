"""Runs the planned user's day, 1M real answers and 50,000 votes, at a multiple of its rate, and says if it kept up."""

import argparse
import base64
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.day.dashboard import Dashboard, open_dashboard
from benchmarks.day.senders import Senders
from benchmarks.destination import OtlpIds, Webhook
from benchmarks.ours import Ours, Setup
from benchmarks.real.traffic import PLANNED_PER_SECOND, Traffic
from benchmarks.real.work import check_vote
from benchmarks.spool import Spools
from benchmarks.subject import WrongAnswer, expect, memory_mb
from benchmarks.workload import Workload

# The most seconds that each may be behind. Pruning runs once a minute, and exporters wait 30 s for a late trace.
_MOST_BEHIND_S = {"senders": 10, "summaries": 60, "exporters": 60, "themes": 120, "retention": 150}
_MOST_GROWTH = 1.1  # of memory, from the run's second quarter to its last
_DRAIN_S = 120


class Sample(NamedTuple):
    minute: float
    memory_mb: float
    disk_mb: float
    behind_s: dict[str, float]
    dashboard_ms: list[float]

    def line(self) -> str:
        behind = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.behind_s.items())
        times = self.dashboard_ms
        page = f"{len(times)} requests" + (f", median {median(times):.0f} ms, most {max(times):.0f}" if times else "")
        sizes = f"memory {self.memory_mb:.0f} MB, disk {self.disk_mb:,.0f} MB"
        return f"{self.minute:5.1f} min: {sizes}; seconds behind: {behind}; dashboard: {page}"


class Day:
    def __init__(self, ours: Ours, dashboard: Dashboard, traffic: Traffic, retention_s: int) -> None:
        self._ours, self._dashboard, self._traffic, self._retention_s = ours, dashboard, traffic, retention_s
        self._senders, self._began = Senders(ours, traffic), time.monotonic()
        self._samples: list[Sample] = []

    def run(self, every_s: float) -> None:
        with ThreadPoolExecutor() as pool:
            try:
                sending = [pool.submit(self._senders.send_traces), pool.submit(self._senders.send_votes)]
                length_s = self._traffic.size / self._traffic.per_second
                for count in range(1, round(length_s / every_s) + 1):
                    self._dashboard.watch(self._began + count * every_s - time.monotonic())
                    self._samples.append(self._sample())
                    print(self._samples[-1].line(), flush=True)
                    for failed in (own for own in sending if own.done()):
                        failed.result()
                for own in sending:
                    own.result(_DRAIN_S)
            finally:
                self._senders.stopping.set()

    def verdicts(self, otlp: OtlpIds, webhook: Webhook) -> Iterator[tuple[bool, str]]:
        samples, votes = self._samples, self._senders.votes
        quarter = max(len(samples) // 4, 1)
        early, late = (
            median(s.memory_mb for s in part) for part in (samples[: 2 * quarter][-quarter:], samples[-quarter:])
        )
        sizes = f"{early:.0f} MB in the second quarter, {late:.0f} in the last, {self._ours.peak_mb():.0f} at its peak"
        yield late <= _MOST_GROWTH * early, f"memory levelled off: {sizes}"
        for name, limit in _MOST_BEHIND_S.items():
            most = max(sample.behind_s[name] for sample in samples)
            yield most <= limit, f"{name} kept up: at most {most:.1f} s behind, of {limit} allowed"
        times, failures = sorted(ms for s in samples for ms in s.dashboard_ms) or [0], self._dashboard.failures
        spread = f"median {median(times):.0f} ms, 95th percentile {times[int(0.95 * len(times))]:.0f} ms"
        yield (
            bool(samples[-1].dashboard_ms) and not failures,
            f"the dashboard was answered: {spread} {failures[:3] or ''}",
        )

        deadline = time.monotonic() + _DRAIN_S
        while not votes.keys() <= otlp.ids & webhook.ids and time.monotonic() < deadline:
            time.sleep(0.5)
        self._ours.settle()
        yield _holds(self._check_answers, f"all {self._traffic.size:,} answers were counted, pruned or not")
        yield _holds(self._check_votes, f"all {len(votes):,} votes were counted, and linked with the right facts")
        for name, destination in ("over OTLP", otlp), ("to the webhook", webhook):
            yield destination.ids == votes.keys(), f"every vote was exported {name}: {len(destination.ids):,}"
        rules = self._ours.call("/alerts")[1]["rules"]
        yield not any(r["lastError"] for r in rules), f"the alert rule ran: {webhook.events['alert.fired']} fired"

    def _sample(self) -> Sample:
        """A backlog is given as the time in which that much arrives."""
        ours, senders, elapsed_s = self._ours, self._senders, time.monotonic() - self._began
        metrics = ours.metrics()
        behind_s = {
            "senders": max((senders.late_s.popleft() for _ in range(len(senders.late_s))), default=0),
            "summaries": metrics["summary_backlog"] / self._traffic.per_second,
            "exporters": max(own["lagSeconds"] for own in ours.call("/exporters")[1]["exporters"]),
            "themes": ours.call("/feedback/themes", {})[1]["pending"] * elapsed_s / max(senders.comments, 1),
            "retention": self._overdue_s(),
        }
        sizes = memory_mb(ours.process.pid)[0], metrics["store_bytes"] / 1e6
        return Sample(elapsed_s / 60, *sizes, behind_s, self._dashboard.take_times_ms())

    def _overdue_s(self) -> float:
        """How long ago the oldest unrated trace should have gone."""
        prunable = self._senders.prunable
        while prunable and self._ours.call(f"/review/trace-size/{prunable[0][1]}")[1]["bytes"] is None:
            prunable.popleft()
        return max(time.monotonic() - prunable[0][0] - self._retention_s, 0) if prunable else 0

    def _check_answers(self) -> None:
        [total] = self._ours.call("/answers/breakdown", {})[1]["groups"]
        wanted = self._traffic.size, len(self._senders.rated)
        expect("answers, and those that are rated", (total["answers"], total["rated"]), wanted)

    def _check_votes(self) -> None:
        votes, records = self._senders.votes, self._ours.export("jsonl")[1]
        counted = self._ours.call("/feedback/aggregate", {"feedbackType": "thumbs", "aggregation": "count"})[1]["value"]
        expect("votes counted and stored", (counted, len(records)), (len(votes), len(votes)))
        for record in records:
            check_vote(record, self._traffic.answer(votes[record["feedbackId"]]))


def _holds(check: Callable[[], None], claim: str) -> tuple[bool, str]:
    try:
        check()
    except WrongAnswer as error:
        return False, f"{claim}: {error}"
    return True, claim


def _config(otlp: OtlpIds, webhook: Webhook, retention_s: int) -> dict[str, Any]:
    hook = {"url": webhook.url, "secret": f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"}
    own = {"tenant": Ours.tenant}
    return {
        "retention": {"unrated_traces": f"{retention_s}s"},
        "exporters": {"otlp_http": own | {"endpoint": otlp.url}, "webhook": own | hook},
        "alerts": {"thumbs": own | {"type": "thumbs", "webhook": hook}},
        "themes": {},
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.day", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=60)
    add("--rate", type=float, default=10, help="as a multiple of the planned one (10)")
    add("--every", type=float, default=60, metavar="SECONDS", help="between lines (60)")
    add("--seed", type=int, default=1)
    add("--store", metavar="chdb|URL", help="as for `python -m benchmarks` (embedded)")
    add("--folder", type=Path, default="build", help="on the disk to measure (build)")
    options = parser.parse_args()
    if not (options.rate > 0 and 0 < options.every <= 60 * options.minutes):
        parser.error("--rate and --every must be above 0, and the run at least as long as --every")
    per_second, retention_s = options.rate * PLANNED_PER_SECOND, max(round(options.minutes * 5), 20)  # a twelfth
    traffic = Traffic(Workload(options.seed), int(60 * options.minutes * per_second), per_second=per_second)
    traffic.resized(min(traffic.size, 5000)).span_count()  # makes the templates before the clock starts
    print(f"{traffic.size:,} answers at {per_second:.0f} a second; unrated traces are kept for {retention_s} s")
    options.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="day-", dir=options.folder.resolve()) as folder,
        OtlpIds() as otlp,
        Webhook() as webhook,
        Setup(Path(folder), Spools(Path(folder)), options.store).running(**_config(otlp, webhook, retention_s)) as ours,
        open_dashboard(ours) as dashboard,
    ):
        day = Day(ours, dashboard, traffic, retention_s)
        day.run(options.every)
        verdicts = list(day.verdicts(otlp, webhook))
    print(*(f"{'yes' if holds else 'NO '}  {claim}" for holds, claim in verdicts), sep="\n")
    raise SystemExit(not all(holds for holds, _ in verdicts))


if __name__ == "__main__":
    main()
