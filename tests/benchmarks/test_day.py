"""The day's run, for a few seconds. Whether it kept up depends on the machine; whether it lost anything does not."""

import subprocess
import sys

import pytest

from tests.support.tools import ROOT, require


@pytest.mark.slow
def test_every_vote_is_counted_linked_and_exported(tmp_path):
    require("chromium")
    options = ["--minutes", "0.2", "--every", "3", "--rate", "1", "--folder", tmp_path]
    done = subprocess.run([sys.executable, "-m", "benchmarks.day", *options], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.count("seconds behind") == 4, done.stderr
    for claim in "all 138 answers", "all 6 votes", "every vote was exported over OTLP", "every vote was exported to":
        assert f"yes  {claim}" in done.stdout, done.stdout + done.stderr
    assert not any(tmp_path.iterdir())
