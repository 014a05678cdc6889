import itertools
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from otel_feedback.model.entry import deletion
from otel_feedback.store.embedded import EmbeddedStore, lookup
from tests.support import wire
from tests.support.server import COMMAND
from tests.support.waiting import eventually


def test_a_second_server_on_the_same_folder_is_refused(server):
    command = [*COMMAND, "serve", "--data", server.data, "--http-port", "0", "--grpc-port", "0"]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert second.returncode == 1
    assert "another otel-feedback server is using" in second.stderr


def test_after_a_kill_under_load_every_acknowledged_record_is_there_once(server):
    acknowledged, numbers = [], itertools.count()

    def send_until_killed(api):
        while True:
            ids = [f"f{next(numbers)}" for _ in range(random.choice([1, 20]))]
            try:
                api.send("logs", wire.logs(*map(wire.rating, ids)))
            except httpx.TransportError:
                return
            acknowledged.extend(ids)

    for target in 500, 1000, 1500:
        with ThreadPoolExecutor(4) as pool:
            senders = [pool.submit(send_until_killed, server.api()) for _ in range(4)]
            try:
                eventually(lambda: len(acknowledged) >= target)  # noqa: B023
            finally:
                server.kill()
        for sender in senders:
            sender.result()
        server.start()
    stored = [record["feedbackId"] for record in server.api().list()]
    assert len(stored) == len(set(stored))
    assert set(acknowledged) <= set(stored)


def test_ids_are_found_at_every_level_of_the_lookup(tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "_CAPACITIES", (50, 300))
    store = EmbeddedStore(tmp_path)
    ids = [f"id-{n}" for n in range(2000)]
    for start in range(0, len(ids), 40):
        store.write("t", lambda tx: tx.put([deletion(key, 1) for key in ids[start : start + 40]]))  # noqa: B023
    with store.read("t") as reader:
        assert reader.get([*ids, "unknown"]).keys() == set(ids)
        assert reader.db.execute("SELECT count(*) FROM entry_keys_2").get > 1000
    store.close()


def test_a_failing_write_takes_no_other_in_its_group_with_it(tmp_path):
    store = EmbeddedStore(tmp_path)

    def write(number):
        def work(tx):
            tx.put([deletion(str(number), 1)])
            if number % 2:
                raise LookupError

        store.write("t", work)

    with ThreadPoolExecutor(16) as pool:
        writes = [pool.submit(write, number) for number in range(400)]
    with pytest.raises(LookupError):
        writes[1].result()
    with store.read("t") as reader:
        assert reader.get(list(map(str, range(400)))).keys() == set(map(str, range(0, 400, 2)))
    store.close()
