"""The real Phoenix server, on loopback and with its telemetry off."""

import os
import subprocess

import httpx

from tests.support.collector import free_port
from tests.support.tools import python_project
from tests.support.waiting import eventually
from tests.support.wire import traces

# Its gRPC port has no setting for loopback, and these tests do not need it.
SERVE = """
import runpy
from phoenix.server.grpc_server import GrpcServer

async def stay_closed(*_):
    pass

GrpcServer.__aenter__ = GrpcServer.__aexit__ = stay_closed
runpy.run_module("phoenix.server.main", run_name="__main__")
"""


class Phoenix:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._python = python_project("phoenix", "arize-phoenix==20.26.*", "opentelemetry-sdk==1.45.*")
        self.endpoint = f"http://127.0.0.1:{self._port}"
        self.http = httpx.Client(base_url=f"{self.endpoint}/v1", timeout=60)

    def start(self):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PHOENIX_", "OTEL_"))}
        env |= {"PHOENIX_WORKING_DIR": str(self._folder), "PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(self._port)}
        env |= dict.fromkeys(("PHOENIX_TELEMETRY_ENABLED", "PHOENIX_ALLOW_EXTERNAL_RESOURCES"), "false")
        log = self._folder / "phoenix.log"
        with log.open("a") as output:
            self.process = subprocess.Popen([self._python, "-c", SERVE, "serve"], env=env, stdout=output, stderr=output)

        def is_ready():
            assert self.process.poll() is None, log.read_text()
            try:
                return self.http.get("/projects").is_success
            except httpx.TransportError:
                return False

        eventually(is_ready, 600)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def add(self, project, *spans):
        """Returns once it has stored them."""
        headers = {"content-type": "application/x-protobuf", "x-project-name": project}
        self.http.post("/traces", content=traces(*spans), headers=headers).raise_for_status()
        eventually(lambda: {span.span_id.hex() for span in spans} <= self.span_ids(project), 120)

    def span_ids(self, project):
        found = self.http.get(f"/projects/{project}/spans", params={"limit": 1000})
        return {span["context"]["span_id"] for span in found.json()["data"]} if found.is_success else set()

    def annotations(self, project, kind, *ids):
        found = self.http.get(f"/projects/{project}/{kind}_annotations", params={f"{kind}_ids": ids, "limit": 10_000})
        return [] if found.status_code == 404 else found.raise_for_status().json()["data"]
