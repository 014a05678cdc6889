"""The follower, and what reads its summaries. Each result must be the same whether or not it has caught up."""

import os
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import InvalidInput
from otel_feedback.model.answers import AnswersRequest, SampleRequest
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest
from otel_feedback.model.span_attributes import MESSAGE_ID
from otel_feedback.server.housekeeping import _Summarizing
from otel_feedback.service.insights import answers
from otel_feedback.service.privacy import deletes, erasure, retention
from otel_feedback.service.summaries import follower, summary
from otel_feedback.service.write import ingest, readings
from otel_feedback.store.summaries import POINTERS, SUMMARIES
from tests.operations.test_retention import DAY, later, send, send_spans
from tests.support import wire
from tests.support.waiting import eventually

TRACES = [f"{n:032x}" for n in range(1, 41)]
FRAMEWORKS = Path(__file__).parents[1] / "data" / "frameworks"


def follow(core):
    follower.catch_up(core, "t")


def counts(core, *names, **filters):
    def read():
        found = answers.breakdown(core, "t", AnswersRequest(list(names), filters))
        assert not found.pending
        return [(*group.dimensions.values(), group.answers, group.rated) for group in found.groups]

    before = read()
    follow(core)
    assert read() == before
    return before


def erase(core, user):
    return erasure.erase(core, "t", EraseRequest(user), lambda *_: []).traces_deleted


def stored(core):
    with core.store.read("t") as reader:
        return sorted(reader.existing_traces(TRACES))


def notes(core):
    with core.store.read("t") as reader:
        return reader.scan_notes(SUMMARIES, "", 999) | reader.scan_notes(POINTERS, "", 999)


def decodings():
    return mock.patch.object(summary, "_served", wraps=summary._served)


def test_an_answer_counts_once_through_split_and_repeated_batches_and_outlives_pruning(core):
    root, call = wire.agent_run(TRACES[0])
    for spans, expected in ([call], None), ([root], "helper"), ([call, root], "helper"):
        ingest.receive_spans(core, "t", wire.traces(*spans, wire.span(wire.ROOT_SPAN, trace_id=TRACES[1])))
        assert counts(core, "entityName", "model") == [(expected, "model-1", 1, 0)]
    send_spans(core, TRACES[2])  # pruned before any follower has come to it
    retention.prune(later(core, 4, unrated_traces="3d"), "t")
    assert (stored(core), notes(core), counts(core)) == ([], {}, [(2, 0)])


def test_an_answer_is_rated_while_any_person_has_feedback_on_it(core):
    send(core, wire.rating("early", trace_id=TRACES[0]))
    for at, key in enumerate(TRACES[:3]):
        send_spans(core, key, message_id=f"m{at}")
    assert counts(core) == [(3, 1)]
    judged = wire.rating("judge", 1, {"feedback.source": "evaluator"}, trace_id=TRACES[2])
    send(core, judged, wire.rating("a", 1, {"feedback.message.id": "m1"}), wire.rating("b", trace_id=TRACES[1]))
    assert counts(core) == [(3, 2)]
    for key, rated in ("a", 2), ("b", 1), ("early", 0):
        deletes.delete_feedback(core, "t", DeleteRequest([key]))
        assert counts(core) == [(3, rated)]


def test_each_marked_message_of_a_trace_is_an_answer_of_its_own(core):
    turn = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
    turns = [wire.span(f"c{n}" * 8, turn | {MESSAGE_ID: f"m{n}"}, parent=wire.ROOT_SPAN) for n in range(2)]
    ingest.receive_spans(core, "t", wire.traces(wire.span(wire.ROOT_SPAN), *turns))
    send(core, wire.rating("a", 1, {"feedback.message.id": "m0"}))
    assert counts(core) == [(2, 1)]
    assert [answer.span_id for answer in answers.sample(core, "t", SampleRequest()).answers] == ["c1" * 8]


