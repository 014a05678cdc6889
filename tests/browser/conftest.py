import os
import subprocess
import sys

import pytest
import yaml

from tests.support.browser import chromium, new_page, page  # noqa: F401
from tests.support.firefox import firefox  # noqa: F401
from tests.support.tools import ROOT

CHAT = ROOT / "examples/chat"


@pytest.fixture
def chat(start_server):
    """The example app and a server with the example's configuration. Gives the app's URL and the server."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")} | {"FEEDBACK_SIGNING_KEY": "s" * 32}
    env["OTEL_EXPORTER_OTLP_TRACES_TIMEOUT"] = "1"  # so that a short outage outlasts the stock exporter's retries
    server = start_server(config=yaml.safe_load((CHAT / "otel-feedback.yaml").read_text()), env=env)
    command = [sys.executable, CHAT / "app.py", "--server", server.url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as app:
        try:
            yield app.stdout.readline().split()[-1], server
        finally:
            app.kill()
