import json
import uuid
from datetime import UTC, datetime
from functools import reduce

import pytest

from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.model.entry import merge
from otel_feedback.model.ids import own_vote_id
from otel_feedback.model.record import CONTEXT_FIELDS
from otel_feedback.sdk.fields import Fields
from otel_feedback.testing import capture_feedback
from tests.support.tools import ROOT

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
ANN = {"author": "ann", "message_id": "m-1"}


@pytest.fixture
def captured(feedback):
    with capture_feedback(feedback) as captured:
        yield captured


def test_keywords_become_the_records_fields(feedback, http):
    when, metadata = datetime(2026, 1, 2, tzinfo=UTC), {"page": {"n": [1]}}
    given = {"comment": "Solved", "tags": ["a"], "timestamp": when, "thread_id": "t", "feedback_id": "f-1"}
    assert feedback.add("rating", 5, source="qa", author="ann", metadata=metadata, **given) == "f-1"
    metadata["page"]["n"].append("changed later")
    assert feedback.flush(30)
    record = http.entries[0].record()
    assert {name: getattr(record, name) for name in given} == given
    assert (record.feedback_source, record.feedback_user_id, record.service_name) == ("qa", "ann", "chat")
    assert record.metadata == {"page": {"n": [1]}}


def test_every_context_field_is_a_keyword():
    assert set(CONTEXT_FIELDS) <= set(Fields.__annotations__)


def test_ids_may_be_integers_or_uuids(feedback, captured):
    message = uuid.UUID(int=5)
    feedback.vote("thumbs", True, author=7, message_id=message, trace_id=int(TRACE, 16), span_id=int(SPAN, 16))
    [vote] = captured.records
    assert (vote.trace_id, vote.span_id, vote.value) == (TRACE, SPAN, 1)
    assert vote.feedback_id == own_vote_id("thumbs", "7", message_id=str(message), trace_id=TRACE)


def test_the_active_span_is_never_the_default_target(feedback, captured, tracer):
    with tracer.start_as_current_span("POST /feedback"):
        feedback.add("rating", 5)
    assert captured.records[0].trace_id is None


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        (("rating", float("nan")), {}, "finite"),
        (("rating", None), {}, "number or text"),
        (("", 1), {}, "feedbackType"),
        ((None, 1), {}, "feedbackType"),
        (("rating", 1), {"trace_id": "0" * 32}, "all zeros"),
        (("rating", 1), {"span_id": 0}, "all zeros"),
        (("rating", 1), {"tags": "one"}, "tags"),
        (("rating", 1), {"user_id": "\ud800"}, "surrogate"),
        (("rating", 1), {"comment": "x" * 2**21}, "larger than"),
        (("rating", 1), {"metadata": {"a": object()}}, "JSON"),
        (("rating", 1), {"timestamp": datetime(2026, 1, 1)}, "time zone"),
        (("rating", 1), {"context": "abc"}, "context"),
    ],
)
def test_a_mistake_raises_and_names_its_cause(feedback, arguments, keywords, cause):
    with pytest.raises(InvalidInput, match=cause):
        feedback.add(*arguments, **keywords)
    assert feedback.stats == (0, 0, 0, 0)


def test_half_an_emoji_costs_only_itself(feedback, http):
    feedback.add("note", "a\ud83d", comment="é\ud83d", tags=["\ude00"], metadata={"k\ud83d": [{"v": "\ud83d\ude00"}]})
    assert feedback.flush(30)
    [sent] = [entry.sent for entry in http.entries]
    assert (sent.value, sent.comment, sent.tags) == ("a\ufffd", "é\ufffd", ["\ufffd"])
    assert sent.metadata == {"k\ufffd": [{"v": "😀"}]}


def test_a_trace_id_written_as_a_uuid_is_sent_as_written(feedback, http):
    trace_id = uuid.uuid4()
    feedback.vote("thumbs", 1, author="ann", trace_id=trace_id)
    feedback.add("rating", 1, context={"traceId": str(trace_id)})
    assert feedback.flush(30)
    assert {(entry.sent.trace_id, entry.dashed_trace_id) for entry in http.entries} == {(trace_id.hex, str(trace_id))}


def test_votes_on_one_message_id_in_other_conversations_are_other_votes(feedback):
    places = [{"trace_id": "a" * 32}, {"trace_id": "b" * 32}, {"thread_id": "t-1"}, {"thread_id": "t-2"}]
    votes = [feedback.vote("thumbs", 1, author="ann", message_id=2, **place) for place in places]
    assert len(set(votes)) == 4
    assert [feedback.retract("thumbs", author="ann", message_id=2, **place) for place in places] == votes


def test_a_misspelt_keyword_is_not_ignored(feedback):
    with pytest.raises(TypeError, match="coment"):
        feedback.add("rating", 1, coment="lost")


def test_a_vote_needs_an_author_and_a_target(feedback):
    with pytest.raises(InvalidInput, match="author"):
        feedback.vote("thumbs", 1, author=None, message_id="m")
    with pytest.raises(InvalidInput, match="message id or a trace id"):
        feedback.retract("thumbs", author="ann", context=feedback.current_context())


def test_declared_types_are_enforced(recorder_for, http):
    feedback = recorder_for(http, types={"thumbs": {"values": [-1, 1]}, "rating": {"min": 1, "max": 5}})
    with pytest.raises(InvalidInput, match="from 1 to 5"):
        feedback.add("rating", 6)
    with pytest.raises(InvalidInput, match="takes only"):
        feedback.vote("thumbs", 0, **ANN)
    assert feedback.retract("thumbs", **ANN) == feedback.vote("thumbs", 1, **ANN)
    with pytest.raises(ConfigError, match="maximum"):
        recorder_for(http, types={"rating": {"maximum": 5}})


def test_a_vote_flipped_over_midnight_and_delivered_reversed_and_twice_is_one_vote(feedback, http):
    feedback.vote("thumbs", 1, comment="Great", timestamp=datetime(2026, 1, 1, 23, 59, tzinfo=UTC), **ANN)
    feedback.vote("thumbs", -1, timestamp=datetime(2026, 1, 2, 0, 1, tzinfo=UTC), **ANN)
    assert feedback.flush(30)
    up, down = http.entries
    vote = reduce(merge, [down, up, down, up]).record()
    assert (up.id, vote.value, vote.comment, vote.source) == (down.id, -1, None, "user")


def test_a_retracted_vote_is_gone_and_can_be_cast_again(feedback, captured, http):
    feedback.vote("thumbs", 1, **ANN)
    feedback.retract("thumbs", **ANN)
    assert captured.records == []
    feedback.vote("thumbs", -1, **ANN)
    assert [vote.value for vote in captured.records] == [-1]
    assert feedback.flush(30)
    assert not http.requests


def sent_id(vector):
    """The published id, but with the trace id beside a message id where there are both."""
    if "messageId" in vector and "traceId" in vector:
        name = [vector["feedbackType"], vector["author"], "message", vector["messageId"], "trace", vector["traceId"]]
        return str(uuid.uuid5(uuid.UUID("6f74656c-2d66-5565-a462-61636b766f74"), json.dumps(name, separators=",:")))
    return vector["id"]


@pytest.mark.parametrize("vector", json.loads((ROOT / "docs/vote-id-vectors.json").read_bytes())["vectors"])
def test_votes_get_the_published_ids(feedback, captured, vector):
    target = {f"{name}_id": vector.get(f"{name}Id") for name in ("message", "trace", "span", "thread")}
    assert feedback.vote(vector["feedbackType"], 1, author=vector["author"], **target) == sent_id(vector)
