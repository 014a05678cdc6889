"""Real server processes on loopback, and a thin way to call them."""

import re
import signal
import subprocess
import sys
from urllib.parse import quote

import grpc
import httpx
import yaml

from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "otel_feedback"]
ALL_SCOPES = ["write", "read", "review", "delete"]
EXPORT_METHODS = {
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
}


class Server:
    """`otel-feedback serve` on free ports, which it keeps when started again."""

    def __init__(self, folder, store_url=None, config=None, args=(), env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.data, self.log_file, self.config_file = folder / "data", folder / "server.log", folder / "config.yaml"
        self.config, self.env = config or {}, env
        self.args = [*(["--store", store_url] if store_url else ["--data", str(self.data)]), *args]
        self.http_port = self.grpc_port = 0
        self.process = None

    @property
    def url(self):
        return f"{'https' if 'tls' in self.config else 'http'}://127.0.0.1:{self.http_port}"

    @property
    def grpc_target(self):
        return f"127.0.0.1:{self.grpc_port}"

    @property
    def log(self):
        return self.log_file.read_text()

    def start(self):
        self.config_file.write_text(yaml.safe_dump(self.config))
        ports = ["--http-port", str(self.http_port), "--grpc-port", str(self.grpc_port)]
        with self.log_file.open("a") as log:
            start = log.tell()
            command = [*COMMAND, "serve", "--config", str(self.config_file), *ports, *self.args]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        eventually(lambda: "is ready" in self.log[start:] or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.log[start:]
        self.grpc_port = int(re.search(r"OTLP/gRPC.*:(\d+)", self.log[start:])[1])
        self.http_port = int(re.search(r"OTLP/HTTP.*:(\d+)", self.log[start:])[1])
        return self

    def stop(self, signal_number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal_number)
        return self.process and self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def api(self, key=None):
        return Api(self, key)


class Api:
    """One caller's view of a server. `http` makes raw calls below /api/observability."""

    def __init__(self, server, key=None):
        self.server, self.key, self.url = server, key, server.url
        self.headers = {"authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=f"{self.url}/api/observability", headers=self.headers, timeout=60, verify=False
        )

    def call(self, method, path, body=None, **params):
        reply = self.http.request(method, path, json=body, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def create(self, **fields):
        """Returns the id."""
        body = {"feedback": {"feedbackType": "rating", "value": 5, **fields}}
        return self.call("POST", "/feedback", body)["data"]["feedbackId"]

    def get(self, feedback_id):
        return self.call("GET", f"/feedback/{quote(feedback_id, safe='')}")["feedback"]

    def list(self, **params):
        """Every page."""
        records, page = [], {"pagination": {"hasMore": True, "page": -1}}
        while page["pagination"]["hasMore"]:
            page = self.call("GET", "/feedback", perPage=100, page=page["pagination"]["page"] + 1, **params)
            records += page["feedback"]
        return records

    def total(self, **params):
        return self.call("GET", "/feedback", perPage=1, **params)["pagination"]["total"]

    def post_otlp(self, signal_name, body, **headers):
        headers = {"content-type": "application/x-protobuf"} | {k.replace("_", "-"): v for k, v in headers.items()}
        return self.http.post(f"{self.url}/v1/{signal_name}", content=body, headers=headers)

    def send(self, signal_name, body):
        """OTLP/HTTP that must be accepted whole."""
        reply = self.post_otlp(signal_name, body)
        assert (reply.status_code, reply.content) == (200, b""), reply.content

    def send_grpc(self, signal_name, body, **options):
        """The serialized reply."""
        with grpc.insecure_channel(self.server.grpc_target) as channel:
            call = channel.unary_unary(EXPORT_METHODS[signal_name])
            return call(body, metadata=list(self.headers.items()), timeout=60, **options)
