"""The manual's examples, ready to run against a test's server."""

import re
import subprocess
import sys

from tests.support.tools import ROOT


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_example(code, language, server, **options):
    """Returns what it printed."""
    code = code.replace(":4318", f":{server.http_port}").replace(":4317", f":{server.grpc_port}")
    program = [sys.executable] if language == "python" else ["sh", "-e"]
    done = subprocess.run([*program, "-c", code], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
