import os
import re
import subprocess

import pytest

from otel_feedback.model import limits
from tests.support.docs import code_blocks
from tests.support.server import COMMAND
from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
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


def test_the_page_of_limits_has_the_codes_values():
    rows = dict(re.findall(r"^\| (.*) \| (.*) \|$", (ROOT / "docs/limits.md").read_text(), re.M))
    stated = {
        "An OTLP request": f"{limits.MAX_OTLP_BYTES // limits.MIB} MiB",
        "An API request": f"{limits.MAX_REQUEST_BYTES // limits.MIB} MiB",
        "Log records or spans": limits.MAX_REQUEST_ITEMS,
        "A span or log record": f"{limits.MAX_ITEM_BYTES // limits.MIB} MiB",
        "Attributes": limits.MAX_ITEM_VALUES,
        "Resources and scopes": f"{limits.MAX_REPEATED_BYTES // limits.MIB} MiB",
        "Objects and arrays": limits.MAX_REQUEST_CONTAINERS,
        "Records in a batch": limits.MAX_BATCH,
        "A record": f"{limits.MAX_RECORD_BYTES // limits.MIB} MiB",
        "An id or a type": limits.MAX_ID_CHARS,
        "Items in a list": limits.MAX_TAGS,
        "Metadata keys": limits.MAX_METADATA_KEYS,
        "Nesting": limits.MAX_NESTING,
        "Records in a page": limits.MAX_PER_PAGE,
        "Values in a filter that matches any": limits.MAX_FILTER_VALUES,
        "Values in a filter that requires all": limits.MAX_FILTER_DEMANDS,
        "Dimensions": limits.MAX_GROUP_BY,
        "Groups": limits.MAX_GROUPS,
        "All the group labels": limits.MAX_LABEL_CHARS,
        "Points": limits.MAX_POINTS,
        "Percentiles": limits.MAX_PERCENTILES,
        "A query's time": limits.MAX_QUERY_S,
        "An HTTP request's line": f"{limits.MAX_HEAD_BYTES // 1024} KiB",
        "Time for HTTP headers": limits.MAX_STALL_S,
        "Connections": limits.MAX_CONNECTIONS,
        "Exports": limits.MAX_DOWNLOADS,
    }
    for start, value in stated.items():
        [cell] = [cell for what, cell in rows.items() if what.startswith(start)]
        assert re.match(rf"{value}\b", cell.replace(",", "")), start
