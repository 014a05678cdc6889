"""Fixtures. Those that depend on `new_store_url` run once on each kind of store."""

import itertools
import os

import numpy  # noqa: F401  (Hypothesis trips over a NumPy that the store's thread is still importing)
import pytest
from hypothesis import HealthCheck, settings

from otel_feedback.service.opening import open_core
from otel_feedback.store.opening import open_store
from tests.support.clickhouse import ONE_SERVER, ClickHouse
from tests.support.collector import start_collector  # noqa: F401
from tests.support.server import ALL_SCOPES, Server

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

SHARED_TENANTS = 400
STORES = os.environ.get("OTEL_FEEDBACK_TEST_STORES", "embedded,clickhouse").split(",")
SLOW_FIXTURES = {"chromium", "clickhouse", "start_collector"}
SLOW_FILES = {
    *("test_benchmark.py", "test_demo.py", "test_faults.py", "test_fuzz.py", "test_install.py", "test_javascript.py"),
    *("test_mastra_client.py", "test_openapi.py", "test_proof.py", "test_mastra.py", "test_servers.py"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever needs ClickHouse, the Collector or a browser is slow, without saying so."""
    for item in items:
        on_clickhouse = hasattr(item, "callspec") and item.callspec.params.get("new_store_url") == "clickhouse"
        if on_clickhouse or item.path.name in SLOW_FILES or not SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    server = ClickHouse(tmp_path_factory.mktemp("clickhouse"))
    yield server
    server.close()


@pytest.fixture(scope="session", params=STORES)
def new_store_url(request):
    """Makes the `--store` of a new, empty store; None is the embedded one."""
    if request.param == "embedded":
        return lambda: None
    clickhouse = request.getfixturevalue("clickhouse")
    return lambda: clickhouse.new_url(**ONE_SERVER)


@pytest.fixture
def start_server(tmp_path):
    """Starts servers, on the embedded store unless given a `store_url`, and ends them after the test."""
    servers = []

    def start(**options):
        servers.append(Server(tmp_path / f"server-{len(servers)}", **options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(start_server):
    """A server of the test's own, with no keys."""
    return start_server()


@pytest.fixture(scope="session")
def new_api(new_store_url, tmp_path_factory):
    """Gives an empty tenant on one long-lived server, which is much quicker than starting another."""
    keys = [
        {"name": "tests", "key": f"key-{n}", "scopes": ALL_SCOPES, "tenant": f"t{n}"} for n in range(SHARED_TENANTS)
    ]
    server = Server(tmp_path_factory.mktemp("shared"), new_store_url(), {"auth": {"keys": keys}}).start()
    numbers = itertools.count()
    yield lambda: server.api(f"key-{next(numbers)}")
    server.kill()


@pytest.fixture
def api(new_api):
    return new_api()


@pytest.fixture
def core(new_store_url, tmp_path):
    """The service in this process."""
    store = open_store(new_store_url(), tmp_path / "data")
    yield open_core(store)
    store.close()
