import os
import re
import subprocess

import pytest

from tests.support.docs import code_blocks
from tests.support.server import COMMAND
from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_example_configuration_is_valid(tmp_path):
    (tmp_path / "config.yaml").write_text(code_blocks("docs/configuration.md", "yaml")[0])
    env = os.environ | {"CHAT_KEY": "a" * 32, "REVIEW_KEY": "b" * 32, "POSTHOG_API_KEY": "phc_test"}
    command = [*COMMAND, "serve", "--check", "--config", tmp_path / "config.yaml"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "posthog" in done.stdout
