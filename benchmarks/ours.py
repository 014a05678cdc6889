"""otel-feedback as a process of its own, reached over loopback with a key."""

import json
import multiprocessing
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import grpc
import msgspec

from benchmarks import otlp
from benchmarks.connection import JSON, Connection
from benchmarks.spool import Spool
from benchmarks.subject import Query, Subject, expect, timed
from benchmarks.workload import FeedbackStream, Record, Span, SpanStream
from otel_feedback.model.times import from_ms

API = "/api/observability"
COMMAND = [sys.executable, "-m", "otel_feedback"]
_EXPORT = {
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
}


class Ours(Subject):
    def __init__(self, folder: Path, store_url: str | None, connections: int) -> None:
        self.folder, self.connections = folder, connections
        self._store = ["--store", store_url] if store_url else ["--data", str(folder / "data")]
        # New tenants each run, so that a ClickHouse that was used before still gives the right answers.
        self.tenant, self.spare_tenant = (f"bench-{secrets.token_hex(4)}" for _ in range(2))
        self.keys = {tenant: secrets.token_hex(16) for tenant in (self.tenant, self.spare_tenant)}
        scopes = ["write", "read", "delete"]
        keys = [{"name": "bench", "key": key, "scopes": scopes, "tenant": tenant} for tenant, key in self.keys.items()]
        self.config: dict[str, Any] = {"auth": {"keys": keys}}

    def start(self) -> None:
        (config := self.folder / "config.yaml").write_text(json.dumps(self.config))
        command = [*COMMAND, "serve", "--config", str(config), "--http-port", "0", "--grpc-port", "0", *self._store]
        env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        self.process, printed = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env), ""
        while "is ready" not in printed:
            if not (line := self.process.stdout.readline()):
                raise SystemExit("otel-feedback did not start")
            printed += line
        self.grpc_port, self.http_port = (int(re.search(rf"OTLP/{p}.*:(\d+)", printed)[1]) for p in ("gRPC", "HTTP"))

    def connect(self, tenant: str | None = None) -> Connection:
        return Connection(self.http_port, self.keys[tenant or self.tenant])

    def spool(self, requests: Iterable[bytes]) -> Spool:
        return Spool(self.folder, requests)

    def send_grpc(self, signal: str, spool: Spool) -> float:
        with grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
            export, key = channel.unary_unary(_EXPORT[signal]), [("authorization", f"Bearer {self.keys[self.tenant]}")]

            def send(request: bytes) -> None:
                expect("the reply to an export", export(request, metadata=key), b"")

            return timed(spool.send, [send] * self.connections)[0]

    def send_http(
        self, method: str, path: str, spool: Spool, kind: str = JSON, clients: int = 0, tenant: str | None = None
    ) -> float:
        with ExitStack() as opened:
            connections = [opened.enter_context(self.connect(tenant)) for _ in range(clients or self.connections)]
            return timed(spool.send, [partial(own.call, method, path, kind=kind) for own in connections])[0]

    def add_feedback(self, batches: Iterable[list[Record]]) -> float:
        return self.send_grpc("logs", self.spool(_encoded(otlp.logs, batches)))

    def add_spans(self, batches: Iterable[list[Span]]) -> float:
        return self.send_grpc("traces", self.spool(_encoded(otlp.traces, batches)))

    def create(self, records: Sequence[Record]) -> list[float]:
        bodies = [msgspec.json.encode({"feedback": dated(record)}) for record in records]
        with self.connect() as connection:
            return [timed(connection.call, "POST", f"{API}/feedback", body)[0] for body in bodies]

    def ask(self, queries: Sequence[Query], tenant: str | None = None) -> list[tuple[float, Any]]:
        with self.connect(tenant) as connection:
            answers = [timed(connection.call, *_request(query)) for query in queries]
        return [(seconds, msgspec.json.decode(body)) for seconds, body in answers]


def _encoded(encode: Callable[[Any], bytes], batches: Iterable[Any]) -> Iterator[bytes]:
    """Making a large stream takes as long as storing it, so that is done on all cores."""
    if not isinstance(batches, FeedbackStream | SpanStream) or batches.batch_count < 100:
        yield from map(encode, batches)
        return
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(partial(_encode_batch, encode, batches), range(batches.batch_count), chunksize=50)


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
