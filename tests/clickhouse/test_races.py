"""Two servers, with one's whole write placed before each insert of the other's."""

import itertools
from contextlib import suppress

import pytest
from msgspec.structs import replace

from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import NotFound, Unavailable
from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest, ReviewRequest
from otel_feedback.model.transfer import RehydrateRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.write import api_writes, bulk, ingest
from tests.support import wire
from tests.support.clickhouse import ONE_SERVER
from tests.support.statements import at_write, die, records
from tests.support.wire import LLM_SPAN, TRACE

tenants = (f"tenant-{n}" for n in itertools.count())


def logs(*events):
    return lambda core, tenant: ingest.receive_logs(core, tenant, wire.logs(*events))


def spans(*own):
    return lambda core, tenant: ingest.receive_spans(core, tenant, wire.traces(*own))


def vote(value, second):
    return logs(wire.rating("a", value, {"feedback.action": "replace"}, time_ns=second * 10**9))


def review(core, tenant):
    with suppress(NotFound):
        api_writes.review(core, tenant, "a", ReviewRequest("reviewed"))


def delete(core, tenant):
    deletes.delete_feedback(core, tenant, DeleteRequest(["a"]))


def delete_trace(core, tenant):
    deletes.delete_traces(core, tenant, DeleteTracesRequest([TRACE]))


ROOT, CALL = wire.agent_run(message_id="m", attributes={"user.id": "ada", "tier": "gold"}, start_ns=1)
run, rival_run = spans(ROOT, CALL), spans(*wire.agent_run("c2" * 16, message_id="m", start_ns=1))
on_span = logs(wire.rating("a", trace_id=TRACE, span_id=LLM_SPAN, time_ns=10**9))
on_message = logs(wire.rating("a", 5, {"feedback.message.id": "m"}, time_ns=10**9))

RACES = {
    "feedback and its span": ([], on_span, run),
    "a span and its feedback": ([], run, on_message),
    "two halves of a trace": ([on_span], spans(ROOT), spans(CALL)),
    "two traces that claim a message": ([on_message], run, rival_run),
    "an older and a newer vote": ([vote(1, 1)], vote(2, 2), vote(3, 3)),
    "a review and a deletion": ([vote(1, 1)], review, delete),
    "a deletion and a review": ([vote(1, 1)], delete, review),
    "a changed vote and a review": ([vote(1, 1)], vote(2, 2), review),
    "feedback and its trace's deletion": ([], on_span, delete_trace),
    "a trace's deletion and its feedback": ([run], delete_trace, on_message),
    "spans and their deletion": ([on_message], run, delete_trace),
    "a deletion and its spans": ([on_message], delete_trace, run),
}


def outcome(core, tenant):
    with core.store.read(tenant) as reader:
        has_spans = bool(reader.existing_traces([TRACE]))
    return has_spans, [replace(record, updated_at=None) for record in records(core, tenant).values()]


def after(core, *steps):
    tenant = next(tenants)
    for step in steps:
        step(core, tenant)
    return tenant


@pytest.fixture
def pair(clickhouse, open_core):
    url = clickhouse.new_url(**ONE_SERVER)
    return open_core(url), open_core(url)


@pytest.mark.parametrize("race", RACES)
def test_any_interleaving_ends_as_on_the_embedded_store(pair, open_core, race):
    (one, other), embedded, (before, first, second) = pair, open_core(None), RACES[race]
    # Only a review depends on order: it covers the vote that it saw.
    orders = [(first, second), *[(second, first)] * (second is review)]
    expected = [outcome(embedded, after(embedded, *before, *order)) for order in orders]
    for place in itertools.count():
        tenant = after(one, *before)
        with at_write(one, place, lambda: second(other, tenant)) as raced:  # noqa: B023
            first(one, tenant)
        if not raced:
            break
        assert outcome(other, tenant) in expected, f"before {raced}, write {place}"
    assert place > 0


@pytest.mark.parametrize("table", ["feedback", "changes"])
def test_a_stale_writer_that_lands_last_and_dies_undoes_nothing(pair, table):
    one, other = pair
    tenant = after(one, vote(1, 1))
    with (
        pytest.raises(Unavailable),
        at_write(one, 3, die),
        at_write(one, table, lambda: (vote(3, 3)(other, tenant), review(other, tenant))),
    ):
        vote(2, 2)(one, tenant)
    assert [(r.value, r.review_status) for r in records(other, tenant).values()] == [(3, "reviewed")]


def test_a_vote_inserted_late_by_a_dying_server_is_not_covered_by_the_review_that_never_saw_it(pair):
    one, other = pair
    tenant = after(one, vote(1, 1))
    with pytest.raises(Unavailable), at_write(one, 1, die), at_write(one, 0, lambda: review(other, tenant)):
        vote(2, 2)(one, tenant)
    other.store.db.run("OPTIMIZE TABLE entries FINAL")
    other.store.reconciler.tick(grace_s=0)
    assert [(r.value, r.review_status) for r in records(other, tenant).values()] == [(2, "needs-review")]


@pytest.mark.parametrize("finisher", ["retry", "reconciler"])
def test_a_write_cut_short_anywhere_is_finished_by_another_server(pair, finisher):
    one, other = pair
    for place in range(1, 4):
        tenant = after(one, run)
        with pytest.raises(Unavailable), at_write(one, place, die):
            on_span(one, tenant)
        on_span(other, tenant) if finisher == "retry" else other.store.reconciler.tick(grace_s=0)
        assert records(other, tenant)["a"].user_id == "ada"


def test_context_derived_later_stands_even_where_merge_would_rank_it_lower(pair):
    one, other = pair
    tenant = after(one, run, on_span)
    for mapping, organization in ({"organizationId": "tier"}, "gold"), ({}, None), ({"organizationId": "tier"}, "gold"):
        other.conventions = Conventions(mapping)
        assert bulk.rehydrate(other, tenant, RehydrateRequest()).changed == 1
        assert records(one, tenant)["a"].organization_id == organization


def test_of_two_markers_that_race_the_later_time_stays(pair):
    one, other = pair
    one.now_ns, other.now_ns = lambda: 5 * 10**8, lambda: 10**10
    tenant = next(tenants)
    with at_write(one, "notes", lambda: delete_trace(other, tenant)):
        delete_trace(one, tenant)
    on_span(one, tenant)
    assert records(one, tenant) == {}
