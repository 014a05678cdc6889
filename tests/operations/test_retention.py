import os
import time
from dataclasses import replace

import pytest

from otel_feedback.model.requests import DeleteRequest, DeleteTracesRequest, DeltaRequest, PageRequest
from otel_feedback.model.times import from_ms, iso
from otel_feedback.model.transfer import ImportRequest
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import deletes, retention
from otel_feedback.service.privacy.policy import Retention
from otel_feedback.service.query import listing
from otel_feedback.service.write import bulk, ingest
from otel_feedback.store.embedded import EmbeddedStore, lookup
from tests.support import wire
from tests.support.waiting import eventually

DAY = 86_400 * 10**9
TRACES = [f"{n:032x}" for n in range(1, 7)]


def later(core, days, **ages):
    """The same store, seen after some days."""
    return replace(core, now_ns=lambda: time.time_ns() + days * DAY, retention=Retention(**ages))


def send_spans(core, trace_id, **options):
    ingest.receive_spans(core, "t", wire.traces(*wire.agent_run(trace_id, **options)))


def send(core, *records):
    return ingest.receive_logs(core, "t", wire.logs(*records))


def stored(core):
    with core.store.read("t") as reader:
        return sorted(reader.existing_traces(TRACES))


def listed(core):
    return sorted(r.feedback_id for r in listing.page(core, "t", (), PageRequest(per_page=100)).feedback)


def head(core):
    with core.store.read("t") as reader:
        return reader.head()


def feed(core):
    with core.store.read("t") as reader:
        return [change.entry.id for change in reader.changes(0, 100)]


def test_feedback_keeps_its_trace_and_the_earlier_turns_until_it_expires_itself(core):
    for turn, trace_id in enumerate(TRACES[:3]):
        send_spans(core, trace_id, attributes={"gen_ai.conversation.id": "chat"}, start_ns=time.time_ns() + turn)
    send_spans(core, TRACES[3])
    for trace_id in TRACES[4:]:
        send_spans(core, trace_id, message_id="in-two-traces")
    send(core, wire.rating("f", trace_id=TRACES[1]), wire.rating("g", 1, {"feedback.message.id": "in-two-traces"}))
    for days, traces, feedback in (2, TRACES, ["f", "g"]), (4, TRACES[:2] + TRACES[4:], ["f", "g"]), (31, [], []):
        retention.prune(later(core, days, unrated_traces="3d", feedback="30d"), "t")
        assert (stored(core), listed(core)) == (traces, feedback)


def test_nothing_is_pruned_unless_an_age_is_set(core):
    send_spans(core, TRACES[0])
    send(core, wire.rating("f"))
    retention.prune(later(core, 9999), "t")
    assert (stored(core), listed(core)) == (TRACES[:1], ["f"])


def test_a_senders_clock_neither_shortens_nor_lengthens_a_traces_life(core):
    send_spans(core, TRACES[0], start_ns=1)
    send_spans(core, TRACES[1], start_ns=time.time_ns() + 9999 * DAY)
    retention.prune(later(core, 2, unrated_traces="3d"), "t")
    assert stored(core) == TRACES[:2]
    retention.prune(later(core, 4, unrated_traces="3d"), "t")
    assert stored(core) == []


def test_feedback_dated_in_the_future_expires_too_and_feedback_past_the_age_is_refused(core):
    send(core, wire.rating("future", 1, {"feedback.version": time.time_ns()}, time_ns=time.time_ns() + 999 * DAY))
    assert listed(core) == ["future"]
    aged = later(core, 31, feedback="30d")
    retention.prune(aged, "t")
    assert "older than retention.feedback" in send(aged, wire.rating("old")).message
    assert listed(core) == []


def test_feedback_dated_in_the_future_expires_though_the_clock_was_put_back(tmp_path, monkeypatch):
    core, now = Core(EmbeddedStore(tmp_path)), time.time_ns()
    for name, lead_days in ("while fast", 10), ("after", 0):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda: now + lead_days * DAY)  # noqa: B023
            send(core, wire.rating(name, 1, {"feedback.version": now}, time_ns=now + 999 * DAY))
    assert len(listed(core)) == 2
    for days in 31, 41:
        retention.prune(later(core, days, feedback="30d"), "t")
    assert listed(core) == []
    core.store.close()


def test_forgetting_old_deletions_keeps_the_head_waits_for_exporters_and_lets_no_replay_in(core):
    records = [wire.rating(name) for name in ("deleted", "expired", "last")]
    spans = wire.traces(*wire.agent_run(TRACES[0]))
    send(core, *records)
    deletes.delete_feedback(core, "t", DeleteRequest(["deleted"]))
    deletes.delete_traces(core, "t", DeleteTracesRequest(TRACES[:1]))
    retention.prune(later(core, 32, feedback="30d"), "t", exported=3)
    assert sorted(feed(core)) == ["deleted", "expired", "last"]
    before = head(core)
    retention.prune(later(core, 64, feedback="30d"), "t")
    assert head(core) == before
    if isinstance(core.store, EmbeddedStore):  # another store may put the purge off
        assert len(feed(core)) == 1
    send(later(core, 64), *records)  # with retention since turned off
    ingest.receive_spans(core, "t", spans)
    assert (listed(core), stored(core)) == ([], [])


