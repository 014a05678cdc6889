import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import CONTEXT_FIELDS
from tests.context.spans import CHAT, LiveSpan, agent, chat, live, stored_span, tool, without_facts

MESSAGE = "feedback.message.id"


def names(context):
    return tuple(context.get(f"{whose}entity_name") for whose in ("", "parent_", "root_"))


def nested_agents():
    return [
        LiveSpan("http", None, {"user.id": "ada"}, 99),
        LiveSpan("lead", "http", agent("lead"), 90),
        LiveSpan("answer", "lead", chat("large"), 50),
        LiveSpan("ask", "lead", tool("ask"), 80),
        LiveSpan("summary", "ask", chat("tiny"), 79),
        LiveSpan("expert", "ask", agent("expert"), 70),
        LiveSpan("advice", "expert", chat("small"), 60),
    ]


@pytest.mark.parametrize(
    ("span_id", "entities", "model"),
    [
        (None, ("lead", None, "lead"), "large"),
        ("http", (None, None, None), "large"),
        ("answer", ("lead", "lead", "lead"), "large"),
        ("ask", ("ask", "lead", "lead"), "tiny"),
        ("summary", ("lead", "ask", "lead"), "tiny"),
        ("expert", ("expert", "ask", "lead"), "small"),
        ("advice", ("expert", "expert", "lead"), "small"),
    ],
)
def test_entities_and_model_follow_the_tree(span_id, entities, model):
    context = live(*nested_agents()).derive(span_id).context
    assert (names(context), context["model"], context["user_id"]) == (entities, model, "ada")
    assert "span_id" not in context


def test_a_message_marked_on_the_request_span_is_the_agents():
    trace = live(LiveSpan("http", None, {MESSAGE: "m"}, 99), *nested_agents()[1:])
    for context in trace.derive(message_id="m").context, trace.derive("http").context:
        assert (names(context), context["model"], context["message_id"]) == (("lead", None, "lead"), "large", "m")


def test_nothing_is_derived_until_the_target_arrives():
    trace = live(*nested_agents())
    assert (trace.derive("later"), trace.derive(message_id="later"), live().derive()) == (None, None, None)


def test_the_span_outranks_its_ancestors_and_they_the_resource():
    resource = {"user.id": "resource", "session.id": "resource", "deployment.environment": "resource"}
    trace = live(
        LiveSpan("root", None, {"user.id": "root", "session.id": "root"}),
        LiveSpan("leaf", "root", {"enduser.id": 7}, resource=resource | {"service.name": "unknown_service:x"}),
    )
    assert without_facts(trace.derive("leaf").context) == {
        "user_id": "7",
        "session_id": "root",
        "environment": "resource",
    }


def test_only_the_model_the_person_and_mapped_attributes_come_from_the_answer():
    trace = live(
        LiveSpan("root", None, agent("a")),
        LiveSpan("draft", "root", chat("first") | {"prompt.version": "v1"}, 5),
        LiveSpan("final", "root", chat("last") | {"prompt.version": "v2", "user.id": "u", "secret": "s"}, 9),
        mapping={"entityVersionId": "prompt.version"},
    )
    entity = {"entity_type": "agent", "entity_name": "a", "entity_version_id": "v2"}
    root = {f"root_{name}": value for name, value in entity.items()}
    assert without_facts(trace.derive().context) == {"model": "last", "user_id": "u", **entity, **root}


def test_an_agents_version_is_not_its_tools():
    trace = live(LiveSpan("a", None, agent("a") | {"gen_ai.agent.version": "3"}), LiveSpan("t", "a", tool("t")))
    context = trace.context_of("t")
    assert (context.get("entity_version_id"), context["parent_entity_version_id"]) == (None, "3")