def test_counts_are_filtered_and_grouped_by_the_hour_and_refuse_other_filters(core):
    for key, agent, hours in (TRACES[0], "a", 24), (TRACES[1], "a", 25), (TRACES[2], "b", 25):
        send_spans(core, key, agent=agent, start_ns=hours * DAY // 24 + 10**9)
    assert counts(core, "day") == [("1970-01-02T00:00:00.000Z", 3, 0)]
    assert counts(core, "hour", entityName="a", timestamp={"start": "1970-01-02T01:00:00Z"}) == [
        ("1970-01-02T01:00:00.000Z", 1, 0)
    ]
    assert counts(core, timestamp={"end": "1970-01-02T01:00:00Z", "endExclusive": True}, unset="environment") == [
        (1, 0)
    ]
    assert counts(core, timestamp={"start": 2**53}) == counts(core, timestamp={"end": -5}) == []
    with pytest.raises(InvalidInput, match="only by timestamp, entityName"):
        counts(core, userId="ada")


def test_a_sample_reaches_every_unrated_answer_and_no_other(core, monkeypatch):
    monkeypatch.setattr(answers, "_SUMMARIES_AT_ONCE", 7)
    ingest.receive_spans(core, "t", wire.traces(*(span for key in TRACES[:30] for span in wire.agent_run(key))))
    follow(core)
    ingest.receive_spans(core, "t", wire.traces(*(span for key in TRACES[30:] for span in wire.agent_run(key))))
    send(core, wire.rating("a", trace_id=TRACES[0]), wire.rating("b", trace_id=TRACES[-1]))

    def draw(limit, **filters):
        return sorted(answer.trace_id for answer in answers.sample(core, "t", SampleRequest(limit, filters)).answers)

    assert (draw(100), draw(100, model="other")) == (TRACES[1:-1], [])
    assert draw(15) != draw(15)


def test_erasure_reads_only_the_persons_traces_and_those_not_yet_summarized(core):
    spans = (wire.agent_run(key, attributes={"user.id": f"user-{at % 20}"}) for at, key in enumerate(TRACES[:39]))
    ingest.receive_spans(core, "t", wire.traces(*(span for run in spans for span in run)))
    follow(core)
    assert "user-" not in str(notes(core))
    send_spans(core, TRACES[39], attributes={"user.id": "user-3"})
    read = erasure._Erasure._last_start
    with mock.patch.object(erasure._Erasure, "_last_start", autospec=True, side_effect=read) as reads:
        assert (erase(core, "user-3"), reads.call_count) == (3, 3)
    deletes.delete_traces(core, "t", DeleteTracesRequest(TRACES))
    assert notes(core) == {}


@pytest.mark.parametrize("then", [follow, bool], ids=["summarized again", "not yet"])
def test_erasure_follows_a_mapping_that_changed_after_the_summaries_were_made(core, then):
    send_spans(core, TRACES[0], attributes={"app.who": "ada"})
    follow(core)
    mapped = replace(core, conventions=Conventions({"userId": "app.who"}))
    then(mapped)
    assert (erase(mapped, "ada"), stored(core)) == (1, [])


def test_a_long_growing_trace_is_read_a_few_times_and_its_last_span_is_not_missed(core):
    def append(number, **attributes):
        padded = {"input": os.urandom(40_000).hex(), **attributes}
        ingest.receive_spans(core, "t", wire.traces(wire.span(f"{number:016x}", padded, parent=wire.ROOT_SPAN)))
        follow(core)

    send_spans(core, wire.TRACE)
    with decodings() as decoded:
        for number in range(1, 15):
            append(number)
        append(15, **{"user.id": "ada"})
    assert decoded.call_count <= 7
    with core.store.read("t") as reader:
        assert list(follower.read_position(core, reader).growing) == [wire.TRACE]
    assert erase(core, "ada") == 1


@pytest.mark.parametrize("then", [follow, bool], ids=["summarized", "not yet"])
def test_a_huge_trace_is_counted_erased_and_deleted_in_parts(core, then, monkeypatch):
    monkeypatch.setattr(readings, "PART_BYTES", 3000)
    for key, organization in zip(TRACES, ["acme", "other", "third"], strict=False):
        for number, named in enumerate([{"user.id": "ada"}, {}, {"feedback.context.organization_id": organization}], 1):
            call = {"gen_ai.operation.name": "chat", "input": os.urandom(1000).hex(), **named}
            ingest.receive_spans(core, "t", wire.traces(wire.span(f"{number:016x}", call, key, wire.ROOT_SPAN)))
        send_spans(core, key)
    then(core)
    with mock.patch.object(readings, "load_spans", wraps=readings.load_spans) as decoded:
        [group] = answers.breakdown(core, "t", AnswersRequest(["entityName"])).groups
        assert (group.dimensions, group.answers) == ({"entityName": "helper"}, 3)
        erasure.erase(core, "t", EraseRequest("ada", "acme"), lambda *_: [])
        assert stored(core) == TRACES[1:3]
        deletes.delete_traces(core, "t", DeleteTracesRequest(TRACES, organization_id="other"))
        assert stored(core) == TRACES[2:3]
    assert max(len(call.args[0]) for call in decoded.call_args_list) <= 3000


@pytest.mark.parametrize("then", [follow, bool], ids=["summarized", "not yet"])
def test_a_person_is_erased_from_every_frameworks_traces(core, then):
    naming = [file for file in FRAMEWORKS.glob("*.traces.pb") if b"user-7" in file.read_bytes()]
    for file in naming:
        ingest.receive_spans(core, "t", file.read_bytes())
    then(core)
    assert erase(core, "user-7") >= len(naming) >= 5
    with core.store.read("t") as reader:
        left = dict(reader.traces(reader.arrivals("", 2**62, 999)[0]))
    assert [key for key, data in left.items() if b"user-7" in data] == []


def test_a_trace_of_content_records_alone_is_erased_deleted_and_pruned(core):
    for key, user in zip(TRACES, ["ada", "bob", "eve"], strict=False):
        event = "gen_ai.client.inference.operation.details"
        send(core, wire.log({"user.id": user, "gen_ai.input.messages": "[]"}, key, wire.LLM_SPAN, event=event))
    follow(core)
    assert (erase(core, "ada"), stored(core)) == (1, TRACES[1:3])
    deletes.delete_traces(core, "t", DeleteTracesRequest(TRACES[1:2]))
    assert stored(core) == TRACES[2:3]
    retention.prune(later(core, 4, unrated_traces="3d"), "t")
    assert (stored(core), notes(core)) == ([], {})


@pytest.mark.parametrize("name", ["gen_ai.conversation.id", "session.id"])
def test_a_vote_on_a_conversation_keeps_its_earlier_traces_and_an_evaluator_keeps_none(core, name):
    for key, start_ns in zip(TRACES, [1, 2, time.time_ns() + DAY], strict=False):
        send_spans(core, key, attributes={name: "chat"}, start_ns=start_ns)
    send_spans(core, TRACES[3], attributes={name: "judged"})
    judge = {"feedback.source": "evaluator", name: "judged"}
    send(core, wire.rating("a", 1, {name: "chat"}), wire.rating("b", 1, judge, trace_id=TRACES[3]))
    send(core, wire.rating("c", 1, judge))
    retention.prune(later(core, 4, unrated_traces="3d"), "t")
    assert stored(core) == TRACES[:2]


def test_earlier_turns_stay_though_the_rated_turn_is_not_filed_under_their_thread(core):
    for key in TRACES[:2]:
        ingest.receive_spans(core, "t", wire.traces(*wire.agent_run(key), resource={"session.id": "in a resource"}))
    for key in TRACES[2:4]:
        send_spans(core, key, attributes={"app.chat": "mapped later"})
    for key, session in (TRACES[4], "its last turn never came"), (TRACES[5], "unrated"):
        send_spans(core, key, attributes={"session.id": session})
    core = replace(core, conventions=Conventions({"threadId": "app.chat"}))
    send(core, wire.rating("a", trace_id=TRACES[1]))
    send(core, wire.rating("b", 1, {"gen_ai.conversation.id": "mapped later"}, trace_id=TRACES[3]))
    send(core, wire.rating("c", 1, {"session.id": "its last turn never came"}, trace_id=TRACES[9]))
    retention.prune(later(core, 4, unrated_traces="3d"), "t")
    assert stored(core) == TRACES[:5]


@pytest.mark.slow
def test_a_server_summarizes_unasked(start_server):
    server = start_server()
    server.api().send("traces", wire.traces(*wire.agent_run()))
    eventually(lambda: any(b'"rules"' in file.read_bytes() for file in server.data.glob("feedback.sqlite*")))
    assert server.api().call("POST", "/answers/breakdown", {"groupBy": ["model"]})["groups"] == [
        {"dimensions": {"model": "model-1"}, "answers": 1, "rated": 0}
    ]


@pytest.mark.parametrize(
    ("kind", "count", "is_burst"), [("spans", 700, False), ("spans", 10**6, True), ("feedback", 10**5, True)]
)
def test_summaries_give_way_only_to_a_burst_of_writes(core, kind, count, is_burst):
    summarizing = _Summarizing(core)
    summarizing._tenants = ["t"]
    core.activity.accept("t", kind, count)
    assert summarizing._is_burst() is is_burst
