"""The real `@mastra/client-js`, in Node."""

import os
import subprocess
from pathlib import Path

from tests.api.calls import ids
from tests.support import wire
from tests.support.tools import node_project

PROJECT = Path(__file__).with_name("mastra_client")


def test_mastras_client_works_unchanged(api):
    api.send("traces", wire.traces(*wire.agent_run(), resource={"service.name": "shop"}))
    env = {"SERVER_URL": api.url, "SERVER_KEY": api.key, "TRACE_ID": wire.TRACE, "MASTRA_TELEMETRY_DISABLED": "1"}
    command = [node_project(PROJECT), "client.test.js"]
    done = subprocess.run(command, cwd=PROJECT, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ids(api.list()) == ["b", "d"]