def test_an_orphan_is_not_taken_for_the_root():
    spans = {span.span_id: span for span in nested_agents()}
    early = live(spans["expert"], spans["advice"]).derive("advice")
    late = live(*spans.values()).derive("advice")
    assert (names(early.context), early.partial, early.version) == (("expert", "expert", None), True, 2)
    assert (names(late.context), late.partial, late.version) == (("expert", "expert", "lead"), False, 7)


def test_feedback_on_a_trace_is_not_credited_to_a_stray_tool():
    derived = live(LiveSpan("t", "missing", tool("t") | {"user.id": "ada"})).derive()
    assert (derived.context, derived.partial) == ({"user_id": "ada"}, True)


@pytest.mark.parametrize(("fields", "root"), [({}, None), ({"flags": 0x300}, "a"), ({"kind": 2}, "a")])
def test_an_agent_under_a_remote_parent_is_the_root_entity(fields, root):
    derived = stored_span(agent("a"), parent=9, **fields).derive()
    assert (names(derived.context), derived.partial) == (("a", None, root), True)


def test_an_agent_that_is_only_named_serves_when_it_has_no_span():
    trace = live(LiveSpan("http"), LiveSpan("call", "http", chat("m") | {"gen_ai.agent.name": "named"}))
    assert names(trace.derive().context) == ("named", None, "named")


@pytest.mark.parametrize(
    ("name", "attributes", "entity"),
    [
        ("invoke_workflow My Flow", {"gen_ai.operation.name": "invoke_workflow"}, ("workflow_run", "My Flow")),
        ("invoke_agent", {"gen_ai.operation.name": "invoke_agent"}, ("agent", None)),
        ("invoke_agent m", chat("m") | {"gen_ai.operation.name": "invoke_agent"}, ("agent", None)),
        ("x.task", {"traceloop.span.kind": "task", "traceloop.entity.name": "x"}, ("workflow_step", "x")),
        ("judge", {"openinference.span.kind": "EVALUATOR"}, ("scorer", "judge")),
        ("sort", {"feedback.context.entity_type": "classifier"}, ("classifier", "sort")),
        ("odd", {"feedback.context.entity_type": "robot", "openinference.span.kind": 3}, (None, None)),
    ],
)
def test_a_span_names_its_entity(name, attributes, entity):
    context = live(LiveSpan("s", None, attributes, name=name)).derive().context
    assert (context.get("entity_type"), context.get("entity_name")) == entity


def test_a_message_id_on_many_spans_finds_the_outermost_agent():
    spans = nested_agents()
    for span in spans:
        span.attributes = span.attributes | {MESSAGE: 41}
    assert live(*spans).derive(message_id="41").context["span_id"] == "lead"


def test_the_applications_message_id_outranks_the_providers():
    calls = [LiveSpan(f"call{n}", "root", CHAT | {"gen_ai.response.id": f"r{n}"}) for n in (1, 2)]
    unmarked = live(LiveSpan("root"), *calls)
    assert [unmarked.context_of(name).get("message_id") for name in ("root", "call1")] == [None, "r1"]
    marked = live(LiveSpan("root", None, {MESSAGE: "m"}), *calls)
    assert marked.context_of("call1")["message_id"] == "m"
    assert marked.message_ids() == {"m", "r1", "r2"}


def test_a_span_takes_the_one_message_below_it_or_else_the_answers():
    root, saved = LiveSpan("root"), LiveSpan("save", "root", {MESSAGE: "m1"})
    assert without_facts(live(root, saved).derive().context) == {"message_id": "m1"}
    assert without_facts(live(root, saved, LiveSpan("other", "root", {MESSAGE: "m2"})).derive().context) == {}
    assert without_facts(live(root, saved, LiveSpan("c", "root", CHAT | {MESSAGE: "m2"})).derive().context) == {
        "message_id": "m2"
    }


