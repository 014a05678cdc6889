import subprocess
import time

import pytest

from otel_feedback.errors import Unavailable
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.service.privacy import erasure
from otel_feedback.service.write import ingest
from tests.operations.bytes_on_disk import found_in
from tests.support import wire
from tests.support.otlp_receiver import HttpReceiver
from tests.support.server import COMMAND
from tests.support.waiting import eventually

ADA, RATED, UNRATED, OTHERS = "ada@example.com", "a1" * 16, "a2" * 16, "a3" * 16


def erase(api, user=ADA, **scope):
    return api.call("POST", "/erase", {"userId": user, **scope})


def stored(api, *trace_ids):
    return [key for key in trace_ids if api.http.get(f"/traces/{key}").status_code == 200]


def ids(api):
    return {record["feedbackId"] for record in api.list()}


def history():
    spans = wire.traces(
        *wire.agent_run(RATED, message_id="m1", attributes={"user.id": ADA, "input": "ada asks"}),
        *wire.agent_run(UNRATED, attributes={"user.id": ADA}),
        *wire.agent_run(OTHERS, attributes={"user.id": "bob", "input": f"who is {ADA[:3]}? example"}),
    )
    feedback = wire.logs(
        wire.rating("by-ada", 1, {"feedback.author.id": ADA}, trace_id=OTHERS),
        wire.rating("on-ada", 2, {"feedback.author.id": "reviewer"}, trace_id=RATED),
        wire.rating("on-her-message", 3, {"feedback.message.id": "m1"}),
        wire.rating("about-ada", 4, {"user.id": ADA}),
        wire.rating("bobs", 5, {"feedback.author.id": "bob"}, trace_id=OTHERS),
    )
    return ("traces", spans), ("logs", feedback)


def test_erasure_takes_the_persons_words_traces_and_the_feedback_on_them_and_a_replay_brings_none_back(api):
    requests = history()
    for request in requests:
        api.send(*request)
    receipt = erase(api)
    assert (receipt["feedbackDeleted"], receipt["tracesDeleted"], receipt["destinations"]) == (4, 2, [])
    for replay in (), requests, reversed(requests):
        for request in replay:
            api.send(*request)
        assert (ids(api), stored(api, RATED, UNRATED, OTHERS)) == ({"bobs"}, [OTHERS])


@pytest.mark.parametrize("order", [list, reversed])
def test_data_still_in_a_collectors_queue_does_not_land_but_what_the_person_does_later_does(api, order):
    requests = history()
    erase(api)
    for request in order(requests):
        api.send(*request)
    assert (ids(api), stored(api, RATED, UNRATED, OTHERS)) == ({"bobs"}, [OTHERS])
    api.create(feedbackId="later", feedbackUserId=ADA)
    assert ids(api) == {"bobs", "later"}


def test_a_trace_from_a_clock_that_runs_ahead_stays_erased(api):
    spans = wire.traces(*wire.agent_run(attributes={"user.id": ADA}, start_ns=time.time_ns() + 600 * 10**9))
    api.send("traces", spans)
    erase(api)
    api.send("traces", spans)
    assert stored(api, wire.TRACE) == []


def test_an_organization_narrows_the_erasure_and_a_misspelt_one_is_refused(api):
    for trace_id, organization in (RATED, "acme"), (OTHERS, "other"):
        attributes = {"user.id": ADA, "mastra.metadata.organizationId": organization}
        api.send("traces", wire.traces(*wire.agent_run(trace_id, attributes=attributes)))
        api.create(feedbackId=organization, feedbackUserId=ADA, organizationId=organization)
    for body in {"userId": ADA, "organisationId": "acme"}, {"userId": " "}, {"userId": ADA, "organizationId": ""}:
        assert api.http.post("/erase", json=body).status_code == 400
    erase(api, organizationId="acme")
    assert (ids(api), stored(api, RATED, OTHERS)) == ({"other"}, [OTHERS])


@pytest.mark.parametrize(
    ("user", "attributes"),
    [
        ("4711", {"user.id": 4711}),
        ("张伟", {"enduser.id": "张伟"}),
        ("zoë/1", {"user.id": "zoë/1"}),
    ],
)
def test_a_person_is_found_however_the_span_spells_the_id(api, user, attributes):
    api.send("traces", wire.traces(*wire.agent_run(attributes=attributes)))
    assert erase(api, user)["tracesDeleted"] == 1


def test_an_erasure_cut_short_at_any_write_is_finished_later_and_then_keeps_no_id(core, monkeypatch):
    monkeypatch.setattr(erasure, "_TRACES_AT_ONCE", 1)
    write = core.store.write
    for allowed in range(2, 7):  # the first takes the lease, and the second records the request
        tenant, (traces, logs), writes = f"t{allowed}", history(), iter(range(allowed))
        ingest.receive_spans(core, tenant, traces[1])
        ingest.receive_logs(core, tenant, logs[1])

        def failing(*arguments, writes=writes):
            if next(writes, None) is None:
                raise Unavailable("cut short")
            return write(*arguments)

        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(core.store, "write", failing)
            erasure.erase(core, tenant, EraseRequest(ADA), lambda *_: [])
        erasure.resume(core, tenant, lambda *_: [])
        with core.store.read(tenant) as reader:
            assert reader.existing_traces([RATED, UNRATED, OTHERS]) == {OTHERS}
            assert [change.entry.id for change in reader.changes(0, 99) if change.entry.sent] == ["bobs"]
            assert reader.scan_notes(erasure.SPACE, "", 1) == {}


@pytest.mark.slow
def test_a_server_killed_half_way_finishes_unasked_and_leaves_no_byte_of_the_person(server):
    api = server.api()
    spans = [wire.span(wire.ROOT_SPAN, {"user.id": ADA}, f"{n:032x}") for n in range(1, 8000)]
    api.send("traces", wire.traces(*spans))
    with subprocess.Popen([*COMMAND, "erase", "--user", ADA, "--url", server.url]) as command:
        eventually(lambda: not stored(api, f"{1:032x}"))
        command.kill()
        server.kill()
    assert found_in(server.data, ADA.encode())
    server.start()
    eventually(lambda: not stored(api, f"{7999:032x}"))
    eventually(lambda: not found_in(server.data, ADA.encode()), 60)


def test_the_receipt_names_destinations_with_copies_and_pending_exports_never_leave(start_server):
    reached, down = HttpReceiver(), HttpReceiver()
    down.stop()
    exporters = {
        "otlp_http/reached": {"endpoint": reached.endpoint},
        "otlp_http/down": {"endpoint": down.endpoint},
        "otlp_http/unwanted": {"endpoint": reached.endpoint, "filter": {"feedbackType": "thumbs"}},
    }
    server = start_server(config={"exporters": exporters})
    server.api().create(feedbackUserId=ADA, comment="private")
    eventually(lambda: reached.entries)
    done = subprocess.run([*COMMAND, "erase", "--user", ADA, "--url", server.url], capture_output=True, text=True)
    assert "Feedback   1" in done.stdout, done.stderr
    assert "otlp_http/reached" in done.stdout
    assert "unwanted" not in done.stdout
    down.start()
    server.api().create(feedbackId="later")
    eventually(lambda: "later" in [entry.id for entry in down.entries])
    assert not any(b"private" in request.body for request in down.requests)
    reached.stop()
    down.stop()
