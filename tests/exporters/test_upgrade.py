"""State as release 0.1.0 left it. released_state.json holds what its engine wrote after delivering these entries."""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from otel_feedback.exporters.destinations.otlp import OtlpHttpConfig
from otel_feedback.exporters.engine import requests
from otel_feedback.exporters.engine.state import Attempt, DeliveryState, Hold, Request, SentSpans
from otel_feedback.model.entry import Entry
from otel_feedback.model.requests import ReviewRequest
from otel_feedback.service.write import api_writes
from tests.exporters.conftest import TENANT
from tests.support.wire import agent_run

RELEASED = json.loads((Path(__file__).parent / "released_state.json").read_text())
ENTRIES = msgspec.convert(RELEASED["entries"], list[Entry])
SECRET = bytes(range(32))


@pytest.fixture
def upgraded(rig, backend, posthog, mastra, monkeypatch):
    rig.send_spans(*agent_run())
    rig.core.store.recheck_with(lambda *_: None)  # or loading the entries would link them anew

    def as_released(tx):
        tx.put(ENTRIES)
        for space, notes in RELEASED["notes"].items():
            tx.put_notes(space, {key: bytes.fromhex(note) for key, note in notes.items()})

    rig.core.store.write(TENANT, as_released)
    keyed = DeliveryState.__init__
    monkeypatch.setattr(DeliveryState, "__init__", lambda state, name, _: keyed(state, name, SECRET))
    rig.start("otlp_http", backend.config(rated_traces=True, omit=["metadata.email"]))
    rig.start("posthog", posthog.config())
    rig.start("mastra_platform", mastra.config())
    return rig


def backfill(rig, **options):
    for name in rig.core.exporters:
        requests.backfill(rig.core, TENANT, name, requests.BackfillRequest(**options))
    rig.run(after_s=60)


def test_a_backfill_sends_only_what_the_release_had_not_delivered(upgraded, backend, posthog, mastra):
    backfill(upgraded)
    assert (backend.ids, backend.span_ids) == (["refused-1"], [])
    assert {event["properties"]["feedback_id"] for event in posthog.events} == {"refused-1"}
    assert [feedback["feedbackId"] for feedback in mastra.published["feedback"]] == ["refused-1"]


def test_a_resend_keeps_posthogs_identities(upgraded, posthog):
    backfill(upgraded, resend=True)
    resent = [event for event in posthog.events if event["properties"]["feedback_id"] != "refused-1"]
    assert sorted([e["uuid"], e["distinct_id"], e["timestamp"]] for e in resent) == RELEASED["posthog_identities"]


def test_later_changes_follow_what_the_release_delivered(upgraded, backend):
    backfill(upgraded)
    api_writes.review(upgraded.core, TENANT, "full", ReviewRequest("reviewed"))
    upgraded.delete("plain")
    upgraded.run()
    assert [(entry.id, entry.action) for entry in backend.entries[1:]] == [("full", "create"), ("plain", "delete")]


@pytest.mark.parametrize(
    ("state", "stored"),
    [
        (
            Attempt("a", 1, 2, {"log": 3}, {"n": 4}, "t", True),
            {"id": "a", "version": 1, "epoch": 2, "confirmed": {"log": 3}, "memo": {"n": 4}}
            | {"trace": "t", "withdrawn": True},
        ),
        (
            Hold("a", "retry", 1, 2, 3, "r", True, True),
            {"id": "a", "kind": "retry", "since_ms": 1, "due_ms": 2, "tries": 3, "reason": "r"}
            | {"alone": True, "replayed": True},
        ),
        (SentSpans(1, frozenset("s")), {"epoch": 1, "span_ids": ["s"]}),
        (Request("replay", ["a"]), {"kind": "replay", "ids": ["a"]}),
    ],
)
def test_state_is_stored_by_name_and_a_later_releases_key_is_passed_over(state, stored):
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(state)) == stored
    assert msgspec.msgpack.decode(msgspec.msgpack.encode({"new": 1} | stored), type=type(state)) == state


def test_an_otlp_digest_covers_only_what_the_destination_sees(backend):
    exporter, state = OtlpHttpConfig(endpoint=backend.endpoint).open(None, None), DeliveryState("otlp_http", SECRET)
    [entry] = [entry for entry in ENTRIES if entry.id == "full"]
    reordered = dict(reversed(entry.derived.context.items()))
    derived = replace(entry.derived, context=reordered, partial=True)
    alike = replace(entry, aliases=["other"], redated={2: 1}, derived=derived)
    with exporter.sender:
        digests = {state.digest(exporter.map(each, {}, False).items[0].body) for each in (entry, alike)}
    assert digests == {8861141395551228567}
