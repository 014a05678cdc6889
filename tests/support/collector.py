"""A real Collector, built from collector-config/builder.yaml."""

import os
import signal
import socket
import subprocess
from functools import cache

import pytest

from tests.support.tools import ROOT, installing, require
from tests.support.waiting import eventually

CONFIGS = ROOT / "collector-config"
BUILDER = "go.opentelemetry.io/collector/cmd/builder@v0.165.0"


@cache
def collector_binary():
    binary, manifest = ROOT / "build" / "collector" / "otelcol-feedback", CONFIGS / "builder.yaml"
    with installing("collector"):
        if not binary.exists() or binary.stat().st_mtime < manifest.stat().st_mtime:
            go = require("go")
            binary.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run([go, "run", BUILDER, "--config", manifest], cwd=ROOT, check=True)
            binary.touch()
    return binary


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Collector:
    """Runs a config that takes its ports and queue folder from the same variables as collector.yaml."""

    def __init__(self, folder, config, **env):
        self.config, self.log_file, self.process = config, folder / "collector.log", None
        self.grpc_port, self.http_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.env = os.environ | {
            "COLLECTOR_GRPC_ENDPOINT": f"127.0.0.1:{self.grpc_port}",
            "COLLECTOR_HTTP_ENDPOINT": f"127.0.0.1:{self.http_port}",
            "COLLECTOR_QUEUE_DIR": str(folder / "queue"),
            **env,
        }

    def start(self):
        command = [collector_binary(), "--config", self.config, "--set", "service.telemetry.metrics.level=none"]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        eventually(lambda: "Everything is ready" in self.log_file.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log_file.read_text()
        return self

    def stop(self, signal_number=signal.SIGKILL):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait(60)


@pytest.fixture
def start_collector(tmp_path_factory):
    """start_collector(config_path, VARIABLE=value, ...)"""
    collectors = []

    def start(config, **env):
        collectors.append(Collector(tmp_path_factory.mktemp("collector"), config, **env))
        return collectors[-1].start()

    yield start
    for collector in collectors:
        collector.stop()
