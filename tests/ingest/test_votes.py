"""One person has one vote of a type on one answer, however they name it."""

import itertools
import json

import pytest

from otel_feedback.model.ids import own_vote_id, vote_id
from otel_feedback.model.requests import DeleteTracesRequest, PageRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import listing
from otel_feedback.service.write import ingest, votes
from tests.support import wire
from tests.support.tools import ROOT
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE

tenants = map("t{}".format, itertools.count())
OTHER, TOOL_SPAN, THIRD = "c2" * 16, "b3" * 8, "c3" * 16
ATTRIBUTES = {
    "message_id": "feedback.message.id",
    "trace_id": "feedback.trace_id",
    "span_id": "feedback.span_id",
    "thread_id": "gen_ai.conversation.id",
}


def run(trace_id=TRACE, **attributes):
    spans = wire.agent_run(
        trace_id, message_id=f"resp-{trace_id}", attributes={"feedback.message.id": "m1"} | attributes
    )
    tool = wire.span(TOOL_SPAN, {"gen_ai.operation.name": "execute_tool"}, trace_id, ROOT_SPAN)
    return lambda core, tenant: ingest.receive_spans(core, tenant, wire.traces(*spans, tool))


def vote(value, second, derive=own_vote_id, author="ada", **name):
    attributes = {ATTRIBUTES[key]: text for key, text in name.items()}
    attributes |= {"feedback.action": "replace", "feedback.author.id": author}
    return send(wire.rating(derive("rating", author, **name), value, attributes, time_ns=second * 10**9))


def retract(second, **name):
    return send(wire.deletion(own_vote_id("rating", "ada", **name), time_ns=second * 10**9))


def send(record):
    return lambda core, tenant: ingest.receive_logs(core, tenant, wire.logs(record))


def records(core, *steps):
    tenant = next(tenants)
    for step in steps:
        step(core, tenant)
    return listing.page(core, tenant, (), PageRequest(direction="ASC")).feedback


def values(core, *steps):
    return [record.value for record in records(core, *steps)]


NAMES = [
    {"trace_id": TRACE},
    {"trace_id": TRACE, "span_id": ROOT_SPAN},
    {"trace_id": TRACE, "span_id": LLM_SPAN},
    {"message_id": "m1"},
    {"message_id": f"resp-{TRACE}"},
    {"message_id": "m1", "trace_id": TRACE},
]


def test_every_name_of_an_answer_takes_the_same_vote(core):
    steps = [vote(n, n, **name) for n, name in enumerate(NAMES, 1)]
    assert values(core, run(), *steps) == values(core, *reversed(steps), run()) == [len(NAMES)]


@pytest.mark.parametrize("last", [vote(3, 3, message_id="m1"), retract(3, message_id="m1")], ids=["vote", "retraction"])
def test_the_latest_write_stands_in_any_order_and_through_replays(core, last):
    steps = [run(), vote(1, 1, trace_id=TRACE), vote(2, 2, trace_id=TRACE, span_id=ROOT_SPAN), last]
    expected = values(core, run(), last)
    for order in list(itertools.permutations(steps))[:: 1 if core.store.traces_a_deletion < 1000 else 5]:
        assert values(core, *order, order[1], order[0]) == expected


def test_a_vote_after_a_retraction_under_another_name_stands(core):
    assert values(core, run(), vote(3, 3, trace_id=TRACE), retract(2, message_id="m1")) == [3]


def test_other_people_and_other_spans_keep_their_votes(core):
    others = vote(2, 2, trace_id=TRACE, span_id=TOOL_SPAN), vote(3, 3, author="bob", trace_id=TRACE)
    assert values(core, run(), vote(1, 1, trace_id=TRACE), *others) == [1, 2, 3]


def test_messages_numbered_within_each_conversation_stay_apart(core):
    by_trace = [vote(n, n, message_id="m1", trace_id=key) for n, key in enumerate((TRACE, OTHER, THIRD), 1)]
    assert values(core, *by_trace) == values(core, run(), run(OTHER), run(THIRD), *by_trace) == [1, 2, 3]
    assert values(core, *by_trace, retract(9, message_id="m1")) == [1, 2, 3]
    runs = [run(key, **{"gen_ai.conversation.id": key}) for key in (TRACE, OTHER)]
    by_thread = [vote(n, n, message_id="m1", thread_id=key) for n, key in enumerate((TRACE, OTHER), 1)]
    assert [record.trace_id for record in records(core, *by_thread, *runs)] == [TRACE, OTHER]


