import os
import subprocess
import sys
import zipfile

import httpx
import pytest
from playwright.sync_api import expect

from examples.demo.month import REGRESSED_MODEL
from examples.demo.script import OUTDATED_DOCUMENT
from tests.support.tools import ROOT

DEMO = [sys.executable, "-m", "examples.demo", "--grpc-port", "0", "--http-port", "0"]
PIPED = {"cwd": ROOT, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}


def test_without_a_terminal_the_demo_shows_its_result_and_leaves_nothing_behind(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "OTEL_SDK_DISABLED": "true", "HF_HOME": str(tmp_path / "hub")}
    shown = subprocess.run(DEMO, env=env, check=True, **PIPED).stdout
    assert f"complaints about {REGRESSED_MODEL}" in shown
    assert f"in common\n  Answers that used {OUTDATED_DOCUMENT}: " in shown
    assert "They agree on 8" in shown
    assert "linked" in shown and "pending" not in shown
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_demo_runs_on_a_released_store_and_when_the_model_hub_is_out_of_reach(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/data/release-0.1.0/embedded.zip") as released:
        released.extractall(data := tmp_path / "data")
    size = (data / "feedback.sqlite").stat().st_size
    env = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    shown = subprocess.run([*DEMO, "--data", data, "--themes"], env=env, check=True, **PIPED).stdout
    assert f"in common\n  Answers that used {OUTDATED_DOCUMENT}: " in shown
    assert (data / "feedback.sqlite").stat().st_size > 10 * size


@pytest.fixture
def demo_url():
    with subprocess.Popen([*DEMO, "--serve"], **PIPED) as demo:
        try:
            url = next(line for line in demo.stdout if line.startswith("Review page")).split()[-1]
            yield url
        finally:
            demo.terminate()
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)


def test_the_regression_is_found_in_three_clicks(page, demo_url, check_accessible):
    page.goto(demo_url)
    page.get_by_role("button", name="Model").click()
    worst = page.locator(".breakdown tbody tr").first
    expect(worst).to_contain_text(REGRESSED_MODEL)
    expect(page.locator(".breakdown .change.bad")).to_have_count(1)
    expect(worst).to_contain_text("▼")
    check_accessible(page)

    worst.get_by_role("link").click()
    page.get_by_role("link", name="Trace").click()
    expect(page.get_by_role("button", name=f"chat {REGRESSED_MODEL}").first).to_be_visible()
    expect(page.locator(".tool-use", has_text="Tool result")).to_be_visible()
    check_accessible(page)
