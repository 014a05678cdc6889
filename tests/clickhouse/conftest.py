import pytest

from otel_feedback.service import opening
from otel_feedback.store.opening import open_store


@pytest.fixture
def open_core(tmp_path):
    """Opens a service in this process; several on one URL are several servers. None is the embedded store."""
    cores = []

    def open_one(url):
        cores.append(opening.open_core(open_store(url, tmp_path / "data")))
        return cores[-1]

    yield open_one
    for core in cores:
        core.store.close()
