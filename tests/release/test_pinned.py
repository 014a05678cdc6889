"""Ids and digests as the release derived them. A change here makes a resend after an upgrade count twice."""

import runpy

import msgspec
import pytest

from otel_feedback.model.entry import Derived, Entry, content_of, digest, merge
from otel_feedback.model.record import Feedback
from otel_feedback.model.times import EPOCH
from otel_feedback.otlp.decode import decode_logs
from tests.support import wire
from tests.support.tools import ROOT

SCORE = {"gen_ai.evaluation.name": "quality", "gen_ai.evaluation.score.value": 0.5}
CONTEXT = {"user.id": "ada", "feedback.tags": ["b", "a"], "feedback.metadata": {"b": 1, "a": None}}
IDS = [
    (SCORE, "3fc0eebb-47d0-59e2-a31f-706640324f8d"),
    (
        SCORE | {"gen_ai.evaluation.score.label": "fail", "feedback.context.cost": 0.1},
        "3fc0eebb-47d0-59e2-a31f-706640324f8d",
    ),
    (
        SCORE | CONTEXT | {"feedback.context.model": "m", "feedback.context.root_entity_type": "agent"},
        "2344007a-7a0a-5856-bb2f-181f5b78a513",
    ),
    (
        {"gen_ai.evaluation.name": "cause", "gen_ai.evaluation.score.label": "Größe"},
        "89dee487-433d-5d29-9dbf-9117cd1d5c50",
    ),
    (SCORE | {"feedback.trace_id": "8C72BECD3CC84EAB"}, "a14523e2-0306-56e0-89f0-3fb94779b215"),
    (SCORE | {"feedback.trace_id": "tr-" + "d4" * 16}, "bcb00b2e-96cd-5b7f-9480-070f515489c8"),
    (SCORE | {"feedback.trace_id": "4BF92F35-77b3-4da6-a3ce-929d0e0e4736"}, "ae949309-05c0-57ba-b46e-cd44186fdad9"),
]


def derived_id(attributes):
    [entry], _ = decode_logs(wire.logs(wire.log(attributes, time_ns=10**18)), 0)
    return entry.id


@pytest.mark.parametrize(("attributes", "expected"), IDS)
def test_a_derived_id(attributes, expected):
    assert derived_id(attributes) == expected


def rival(n):
    return Entry("a", 1, "replace", Feedback("a", EPOCH, "rating", n))


def test_the_digest_of_a_record_and_the_winner_of_a_tie():
    assert digest(content_of(rival(1).sent, "timestamp")).hex()[:16] == "92d6ac005819e184"
    assert [merge(rival(n), rival(n + 1)).sent.value for n in range(8)] == [1, 2, 3, 4, 4, 5, 7, 8]


def test_a_later_field_with_a_default_changes_neither():
    class Later(Feedback):
        added: str = "a default"

    assert content_of(Later("a", EPOCH, "rating", 1), "timestamp") == content_of(rival(1).sent, "timestamp")


def test_context_that_a_later_version_derived_is_passed_over():
    entry = msgspec.structs.replace(rival(1), derived=Derived({"model": "m", "not_yet_known": 1}))
    assert entry.record().model == "m"


def test_the_typed_keywords_are_generated_from_todays_fields():
    script = runpy.run_path(str(ROOT / "scripts" / "generate_keywords.py"))
    assert script["TARGET"].read_text() == script["generate"]()


def test_a_later_field_is_unset_in_stored_records():
    """Any other default would show on old records, while their columns read as null."""
    defaults = {
        field.name for field in msgspec.structs.fields(Feedback) if field.default not in (None, msgspec.NODEFAULT)
    }
    assert defaults == {"feedback_source", "source", "review_status", "link_status"}
