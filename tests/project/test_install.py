"""The README's main job, from an install outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support import server as support
from tests.support.docs import code_blocks, run_example
from tests.support.tools import ROOT, missing, require


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_works_on_a_fresh_install(source, tmp_path, monkeypatch, start_server):
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        require("git")
        url = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else missing("this is not a git checkout")
    programs = tmp_path / "venv" / "bin"
    uv("venv", "--python", sys.executable, programs.parent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")

    uv("pip", "install", "--python", programs / "python", f"otel-feedback @ {url}")
    assert not list(programs.parent.glob("lib/*/site-packages/duckdb"))
    base = subprocess.run(["otel-feedback", "serve"], capture_output=True, text=True)
    assert "needs the server extra" in base.stderr

    uv("pip", "install", "--python", programs / "python", f"otel-feedback[server] @ {url}")
    monkeypatch.setattr(support, "COMMAND", ["otel-feedback"])
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    server = start_server()
    monkeypatch.setenv("OTEL_FEEDBACK_URL", server.url)
    run_example(code_blocks("README.md", "python")[0], "python", server)
    printed = run_example(code_blocks("README.md", "sh")[-1], "sh", server)
    assert "Wrong city" in printed
    assert "model-1" in printed
    [record] = server.api().list()
    assert (record["entityName"], record["linkStatus"]) == ("support", "linked")
    assert server.api().http.get(server.url).headers["content-type"].startswith("text/html")