@pytest.mark.parametrize(
    ("key", "attributes", "value"),
    [
        ("meta.customer", {"meta.customer": "exact", "meta": '{"customer": "inner"}'}, "exact"),
        ("meta.a.b", {"meta": '{"a": {"b": 12}}'}, "12"),
        ("meta.a.b", {"meta": {"a.b": "dotted"}}, "dotted"),
        ("meta.a", {"meta": '{"a": '}, "built-in"),
        ("meta.a", {"meta": "[" * 100_000}, "built-in"),
        ("langfuse.trace.metadata.a", {"langfuse.trace.metadata.a": '"acme"'}, "acme"),
        ("plain", {"plain": '"acme"'}, '"acme"'),
        ("plain", {"plain": "x" * 2000}, "built-in"),
        ("plain", {"plain": "a\ud800"}, "a?"),
    ],
    ids=range(9),
)
def test_a_usable_mapped_value_outranks_a_nearer_built_in_one(key, attributes, value):
    leaf = LiveSpan("leaf", "root", {"user.id": "built-in"})
    assert live(LiveSpan("root", None, attributes), leaf, mapping={"userId": key}).context_of("leaf", facts=False) == {
        "user_id": value
    }


@pytest.mark.parametrize("mapping", [{"customer": "a"}, {"feedbackUserId": "a"}, {"userId": ""}])
def test_a_bad_mapping_is_named(mapping):
    with pytest.raises(InvalidInput, match=next(iter(mapping))):
        Conventions(mapping)


@pytest.mark.parametrize(
    ("value", "tags"),
    [(("a", "a", 1, None), ["a", "1"]), ('["a"]', ["a"]), ("one", ["one"]), ("[]", None), (["x" * 999], None)],
)
def test_tags_are_a_list_of_text(value, tags):
    assert live(LiveSpan("s", None, {"tag.tags": value})).derive().context.get("tags") == tags


def test_values_cover_the_whole_trace():
    stray = LiveSpan("stray", "missing", resource={"mastra.metadata.resourceId": "r"})
    trace = live(*nested_agents(), stray)
    assert (trace.values("user_id"), trace.values("resource_id")) == ({"ada"}, {"r"})


@pytest.mark.parametrize("shape", ["deep", "wide", "ring"])
def test_ten_thousand_spans_are_each_read_a_few_times(shape):
    reads = 0

    class Counted(dict):
        def __getitem__(self, key):
            nonlocal reads
            reads += 1
            return super().__getitem__(key)

    root = LiveSpan("0", "9999" if shape == "ring" else None, agent("a") | {"user.id": "ada"}, start_unix_nano=0)
    rest = [LiveSpan(str(n), "0" if shape == "wide" else str(n - 1), Counted(chat("m"))) for n in range(1, 10_000)]
    trace = live(*reversed(rest), root)
    assert {trace.derive(span.span_id).context["user_id"] for span in rest} == {"ada"}
    assert trace.derive().partial == (shape == "ring")
    assert reads < 5 * len(rest)


ATTRIBUTES = [{}, agent("a"), agent("b"), tool("t"), chat("m"), chat("n"), {"openinference.span.kind": "CHAIN"}]
SPAN = st.tuples(st.none() | st.integers(0, 8), st.sampled_from(ATTRIBUTES), st.integers(0, 2), st.booleans())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(SPAN, min_size=1, max_size=8), st.integers())
def test_context_depends_only_on_the_set_of_spans(drawn, seed):
    spans = [
        LiveSpan(
            str(n),
            None if parent is None else str(parent),
            attributes | ({MESSAGE: "m", "user.id": n} if marked else {}),
            end,
        )
        for n, (parent, attributes, end, marked) in enumerate(drawn)
    ]
    targets = [(None, None), (None, "m"), *((span.span_id, None) for span in spans)]
    alone = [live(*spans).derive(*target) for target in targets]
    random.Random(seed).shuffle(spans)
    shared = live(*spans)
    assert [shared.derive(*target) for target in reversed(targets)] == alone[::-1]
    assert all(derived.context.keys() <= {*CONTEXT_FIELDS, "span_id"} for derived in alone if derived)