def test_a_released_id_and_todays_are_one_vote_even_without_the_trace(core):
    name = {"message_id": "m1", "trace_id": TRACE}
    assert values(core, vote(1, 1, vote_id, **name), vote(2, 2, **name)) == [2]
    assert values(core, vote(1, 1, vote_id, **name), retract(2, **name)) == []


def test_a_vote_is_read_under_any_of_its_names(core):
    run()(core, "reader")
    vote(4, 1, trace_id=TRACE)(core, "reader")
    with core.store.read("reader") as reader:
        assert votes.standing(reader, vote_id("rating", "ada", message_id="m1")).sent.value == 4


def test_deleting_a_trace_spares_votes_that_may_be_on_another_with_its_message_id(core):
    def delete(core, tenant):
        deletes.delete_traces(core, tenant, DeleteTracesRequest([TRACE]))

    named, vague = vote(1, 1, author="bob", message_id="m1", trace_id=OTHER), vote(2, 2, author="eve", message_id="m1")
    found = records(core, run(), run(OTHER), named, vague, vote(3, 3, trace_id=TRACE), delete, run(OTHER))
    assert [(record.value, record.link_status) for record in found] == [(1, "linked"), (2, "ambiguous")]


def test_the_vectors_of_ids_that_name_a_conversation():
    vectors = json.loads((ROOT / "docs" / "vote-id-vectors.json").read_text())["withConversation"]
    names = [
        {"message_id": v["messageId"], "trace_id": v.get("traceId"), "thread_id": v.get("threadId")} for v in vectors
    ]
    assert [own_vote_id("thumbs", "user-7", **name) for name in names] == [vector["id"] for vector in vectors] != []


def test_a_vote_waits_for_its_own_conversation_and_outlives_the_deletion_of_another(core):
    def delete(core, tenant):
        deletes.delete_traces(core, tenant, DeleteTracesRequest([TRACE]))

    first, second = (run(key, **{"gen_ai.conversation.id": key}) for key in (TRACE, OTHER))
    on_first, on_second = (vote(n, n, message_id="m1", thread_id=key) for n, key in enumerate((TRACE, OTHER), 1))
    assert [r.link_status for r in records(core, first, on_first, on_second)] == ["linked", "pending"]
    for steps in (on_first, on_second, delete), (delete, on_first, on_second):
        assert [(r.value, r.trace_id) for r in records(core, first, *steps, second)] == [(2, OTHER)]


def test_two_messages_of_one_span_are_two_answers(core):
    both = (vote(n, n, message_id=key, trace_id=TRACE, span_id=ROOT_SPAN) for n, key in enumerate(("m0", "m1"), 1))
    assert values(core, run(), *both) == [1, 2]


def test_a_retraction_by_mlflows_spelling_reaches_the_vote(core):
    assert values(core, run(), vote(1, 1, message_id="m1"), retract(2, trace_id=f"tr-{TRACE}")) == []


def test_a_sub_agent_whose_service_reports_first_is_not_taken_for_the_answer(core):
    remote = wire.span("b4" * 8, {"gen_ai.operation.name": "invoke_agent"}, parent=TOOL_SPAN)
    remote.kind = remote.SPAN_KIND_SERVER
    both = vote(1, 1, trace_id=TRACE), vote(2, 2, trace_id=TRACE, span_id="b4" * 8)
    early = lambda core, tenant: ingest.receive_spans(core, tenant, wire.traces(remote))  # noqa: E731
    assert values(core, early, *both, run()) == [1, 2]


def test_a_vote_that_may_be_on_either_of_two_answers_replaces_neither(core):
    runs = [run(key, **{"gen_ai.conversation.id": "chat"}) for key in (TRACE, OTHER)]
    both = [vote(n, n, message_id="m1", trace_id=key) for n, key in enumerate((TRACE, OTHER), 1)]
    assert values(core, *runs, *both, vote(3, 3, message_id="m1", thread_id="chat")) == [1, 2, 3]


def test_only_a_message_id_that_may_repeat_is_told_apart_by_its_conversation():
    def count(message_id):
        return len({own_vote_id("rating", "ada", message_id=message_id, thread_id=key) for key in "ab"})

    assert [count(key) for key in ("7", "assistant-message-1", "849eb24b-b449-53fc-95b9-4dbdb6940373")] == [2, 2, 1]
