"""The short form of `python -m tests.operations.faults`, whose steps assert as they go."""

import sys

import pytest

from tests.operations import faults
from tests.operations.load import Load

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the faults need Linux")]


def test_kills_and_a_damaged_index_lose_double_and_bring_back_nothing(tmp_path):
    assert list(faults.kills(tmp_path, seed=1, count=5))
    assert "rebuilding the query index" in (tmp_path / "server.log").read_text()


@pytest.mark.parametrize("mounted", [True, False], ids=["a tmpfs", "a file size limit"])
def test_a_full_disk_is_refused_retryably_shows_in_readiness_and_loses_nothing(tmp_path, mounted):
    assert list(faults.full_disk(tmp_path, seed=1, mounted=mounted))


def test_deleting_frees_a_disk_that_is_full(tmp_path):
    assert list(faults.filling_disk(tmp_path))


def test_large_traces_are_erased_and_pruned_in_bounded_memory(tmp_path, new_store_url):
    assert list(faults.large_traces(tmp_path, 40, new_store_url()))


def test_votes_on_large_traces_are_linked_and_exported_in_bounded_memory(tmp_path):
    assert list(faults.rated_large_traces(tmp_path, votes=100, traces=30))


def test_slow_clients_stop_no_one_and_memory_stays_flat(tmp_path):
    assert list(faults.slow_clients(tmp_path, seed=1, requests=300))


def test_the_ledger_notices_a_loss(server):
    load = Load(server, seed=1)
    load.senders[0].step()
    server.api().call("DELETE", "/feedback", {"feedbackIds": list(load.senders[0].values)[:1]})
    with pytest.raises(AssertionError, match="acknowledged and lost"):
        load.check()