def test_history_from_before_forgotten_deletions_is_refused_with_the_reason(tmp_path):
    core = Core(EmbeddedStore(tmp_path))
    send(core, wire.rating("a"), wire.rating("b"))
    for days in 32, 64:
        retention.prune(later(core, days, feedback="30d"), "t")
    since = later(core, 64)  # with retention turned off
    refusals = send(since, wire.rating("old"), wire.deletion("old"), wire.rating("new", time_ns=since.now_ns()))
    assert (refusals.count, "retention has already pruned" in refusals.message) == (1, True)
    line = {"feedbackType": "rating", "value": 1}
    lines = [line | {"feedbackId": "undated"}, line | {"feedbackId": "history", "timestamp": "2020-01-01T00:00:00Z"}]
    result = bulk.import_records(since, "t", ImportRequest(lines))
    assert (result.changed, result.unchanged, [refusal.index for refusal in result.rejected]) == (1, 0, [1])
    assert listed(core) == ["new", "undated"]
    core.store.close()


def test_an_index_that_missed_forgotten_deletions_is_rebuilt(tmp_path):
    core = Core(EmbeddedStore(tmp_path))
    send(core, *(wire.rating(name) for name in "abc"))
    assert listed(core) == ["a", "b", "c"]
    core.store.close()
    old_index = (tmp_path / "index.duckdb").read_bytes()
    core = Core(EmbeddedStore(tmp_path))
    for days in 32, 64:
        retention.prune(later(core, days, feedback="30d"), "t")
    core.store.close()
    (tmp_path / "index.duckdb").write_bytes(old_index)
    core = Core(EmbeddedStore(tmp_path))
    assert listed(core) == []
    core.store.close()


@pytest.mark.slow
def test_under_steady_load_every_file_levels_off_and_space_returns_when_it_stops(tmp_path, monkeypatch):
    clock = [time.time_ns()]
    monkeypatch.setattr(time, "time_ns", lambda: clock[0])
    monkeypatch.setattr(lookup, "_CAPACITIES", (200, 1000))
    ages, sizes = Retention(unrated_traces="2d", feedback="3d"), []
    for _ in range(4):
        core = Core(EmbeddedStore(tmp_path), now_ns=time.time_ns, retention=ages)
        for _ in range(10):
            clock[0] += DAY
            ids = [os.urandom(16).hex() for _ in range(600)]
            spans = (wire.span(wire.ROOT_SPAN, {"input": os.urandom(1500).hex()}, key) for key in ids)
            ingest.receive_spans(core, "t", wire.traces(*spans))
            send(core, *(wire.rating(key, 1, {"feedback.metadata": {"k": key}}, trace_id=key) for key in ids[:300]))
            retention.prune(core, "t")
        core.store.close()
        sizes.append([(tmp_path / name).stat().st_size for name in ("feedback.sqlite", "index.duckdb")])
    assert all(last <= 1.15 * max(early) for *early, _, last in zip(*sizes, strict=True)), sizes
    clock[0] += 9 * DAY
    core = Core(EmbeddedStore(tmp_path), now_ns=time.time_ns, retention=ages)
    retention.prune(core, "t")
    eventually(lambda: (tmp_path / "feedback.sqlite").stat().st_size < sizes[-1][0] / 2)
    core.store.close()


def test_a_server_says_what_it_keeps_and_prunes_in_the_background(start_server, new_store_url):
    server = start_server(store_url=new_store_url(), config={"retention": {"unrated_traces": "1s"}})
    assert "feedback, with its traces, for ever; unrated traces for 1s" in server.log
    api = server.api()
    api.create(traceId=TRACES[0])
    api.send("traces", wire.traces(*wire.agent_run(TRACES[0]), *wire.agent_run(TRACES[1])))
    eventually(lambda: api.http.get(f"/traces/{TRACES[1]}").status_code == 404)
    assert api.call("GET", f"/traces/{TRACES[0]}")["spans"]


def test_a_fresh_vote_that_was_on_its_way_when_the_old_one_expired_lands(core):
    def vote(value, day):
        return wire.rating("vote", value, {"feedback.action": "replace"}, time_ns=time.time_ns() + day * DAY)

    old = vote(1, 0)
    send(core, old)
    aged = later(core, 31, feedback="30d")
    retention.prune(aged, "t")
    send(later(core, 31), old)
    assert listed(core) == []
    [gone] = listing.delta(core, "t", (), DeltaRequest(after="0")).deleted
    assert gone.deleted_at < iso(from_ms(time.time_ns() // 10**6 + 60_000))  # by the store's clock, not the cutoff
    assert send(aged, vote(2, 30)).count == 0
    assert listing.get(core, "t", "vote").value == 2
