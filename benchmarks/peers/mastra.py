"""Mastra, called in process by mastra.js. No network, parsing or validation is in its times, which favours it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from benchmarks.otlp import plain_attributes
from benchmarks.subject import Query, Subject
from benchmarks.workload import FeedbackStream, Record, Span, SpanStream

_HERE = Path(__file__).parent
_LEAST_NODE = 22
_FILLING_CONNECTIONS = 4
_SPAN_TYPES = {"invoke_agent": "agent_run", "chat": "model_generation", "execute_tool": "tool_call"}


def install_mastra(node: str | None) -> str:
    """Returns the Node to run it with."""
    if not shutil.which("npm"):
        raise SystemExit("Mastra needs npm; install Node, or pass --peers none")
    if node is None and _major_version(node := "node") < _LEAST_NODE:
        fetch = ["npx", "--yes", "--loglevel=error", f"--package=node@{_LEAST_NODE}", "node", "-p", "process.execPath"]
        node = subprocess.check_output(fetch, text=True).strip()
    if _major_version(node) < _LEAST_NODE:
        raise SystemExit(f"Mastra needs Node {_LEAST_NODE} or later; name one with --node")
    flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
    subprocess.run(["npm", "install", *flags], cwd=_HERE, check=True, stdout=subprocess.DEVNULL)
    return node


def filled_store(folder: Path, node: str, feedback: FeedbackStream, spans: SpanStream) -> Path:
    """Filling takes minutes, so the file is kept for later runs."""
    packages = xxh3_64_hexdigest((_HERE / "package.json").read_bytes())
    kept = folder / f"mastra-{packages}-{feedback.workload.seed}-{feedback.size}-{spans.size}.duckdb"
    if not kept.exists():
        with tempfile.TemporaryDirectory(dir=folder) as own:
            with Mastra(file := Path(own, "mastra.duckdb"), node, _FILLING_CONNECTIONS) as mastra:
                mastra.add_feedback(feedback)
                mastra.add_spans(spans)
            file.rename(kept)
    return kept


class Mastra(Subject):
    most_rehydrated = 500  # it looks up one trace for each, so more would only take longer

    def __init__(self, file: Path, node: str, connections: int) -> None:
        self._command = [node, str(_HERE / "mastra.js"), str(file), str(connections)]
        self._batches_at_once = 4 * connections

    def start(self) -> None:
        env = os.environ | {"MASTRA_TELEMETRY_DISABLED": "1"}
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
        )
        self._reply()

    def stop(self) -> None:
        self.process.communicate()  # at the end of its input it closes the store

    def add_feedback(self, stream: FeedbackStream) -> float:
        return self._send("feedback", stream)

    def add_spans(self, stream: SpanStream) -> float:
        return self._send("spans", ([*map(_span_record, batch)] for batch in stream))

    def add_rehydrated(self, batches: Iterable[list[Record]]) -> float:
        return self._send("rehydrate", batches)

    def create(self, records: Sequence[Record]) -> list[float]:
        return [seconds for seconds, _ in self._call("create", records)]

    def ask(self, queries: Sequence[Query]) -> list[tuple[float, Any]]:
        return list(self._call("ask", queries))

    def _send(self, command: str, batches: Iterable[list[Any]]) -> float:
        rest = iter(batches)
        return sum(self._call(command, some)[0] for some in iter(lambda: [*islice(rest, self._batches_at_once)], []))

    def _call(self, command: str, argument: Any) -> Any:
        print(msgspec.json.encode([command, argument]).decode(), file=self.process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> Any:
        if not (line := self.process.stdout.readline()):
            raise SystemExit("Mastra stopped")
        return msgspec.json.decode(line)


def _major_version(node: str) -> int:
    return int(subprocess.check_output([node, "--version"], text=True)[1:].partition(".")[0])


def _span_record(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": f"{span.operation} {span.agent}",
        "spanType": _SPAN_TYPES[span.operation],
        "isEvent": False,
        "startedAt": span.start_ms,
        "endedAt": span.end_ms,
        "entityType": "agent",
        "entityName": span.agent,
        "userId": span.user,
        "serviceName": "assistant",
        "environment": "production",
        "attributes": plain_attributes(span),
        "input": [{"role": "user", "content": span.input}],
        "output": {"text": span.output},
    }
