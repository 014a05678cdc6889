import itertools
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_feedback.model.requests import PageRequest
from otel_feedback.service.query import listing
from otel_feedback.service.write import ingest
from otel_feedback.store.embedded import EmbeddedStore
from tests.support import wire
from tests.support.wire import LLM_SPAN, ROOT_SPAN, TRACE

OTHER_TRACE = "c2" * 16
tenants = (f"tenant-{n}" for n in itertools.count())

ids, versions = st.sampled_from(["a", "b"]), st.integers(1, 4).map(lambda n: n * 10**9)
targets = st.sampled_from(
    [
        ({}, {}),
        ({"trace_id": TRACE}, {}),
        ({"trace_id": TRACE, "span_id": LLM_SPAN}, {}),
        ({}, {"feedback.message.id": "m"}),
    ]
)
extras = st.fixed_dictionaries(
    {"feedback.action": st.sampled_from(["create", "replace"])},
    optional={
        "user.id": st.just("sent-user"),
        "feedback.review.status": st.sampled_from(["reviewed", "needs-review"]),
        "feedback.review.version": versions,
        "feedback.derived": st.just(["user.id"]),
        "feedback.derived.version": st.integers(1, 2),
    },
)
writes = st.builds(
    lambda key, value, version, target, extra, relay: wire.logs(
        wire.rating(key, value, extra | target[1], time_ns=version, **target[0]), resource={"service.name": relay}
    ),
    *(ids, st.integers(1, 2), versions, targets, extras, st.sampled_from([None, "relay-1", "relay-2"])),
)
deletions = st.builds(lambda key, version: wire.logs(wire.deletion(key, time_ns=version)), ids, versions)
spans = st.sampled_from(
    [
        wire.traces(span)
        for trace_id in (TRACE, OTHER_TRACE)
        for span in wire.agent_run(trace_id, message_id="m", attributes={"user.id": "traced"}, start_ns=1)
    ]
)
requests = st.one_of(
    st.tuples(st.just(ingest.receive_logs), writes),
    st.tuples(st.just(ingest.receive_logs), writes | deletions),
    st.tuples(st.just(ingest.receive_spans), spans),
)


def state_after(core, sequence):
    tenant = next(tenants)
    for receive, body in sequence:
        assert receive(core, tenant, body).count == 0
    return [listing.get(core, tenant, key) for key in "ab"]


def test_any_shuffling_and_repetition_gives_the_same_state(core):
    @settings(max_examples=150 if isinstance(core.store, EmbeddedStore) else 25)
    @given(st.lists(requests, min_size=2, max_size=8), st.data())
    def check(sequence, data):
        repeats = data.draw(st.lists(st.sampled_from(sequence), max_size=4))
        shuffled = data.draw(st.permutations(sequence + repeats))
        assert state_after(core, shuffled) == state_after(core, sequence)

    check()


def receive(core, *records):
    return ingest.receive_logs(core, "t", wire.logs(*records))


def replacing(value, version):
    return wire.rating("a", value, {"feedback.action": "replace"}, time_ns=version)


def test_the_first_create_wins_and_any_replace_outranks_it(core):
    receive(core, wire.rating("a", 2, time_ns=20), wire.rating("a", 1, time_ns=10), wire.rating("a", 3, time_ns=30))
    assert listing.get(core, "t", "a").value == 1
    receive(core, replacing(4, 5))
    assert listing.get(core, "t", "a").value == 4


def test_a_fresh_vote_follows_a_retraction_but_a_replay_does_not(core):
    receive(core, replacing(1, 10), wire.deletion("a", time_ns=20))
    receive(core, replacing(1, 10), replacing(2, 20), wire.rating("a", time_ns=99))
    assert listing.get(core, "t", "a") is None
    receive(core, replacing(3, 21))
    assert listing.get(core, "t", "a").value == 3


def test_a_copy_with_fields_omitted_never_replaces_the_original(core):
    for n in range(20):
        full = wire.rating(str(n), 5, {"gen_ai.evaluation.explanation": "kept"}, time_ns=10)
        receive(core, full, wire.rating(str(n), time_ns=10))
        assert listing.get(core, "t", str(n)).comment == "kept"


def test_changing_what_was_sent_reopens_an_older_review(core):
    receive(core, wire.rating("a", 1, {"feedback.review.status": "reviewed"}, time_ns=10))
    assert listing.get(core, "t", "a").review_status == "reviewed"
    receive(core, replacing(2, 11))
    assert listing.get(core, "t", "a").review_status == "needs-review"


def test_only_a_changed_state_enters_the_feed(core):
    undated, dated = wire.rating("undated", time_ns=0), wire.rating("a", trace_id=TRACE, span_id=ROOT_SPAN)
    spans = wire.traces(*wire.agent_run())
    heads = []
    for _ in range(2):
        receive(core, undated, dated)
        ingest.receive_spans(core, "t", spans)
        heads.append(listing.page(core, "t", (), PageRequest()).delta_cursor)
        core.now_ns = lambda: time.time_ns() + 10**9
    assert heads[0] == heads[1] != "0"


def test_a_version_more_than_a_day_ahead_is_refused(core):
    refusals = receive(core, replacing(1, time.time_ns() + 25 * 3600 * 10**9), wire.rating("b"))
    assert (refusals.count, "day ahead" in refusals.message) == (1, True)
    assert [listing.get(core, "t", key) is not None for key in "ab"] == [False, True]
