"""Writes that wait together, and the count of those that are discarded."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from otel_feedback.edge.gate import Gate
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.requests import WriteRequest
from otel_feedback.service.privacy.erasure import erase
from otel_feedback.service.query import listing
from otel_feedback.service.write import api_writes, ingest
from otel_feedback.service.write.apply import ON_DELETED
from tests.support import wire


def creating(core, key, value):
    request = WriteRequest({"feedbackId": key, "feedbackType": "rating", "value": value})
    return partial(api_writes.prepare_create, core, "t", request)


@pytest.mark.parametrize("start_ns", [10**18, 2**62], ids=["the trace goes too", "the trace is newer"])
def test_pending_feedback_that_its_late_trace_shows_to_be_erased_is_counted(core, start_ns):
    ingest.receive_logs(core, "t", wire.logs(wire.rating("a", trace_id=wire.TRACE)))
    erase(core, "t", EraseRequest("ann"), lambda *_: [])
    ingest.receive_spans(core, "t", wire.traces(wire.span(wire.ROOT_SPAN, {"user.id": "ann"}, start_ns=start_ns)))
    assert listing.get(core, "t", "a") is None
    assert core.activity.totals("t")[1]["feedback", ON_DELETED] == 1


def test_a_caller_that_gives_up_costs_the_others_in_its_commit_nothing(core):
    async def vote():
        gate, group = Gate(), creating(core, "a", 1)().group
        with group.turn:
            threads = threading.active_count()
            calls = [asyncio.create_task(gate.write(creating(core, f"v{n}", n), 100)) for n in range(50)]
            await asyncio.sleep(0)
            assert threading.active_count() <= threads + 1
            calls[0].cancel()
            await asyncio.wait(calls[:1])
        return [result.data.feedback_id for result in await asyncio.gather(*calls[1:])]

    assert asyncio.run(vote()) == [f"v{n}" for n in range(1, 50)]
    assert [listing.get(core, "t", f"v{n}").value for n in range(1, 50)] == [*range(1, 50)]


def test_a_vote_is_committed_while_every_thread_for_larger_requests_is_taken(core):
    go_on = threading.Event()

    def held(key):
        go_on.wait()
        return creating(core, key, 1)()

    async def vote():
        gate = Gate()
        larger = [asyncio.create_task(gate.write(partial(held, f"v{n}"), 10**5)) for n in range(200)]
        await asyncio.sleep(0)
        try:
            await asyncio.wait_for(gate.write(creating(core, "small", 1), 100), 30)
        finally:
            go_on.set()
        return await asyncio.gather(*larger)

    assert len(asyncio.run(vote())) == 200 and listing.get(core, "t", "small")


def test_many_clients_by_every_way_in_each_get_their_own_answer(server):
    def vote(n):
        api = server.api()
        if n % 3 == 0:
            return api.create(feedbackId=f"v{n}", value=n) == f"v{n}"
        body = wire.logs(wire.rating(f"v{n}", n), *[wire.rating("", 1)] * (n % 2))
        reply = api.post_otlp("logs", body).content if n % 3 == 1 else api.send_grpc("logs", body)
        return ExportLogsServiceResponse.FromString(reply).partial_success.rejected_log_records == n % 2

    with ThreadPoolExecutor(30) as pool:
        assert all(pool.map(vote, range(60)))
    assert {record["feedbackId"]: record["value"] for record in server.api().list()} == {f"v{n}": n for n in range(60)}
