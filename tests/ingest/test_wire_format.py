import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_feedback.model.entry import Derived, Entry, Review, deletion
from otel_feedback.model.record import CONTEXT_FIELDS, LIST_FIELDS, NUMBER_FIELDS, Feedback
from otel_feedback.model.validation import normalize
from otel_feedback.otlp import wire
from otel_feedback.otlp.decode import decode_logs
from otel_feedback.otlp.encode import encode_logs
from tests.support import wire as samples
from tests.support.docs import code_blocks, run_example
from tests.support.tools import ROOT, require

PAGE = "docs/wire-format.md"


def test_the_curl_example_works(server):
    require("curl")
    assert run_example(code_blocks(PAGE, "sh")[0], "sh", server) == "{}"
    assert server.api().get("from-curl")["comment"] == "Right, but slow"


def test_the_plain_logs_api_example_works(server):
    run_example(code_blocks(PAGE, "python")[0], "python", server)
    [record] = server.api().list()
    assert (record["value"], record["spanId"], record["feedbackUserId"]) == (1, "00f067aa0ba902b7", "user-7")


def test_the_page_names_every_attribute():
    page = (ROOT / PAGE).read_text()
    constants = [value for name, value in vars(wire).items() if name.isupper() and isinstance(value, str)]
    for attribute in [*constants, *wire.FIELD_OF_ATTRIBUTE]:
        short = attribute.removeprefix("feedback.context.").removeprefix("parent_").removeprefix("root_")
        assert f"`{attribute}`" in page or f"`{short}`" in page


ids = st.text(min_size=1, max_size=8).filter(str.strip)
numbers = st.integers(-(2**70), 2**70) | st.floats(-1e100, 1e100)
objects = st.dictionaries(
    st.text(max_size=3),
    st.recursive(
        st.none() | st.booleans() | numbers | st.text(max_size=3),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
        max_leaves=4,
    ),
    max_size=2,
)
special = dict.fromkeys(LIST_FIELDS, st.lists(st.text(max_size=3), max_size=2)) | {"message_id": ids}
special |= dict.fromkeys(NUMBER_FIELDS, st.sampled_from([0, 0.5, 1500]))
contexts = st.fixed_dictionaries(
    {},
    optional={
        name: special.get(name, st.just("agent") if name.endswith("entity_type") else st.text(max_size=3))
        for name in CONTEXT_FIELDS
    }
    | {"trace_id": ids | st.just("ab" * 16), "span_id": ids | st.just("cd" * 8)},
)


@st.composite
def entries(draw):
    context = draw(contexts)
    derived = {name: context.pop(name) for name in list(context) if draw(st.booleans())}
    sent = Feedback(
        feedback_id=draw(ids),
        timestamp=draw(st.datetimes(datetime(1970, 1, 1), datetime(2261, 1, 1), timezones=st.just(UTC))),
        feedback_type=draw(ids),
        value=draw(numbers | st.text()),
        feedback_source=draw(st.text(max_size=3)),
        comment=draw(st.none() | st.text()),
        metadata=draw(st.none() | objects),
        scope=draw(st.none() | objects),
        **context,
    )
    normalize(sent)
    version = draw(st.integers(1, 2**62))
    return Entry(
        sent.feedback_id,
        version,
        draw(st.sampled_from(["create", "replace"])),
        sent,
        relay=None if "service_name" in context else draw(st.sampled_from([None, {"service_name": "relay"}])),
        review=draw(st.sampled_from([None, Review(version + 1, "reviewed")])),
        derived=Derived(derived, 3, imported=True) if derived else None,
    )


@given(entries() | st.builds(deletion, ids, st.integers(1, 2**62)))
def test_an_entry_crosses_the_wire_unchanged(entry):
    decoded, refusals = decode_logs(encode_logs([entry]), 0)
    assert (decoded, refusals.message) == ([entry], "")


@pytest.mark.parametrize(
    "unfit",
    [{"feedback.trace_id": "0" * 32}, {"feedback.message.id": " "}, {wire.SCORE: math.nan}, {"feedback.id": ""}],
)
def test_what_refuses_a_record_stops_its_deletion_only_if_it_is_the_id(unfit):
    record = samples.rating("a", 1, unfit)
    withdrawal = type(record)()
    withdrawal.CopyFrom(record)
    withdrawal.event_name = wire.DELETION_EVENT
    decoded, refusals = decode_logs(samples.logs(record, withdrawal), 0)
    assert ([e.action for e in decoded], refusals.count) == (([], 2) if wire.ID in unfit else (["delete"], 1))


def test_text_of_every_short_size_reads_the_same_the_second_time():
    texts = [letter * size for size in range(135) for letter in "aé"]
    body = samples.logs(*(samples.rating("a", 1, {"gen_ai.evaluation.explanation": text}) for text in texts))
    for _ in range(2):
        assert [entry.sent.comment for entry in decode_logs(body, 0)[0]] == texts
