"""Deleted text leaves every file of the embedded store."""

import random

import pytest

from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import deletes
from otel_feedback.service.write import ingest
from otel_feedback.store.embedded import EmbeddedStore
from tests.operations.bytes_on_disk import found_in
from tests.support import wire
from tests.support.waiting import eventually

SECRET = rb"secret-\d{5}"


def churn(folder):
    """Write, resize and delete records and traces of mixed sizes. Returns the secrets still stored."""
    core, chance, live = Core(EmbeddedStore(folder)), random.Random(1), set()

    def text(number):
        return f"secret-{number:05} " * chance.choice([1, 5, 20, 60, 60, 500])

    def rating(number):
        return wire.rating(
            f"f{number}", 1, {"gen_ai.evaluation.explanation": text(number), "feedback.action": "replace"}
        )

    for start in range(1, 3000, 200):
        new = range(start, start + 200)
        ingest.receive_logs(core, "t", wire.logs(*map(rating, [*new, *chance.sample(sorted(live), len(live) // 4)])))
        spans = [wire.span(wire.ROOT_SPAN, {"input": text(n)}, f"{n:032x}") for n in new]
        ingest.receive_spans(core, "t", wire.traces(*spans))
        live.update(new)
        gone = chance.sample(sorted(live), len(live) // 3)
        deletes.delete_feedback(core, "t", DeleteRequest([f"f{n}" for n in gone]))
        deletes.delete_traces(core, "t", DeleteTracesRequest([f"{n:032x}" for n in gone]))
        live.difference_update(gone)
    core.store.close()
    return {b"secret-%05d" % number for number in live}


def test_after_heavy_churn_only_live_text_is_on_disk(tmp_path):
    live = churn(tmp_path)
    assert found_in(tmp_path, SECRET) == live


@pytest.mark.parametrize("crash", [False, True])
def test_a_running_server_removes_deleted_and_replaced_text_within_a_minute(server, crash):
    api, prompt = server.api(), {"input": "secret-00001 " * 50}
    api.send("traces", wire.traces(*wire.agent_run(attributes=prompt)))
    api.create(traceId=wire.TRACE, comment="secret-00002", tags=["secret-00003"], metadata={"k": "secret-00004"})
    api.create(feedbackId="gone", value="secret-00005")
    kept = api.get(api.create(feedbackId="edited", comment="secret-00006"))
    assert api.total(comment="secret") == 2
    assert len(found_in(server.data, SECRET)) == 6
    api.call("POST", "/traces/delete", {"traceIds": [wire.TRACE]})
    api.call("DELETE", "/feedback", {"feedbackIds": ["gone"]})
    api.call("PUT", "/feedback/edited", {"feedback": kept | {"comment": "secret-00007"}})
    if crash:
        server.kill()
        server.start()
    eventually(lambda: found_in(server.data, SECRET) == {b"secret-00007"}, 60)


def test_data_files_are_private_to_their_user(server):
    server.api().create()
    assert server.api().total() == 1
    assert {path.stat().st_mode & 0o077 for path in (server.data, *server.data.iterdir())} == {0}
