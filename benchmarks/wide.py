"""Other ways in and out, and harder reads, for otel-feedback and its release, on the side-by-side run's store."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import IO

import msgspec

from benchmarks import otlp
from benchmarks.connection import JSON, PROTOBUF
from benchmarks.destination import Destination
from benchmarks.figures import Figure
from benchmarks.ours import API, COMMAND, Ours, dated
from benchmarks.queries import UNUSUAL_READS, count
from benchmarks.side_by_side import Run
from benchmarks.subject import expect, timed
from benchmarks.workload import BATCH, FeedbackStream, Record, SpanStream

_PROGRAMS = {
    "Python alone": [sys.executable, "-c", "pass"],
    "Importing the SDK": [sys.executable, "-c", "from otel_feedback import FeedbackRecorder"],
    "Importing the client": [sys.executable, "-c", "from otel_feedback import FeedbackClient"],
    "The CLI's help": [*COMMAND, "--help"],
}
_CLIENTS = 200
_MEAN_IN_INGEST = "Mean during full ingest"
SINGLE_VOTES = f"Single votes from {_CLIENTS} clients"


class Wide:
    """LAST_STEPS run once, at the end: they change the data that the others check, or take long."""

    STEPS, LAST_STEPS = ("filters", "http", "votes", "mixed"), ("changes", "transfer", "exporter", "programs")

    def __init__(self, run: Run, ours: Ours) -> None:
        self._run, self._ours, self._plan, self._figures = run, ours, run.plan, run.figures
        self._size = min(run.plan.feedback.size // 20 + 1, 100_000)

    def page(self) -> None:
        """In Chromium. It prints a table of its own."""
        from benchmarks.page_load import measure_own  # only this step needs Playwright

        if not self._ours.is_release:
            measure_own(self._ours, min(self._plan.repeats, 3))

    def filters(self) -> None:
        self._run.note_reads(UNUSUAL_READS)

    def http(self) -> None:
        for name, kind in ("protobuf", PROTOBUF), ("JSON", JSON):
            feedback, spans = self._run.new_feedback(self._size), self._run.new_spans(self._size)
            seconds = self._send_otlp("logs", feedback, kind)
            self._run.note_feedback(f"Feedback over OTLP/HTTP, {name}", feedback, seconds)
            seconds = self._send_otlp("traces", spans, kind)
            self._run.note_spans(f"Spans over OTLP/HTTP, {name}", spans, seconds)
        feedback = self._run.new_feedback(self._size)
        spool = self._ours.spool(msgspec.json.encode({"feedback": [*map(dated, batch)]}) for batch in feedback)
        seconds = self._ours.send_http("POST", f"{API}/feedback/batch", spool)
        self._run.note_feedback("Feedback by the API's batch create", feedback, seconds)

    def votes(self) -> None:
        feedback, now = self._run.new_feedback(self._size // 4 + _CLIENTS), time.time_ns()
        spool = self._ours.spool(otlp.logs([record], now) for batch in feedback for record in batch)
        seconds = self._ours.send_http("POST", "/v1/logs", spool, PROTOBUF, _CLIENTS)
        self._run.note_feedback(SINGLE_VOTES, feedback, seconds)

    def mixed(self) -> None:
        feedback, source, asked = self._run.new_feedback(2 * self._size), self._run.queries(_MEAN_IN_INGEST), []
        spool = self._ours.spool_of(feedback)
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self._ours.send_grpc, "logs", spool)
            while not (asked and sending.done()):
                query = source.mean()
                asked.append((query, *self._ours.ask([query])[0]))
        self._run.note_feedback("Feedback in batches, while reading", feedback, sending.result())
        for query, _, answer in asked[:: len(asked) // self._plan.repeats + 1]:
            self._plan.truth.check(query, answer)
        self._figures.note_latency(_MEAN_IN_INGEST, [seconds for _, seconds, _ in asked])

        singles, seconds = self._run.new_feedback(min(self._plan.repeats, BATCH)), []
        for total, record in enumerate(singles.batch(0), 1):
            self._ours.create([record])
            seconds.append(self._run.until_counted(total, timestamp=singles.window))
        self._figures.note_latency("A page right after a write", seconds)

    def changes(self) -> None:
        """Of old records, scattered over the whole store."""
        stream, now = self._plan.feedback, time.time_ns()
        scattered = (record for batch in stream for record in batch[:: max(1, stream.size // self._size)])
        changed = (record | {"value": 1, "feedbackSource": "changed"} for record in scattered)
        ids: list[list[str]] = []

        def replacing() -> Iterator[bytes]:
            for batch in _batched(changed):
                ids.append([record["feedbackId"] for record in batch])
                yield otlp.logs(batch, now)

        seconds, total = self._ours.send_grpc("logs", self._ours.spool(replacing())), sum(map(len, ids))
        seconds += self._run.until_counted(total, feedbackSource="changed")
        self._figures.note("Changed votes", Figure(total / seconds, "/s"))
        spool = self._ours.spool(msgspec.json.encode({"feedbackIds": own}) for own in ids)
        seconds = self._ours.send_http("DELETE", f"{API}/feedback", spool)
        seconds += self._run.until_counted(stream.size - total, timestamp=stream.window)
        self._figures.note("Deletions", Figure(total / seconds, "/s"))

    def transfer(self) -> None:
        """Through the CLI, as users do it. The import takes the export's first lines into an empty tenant."""
        ours, total = self._ours, self._total(self._ours.tenant)
        whole, part = ours.folder / "export.jsonl", ours.folder / "import.jsonl"

        def command(name: str, tenant: str) -> list[str]:
            return [*COMMAND, name, "--url", ours.url, "--key", ours.keys[tenant]]

        with whole.open("wb") as file:
            seconds, _ = timed(partial(self._program, command("export", ours.tenant), stdout=file))
        with whole.open("rb") as file:
            lines = list(islice(file, self._size))
            expect("exported lines", len(lines) + sum(1 for _ in file), total)
        self._figures.note("Export to JSONL", Figure(total / seconds, "/s"))
        whole.unlink()
        part.write_bytes(b"".join(lines))
        seconds, _ = timed(self._program, [*command("import", ours.spare_tenant), str(part)])
        counting_s, imported = timed(self._total, ours.spare_tenant)
        expect("imported records", imported, len(lines))
        self._figures.note("Import from JSONL", Figure(imported / (seconds + counting_s), "/s"))

    def exporter(self) -> None:
        """A new OTLP exporter is asked for all that is stored."""
        ours, total = self._ours, self._total(self._ours.tenant)
        with Destination() as destination:
            ours.stop()
            # Most of this feedback has no stored trace, and would otherwise be held back for one.
            exporter = {"endpoint": destination.url, "tenant": ours.tenant, "wait_for_trace_s": 0}
            ours.config["exporters"] = {"otlp_http": exporter}
            ours.start()
            with ours.connect() as connection:
                seconds, _ = timed(connection.call, "POST", f"{API}/exporters/otlp_http/backfill", b"{}")
            seconds += timed(destination.wait_for, total)[0]
            ours.stop()
        expect("exported records", destination.received, total)
        self._figures.note("Exporter catch-up", Figure(total / seconds, "/s"))
        del ours.config["exporters"]
        ours.start()

    def programs(self) -> None:
        for name, command in _PROGRAMS.items():
            seconds = [timed(self._program, command)[0] for _ in range(min(self._plan.repeats, 9))]
            self._figures.note(name, Figure(1000 * statistics.median(seconds), "ms"))

    def _program(self, command: list[str], stdout: int | IO[bytes] = subprocess.DEVNULL) -> None:
        subprocess.run(command, cwd=self._ours.tree, stdout=stdout, check=True)

    def _total(self, tenant: str) -> int:
        [(_, answer)] = self._ours.ask([count()], tenant)
        return int(answer["pagination"]["total"])

    def _send_otlp(self, signal: str, stream: FeedbackStream | SpanStream, kind: str) -> float:
        spool = self._ours.spool_of(stream)
        if kind == JSON:
            spool = self._ours.spools.get((stream.name, kind), map(partial(otlp.as_json, signal), spool))
        return self._ours.send_http("POST", f"/v1/{signal}", spool, kind)


def _batched(records: Iterator[Record]) -> Iterator[list[Record]]:
    return iter(lambda: list(islice(records, BATCH)), [])
