"""otel-feedback as a process of its own, reached over loopback with a key."""

import json
import multiprocessing
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import grpc
import msgspec

from benchmarks import otlp
from benchmarks.connection import JSON, Connection
from benchmarks.spool import Spool, Spools
from benchmarks.subject import Query, Subject, WrongAnswer, expect, memory_mb, timed
from benchmarks.workload import FeedbackStream, Record, SpanStream
from otel_feedback.model.times import from_ms
from tests.support.clickhouse import ClickHouse

ROOT = Path(__file__).parents[1]
API = "/api/observability"
COMMAND = [sys.executable, "-m", "otel_feedback"]
_EXPORT = {
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
}
_PATIENCE_S = 120


class Setup(NamedTuple):
    """How to run one version of the server."""

    folder: Path
    spools: Spools
    store: str | None = None  # chdb, or a ClickHouse URL
    connections: int = 1
    tree: Path = ROOT  # where its code is

    @contextmanager
    def running(self, **config: Any) -> Iterator["Ours"]:
        """On a new store, which is gone afterwards."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.folder)))
            store = ["--data", str(folder / "data")]
            if self.store:
                if is_server := self.store != "chdb":
                    os.environ["OTEL_FEEDBACK_TEST_CLICKHOUSE"] = self.store
                engine = stack.enter_context(closing(ClickHouse(folder / "chdb", real=is_server)))
                store = ["--store", engine.new_url() if is_server else engine.new_url(fsync="true")]
            yield stack.enter_context(Ours(self._replace(folder=folder), store, config))


class Ours(Subject):
    tenant, spare_tenant = "bench", "spare"

    def __init__(self, setup: Setup, store: list[str], config: dict[str, Any]) -> None:
        self.folder, self.spools, self.connections, self.tree = (
            setup.folder,
            setup.spools,
            setup.connections,
            setup.tree,
        )
        self.is_release, self._store, self._earlier_peak_mb = setup.tree != ROOT, store, 0.0
        self.keys = {tenant: secrets.token_hex(16) for tenant in (self.tenant, self.spare_tenant)}
        scopes, self._metrics_key = ["write", "read", "delete"], secrets.token_hex(16)
        keys = [{"name": "bench", "key": key, "scopes": scopes, "tenant": tenant} for tenant, key in self.keys.items()]
        self.config = {"auth": {"keys": keys, "metrics_key": self._metrics_key}} | config

    def start(self) -> None:
        (config := self.folder / "config.yaml").write_text(json.dumps(self.config))
        command = [*COMMAND, "serve", "--config", str(config), "--http-port", "0", "--grpc-port", "0", *self._store]
        env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        self.process, printed = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, cwd=self.tree), ""
        while "is ready" not in printed:
            if not (line := self.process.stdout.readline()):
                raise SystemExit("otel-feedback did not start")
            printed += line
        self.grpc_port, self.http_port = (int(re.search(rf"OTLP/{p}.*:(\d+)", printed)[1]) for p in ("gRPC", "HTTP"))
        self.url = f"http://127.0.0.1:{self.http_port}"

    def stop(self) -> None:
        if self.process.poll() is None:
            self._earlier_peak_mb = self.peak_mb()
        super().stop()

    def peak_mb(self) -> float:
        """Across restarts."""
        return max(self._earlier_peak_mb, memory_mb(self.process.pid)[1])

    def settle(self) -> None:
        """The release has no summaries to wait for."""
        least, deadline = float("inf"), 0.0
        while not self.is_release and (backlog := self.metrics()["summary_backlog"]):
            if backlog != least:
                least, deadline = backlog, time.monotonic() + _PATIENCE_S
            if time.monotonic() > deadline:
                raise WrongAnswer(f"summaries stopped with {backlog:.0f} to go")
            time.sleep(min(0.1 + backlog / 10_000, 1))

    def metrics(self) -> dict[str, float]:
        """Each one's sum over its labels."""
        with Connection(self.http_port, self._metrics_key) as connection:
            text, sums = connection.call("GET", "/metrics").decode(), dict[str, float]()
        for name, value in re.findall(r"^otel_feedback_(\w+).* (\S+)$", text, re.M):
            sums[name] = sums.get(name, 0) + float(value)
        return sums

    def connect(self, tenant: str | None = None) -> Connection:
        return Connection(self.http_port, self.keys[tenant or self.tenant])

    def call(self, path: str, body: Any = None) -> tuple[float, Any]:
        """The seconds and the reply of a GET or, with a body, a POST."""
        request = ("GET", API + path) if body is None else ("POST", API + path, msgspec.json.encode(body))
        with self.connect() as connection:
            seconds, reply = timed(connection.call, *request)
        return seconds, msgspec.json.decode(reply)

    def export(self, form: str, **options: str) -> tuple[float, list[Any]]:
        """The seconds and the lines."""
        with self.connect() as connection:
            seconds, body = timed(connection.call, "GET", f"{API}/export?{urlencode({'format': form} | options)}")
        return seconds, msgspec.json.Decoder().decode_lines(body)

    def spool(self, requests: Iterable[bytes]) -> Spool:
        return Spool(self.folder, requests)

    def spool_of(self, stream: FeedbackStream | SpanStream) -> Spool:
        encode = otlp.logs if isinstance(stream, FeedbackStream) else otlp.traces
        return self.spools.get((stream.name, stream.size), _encoded(encode, stream))

    @contextmanager
    def exporting(self) -> Iterator[Callable[[str, bytes], None]]:
        """Gives a function that sends a signal's request over gRPC, and checks that all of it was accepted."""
        with grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
            calls = {signal: channel.unary_unary(method) for signal, method in _EXPORT.items()}
            key = [("authorization", f"Bearer {self.keys[self.tenant]}")]

            def export(signal: str, request: bytes) -> None:
                expect("the reply to an export", calls[signal](request, metadata=key), b"")

            yield export

    def send_grpc(self, signal: str, spool: Spool) -> float:
        with self.exporting() as export:
            return timed(spool.send, [partial(export, signal)] * self.connections)[0]

    def send_http(
        self, method: str, path: str, spool: Spool, kind: str = JSON, clients: int = 0, tenant: str | None = None
    ) -> float:
        with ExitStack() as opened:
            connections = [opened.enter_context(self.connect(tenant)) for _ in range(clients or self.connections)]
            return timed(spool.send, [partial(own.call, method, path, kind=kind) for own in connections])[0]

    def add_feedback(self, stream: FeedbackStream) -> float:
        return self.send_grpc("logs", self.spool_of(stream))

    def add_spans(self, stream: SpanStream) -> float:
        return self.send_grpc("traces", self.spool_of(stream))

    def add_rehydrated(self, batches: Iterable[list[Record]]) -> float:
        return self.send_grpc("logs", self.spool(map(otlp.logs, batches)))

    def create(self, records: Sequence[Record]) -> list[float]:
        bodies = [msgspec.json.encode({"feedback": dated(record)}) for record in records]
        with self.connect() as connection:
            return [timed(connection.call, "POST", f"{API}/feedback", body)[0] for body in bodies]

    def ask(self, queries: Sequence[Query], tenant: str | None = None) -> list[tuple[float, Any]]:
        with self.connect(tenant) as connection:
            answers = [timed(connection.call, *_request(query)) for query in queries]
        return [(seconds, msgspec.json.decode(body)) for seconds, body in answers]


def _encoded(encode: Callable[[Any], bytes], stream: FeedbackStream | SpanStream) -> Iterator[bytes]:
    """Making a large stream takes as long as storing it, so that is done on all cores."""
    if stream.batch_count < 100:
        yield from map(encode, stream)
        return
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(partial(_encode_batch, encode, stream), range(stream.batch_count), chunksize=50)


def _encode_batch(encode: Callable[[Any], bytes], stream: FeedbackStream | SpanStream, number: int) -> bytes:
    return encode(stream.batch(number))


def dated(record: Record) -> Record:
    return record | {"timestamp": from_ms(record["timestamp"])}


def _request(query: Query) -> tuple[str, str, bytes]:
    if query.route == "trace":
        return "GET", f"{API}/traces/{query.body['traceId']}", b""
    if query.route == "list":
        flat = query.body["filters"] | query.body["pagination"]
        parameters = {name: value if isinstance(value, str) else json.dumps(value) for name, value in flat.items()}
        return "GET", f"{API}/feedback?{urlencode(parameters)}", b""
    return "POST", f"{API}/feedback/{query.route}", msgspec.json.encode(query.body)
