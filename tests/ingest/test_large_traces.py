"""Feedback on traces that are too large to decode while other writes wait."""

import os
import threading

import pytest

from otel_feedback.model.requests import DeleteTracesRequest, WriteRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query import listing
from otel_feedback.service.write import api_writes, deferred, ingest, linking, readings, shared
from tests.support import wire

ROOT, CALL = wire.agent_run(message_id="m1")
STEPS = [wire.span(f"{n:016x}", parent=wire.ROOT_SPAN) for n in range(1, 2 * linking.INLINE_TRACE_SPANS)]
IMAGE = wire.span("dd" * 8, {"image": os.urandom(linking.INLINE_TRACE_BYTES).hex() * 2}, parent=wire.ROOT_SPAN)


@pytest.fixture
def decodes(core, monkeypatch):
    """For each decoding of a trace, whether it was inside a write."""
    seen, writing, write, decode = [], threading.local(), core.store.write, readings.load_spans

    def watched_write(*arguments):
        writing.now = True
        try:
            return write(*arguments)
        finally:
            writing.now = False

    def watched_decode(*arguments):
        seen.append(getattr(writing, "now", False))
        return decode(*arguments)

    monkeypatch.setattr(core.store, "write", watched_write)
    monkeypatch.setattr(readings, "load_spans", watched_decode)
    return seen


@pytest.mark.parametrize("bulk", [STEPS, [IMAGE]], ids=["many spans", "an image"])
def test_feedback_is_linked_before_its_answer_but_outside_the_write(core, decodes, bulk):
    ingest.receive_logs(core, "t", wire.logs(wire.rating("early", trace_id=wire.TRACE)))
    ingest.receive_spans(core, "t", wire.traces(ROOT, CALL, *bulk))
    ingest.receive_logs(core, "t", wire.logs(wire.rating("late", 1, {"feedback.message.id": "m1"})))
    written = api_writes.create(core, "t", WriteRequest({"feedbackType": "rating", "value": 1, "messageId": "m1"})).data
    assert [listing.get(core, "t", key).entity_name for key in ("early", "late", written.feedback_id)] == ["helper"] * 3
    assert (written.trace_id, decodes) == (wire.TRACE, [False] * 3)


def votes_on(trace_ids):
    return wire.logs(*(wire.rating(f"on-{key}", trace_id=key) for key in trace_ids))


def test_a_batch_reads_its_traces_before_its_one_write(core, decodes):
    trace_ids = [f"{n:032x}" for n in range(1, 41)]
    ingest.receive_spans(core, "t", wire.traces(*(span for key in trace_ids for span in wire.agent_run(trace_id=key))))
    ingest.receive_logs(core, "t", votes_on(trace_ids))
    assert {listing.get(core, "t", f"on-{key}").entity_name for key in trace_ids} == {"helper"}
    assert decodes[:40] == [False] * 40


def test_a_trace_that_grows_after_a_batch_has_read_it_is_read_again(core, monkeypatch):
    ingest.receive_spans(core, "t", wire.traces(CALL))

    def read_then_grow(*arguments):
        ahead = linking.read_ahead(*arguments)
        ingest.receive_spans(core, "t", wire.traces(ROOT))
        return ahead

    monkeypatch.setattr(shared, "read_ahead", read_then_grow)
    ingest.receive_logs(core, "t", votes_on([wire.TRACE, *(f"{n:032x}" for n in range(1, 41))]))
    assert listing.get(core, "t", f"on-{wire.TRACE}").entity_name == "helper"


def test_spans_appended_to_a_large_rated_trace_are_decoded_once_for_many(core, decodes):
    ingest.receive_spans(core, "t", wire.traces(*STEPS[10:], IMAGE))
    ingest.receive_logs(core, "t", wire.logs(wire.rating("a", trace_id=wire.TRACE, span_id=wire.LLM_SPAN)))
    decodes.clear()
    for span in *STEPS[:10], CALL, ROOT:
        ingest.receive_spans(core, "t", wire.traces(span))
    assert (decodes, listing.get(core, "t", "a").link_status) == ([], "pending")
    for _ in range(3):
        deferred.link_waiting(core, "t")
    assert listing.get(core, "t", "a").entity_name == "helper"
    assert 1 <= len(decodes) <= 2  # a store with several writers checks a change once more


def test_work_left_on_a_trace_that_is_then_deleted_is_dropped(core):
    ingest.receive_spans(core, "t", wire.traces(*STEPS, IMAGE))
    ingest.receive_logs(core, "t", wire.logs(wire.rating("a", trace_id=wire.TRACE)))
    ingest.receive_spans(core, "t", wire.traces(ROOT))
    deletes.delete_traces(core, "t", DeleteTracesRequest([wire.TRACE]))
    deferred.link_waiting(core, "t")
    with core.store.read("t") as reader:
        assert (reader.scan_notes("unlinked", "", 10), listing.get(core, "t", "a")) == ({}, None)
