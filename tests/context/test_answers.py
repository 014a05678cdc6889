"""Which call and which agent an answer is, whom it was for, and what went into it."""

import gc
import json
import random
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.conversation import read_turn
from otel_feedback.context.span_view import describe_spans
from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import FACT_FIELDS
from tests.context.spans import LiveSpan, agent, chat, live, tool
from tests.context.test_frameworks import recorded_run

MESSAGE, KIND = "feedback.message.id", "openinference.span.kind"
QUESTION, ANSWER = "Where is my order?", "It shipped on Monday, and arrives on Friday."


def span(span_id, parent_id, attributes, start, end, **fields):
    return LiveSpan(span_id, parent_id, attributes, end * 10**6, start * 10**6, **fields)


def call(model, prompt, reply, system=None):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    return chat(model) | {"gen_ai.input.messages": json.dumps(messages), "output.value": reply}


def tokens(used, made=0):
    return {"gen_ai.usage.input_tokens": used, "gen_ai.usage.output_tokens": made}


@pytest.mark.parametrize(
    ("root", "later", "name"),
    [
        ({"output.value": ANSWER}, call("side", "Rate this", "A long and thorough verdict on the reply."), "chat"),
        ({}, call("side", f"Give this chat a short title: {QUESTION}", "Order status"), "chat"),
        ({}, call("side", QUESTION, "Order status", system="You write titles. Reply with the title."), "chat"),
        ({}, call("side", f"次の会話のタイトル: {QUESTION}", "注文"), "chat"),
        ({}, call("side", f"Suggest three follow-up questions.\n{ANSWER}", "1. When? 2. How? 3. Why?"), "chat"),
        ({}, chat("side"), "generateTitle"),
        ({}, call("side", ANSWER, "Order status", system="Summarize this chat in 3 to 5 words."), "chat"),
        ({}, call("side", f"Update the summary of the conversation: {ANSWER}", f"They asked. {ANSWER}" * 3), "chat"),
        ({}, call("side", QUESTION, "unsafe\nS1,S10"), "chat"),
        ({}, call("side", QUESTION, '{"is_safe": true, "reason": "An order"}'), "chat"),
        ({}, call("side", ANSWER, "PASS", system="Does this reply follow our policy?"), "chat"),
        ({}, call("side", f"Evaluate: {ANSWER}", '{"reason": "It is clear.", "score": 4}'), "chat"),
    ],
)
@pytest.mark.parametrize("start", [2, 6])
def test_a_call_beside_the_answer_does_not_get_the_vote(root, later, name, start):
    trace = live(
        span("root", None, agent("a") | root, 1, 9),
        span("answer", "root", call("main", QUESTION, ANSWER), 3, 5),
        span("later", "root", later, start, 8, name=name),
    )
    assert (trace.derive().context["model"], read_turn(trace).output) == ("main", ANSWER)
    assert trace.derive("later").context["model"] == "side"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            call("first", "Classify: Write a title for my essay", "writing"),
            call("last", "Write a title for my essay", "Dawn"),
        ),
        (
            call("first", "A title, please", "Dusk, or Dawn"),
            call("last", "A title, please", "Dawn", system="Be brief."),
        ),
        (call("first", QUESTION, "order status"), call("last", QUESTION, ANSWER, system="Cite the title of the page.")),
        (call("first", QUESTION, f"Let me think. {ANSWER} " * 5), call("last", f"Shorten: {QUESTION}", "Friday")),
        (call("first", QUESTION, ANSWER), call("last", f"Notes: {ANSWER} Has it shipped?", "Yes.")),
        (call("first", QUESTION, "refunds"), call("last", QUESTION, "Yes", system="Follow the policy on refunds.")),
        (
            call("first", "Summarize the conversation", "They ordered a lamp last week."),
            call("last", QUESTION, "Friday.", system="Summary of the conversation: They ordered a lamp last week."),
        ),
        (call("first", QUESTION, "SAFE"), call("last", QUESTION, "Safe travels! It shipped.")),
        (chat("first") | tokens(90, 5), chat("last") | tokens(90, 80)),
    ],
)
def test_a_router_or_a_draft_does_not_get_it_either(first, second):
    trace = live(span("root", None, {}, 1, 9), span("1", "root", first, 2, 3), span("2", "root", second, 4, 5))
    assert trace.derive().context["model"] == "last"


def test_without_content_a_few_words_by_another_model_are_not_the_answer():
    calls = (
        span("1", "root", chat("main") | tokens(90, 80), 2, 3),
        span("2", "root", chat("mini") | tokens(99, 5), 4, 5),
    )
    assert live(span("root", None, {}, 1, 9), *calls).derive().context["model"] == "main"


@pytest.mark.parametrize("caller", [None, "browser"])
def test_the_agent_that_answered_outranks_a_later_one_for_the_title(caller):
    trace = live(
        span("http", caller, {MESSAGE: "m"}, 1, 9, has_remote_parent=bool(caller)),
        *(span("a", "http", agent("support"), 2, 5), span("1", "a", chat("main"), 3, 4)),
        *(span("b", "http", agent("titler"), 6, 8, name="invoke_agent titler"), span("2", "b", chat("mini"), 6, 7)),
    )
    for context in trace.derive().context, trace.derive(message_id="m").context:
        assert (context["entity_name"], context["model"]) == ("support", "main")


@pytest.mark.parametrize(("start", "end", "model"), [(2, 3, "fallback"), (2, 8, "fallback"), (7, 8, "down")])
def test_a_failed_call_gives_way_unless_nothing_came_after_it(start, end, model):
    trace = live(
        span("a", None, agent("a") | {"model_name": "down"}, 1, 9),
        span("1", "a", chat("down"), start, end, failed=True),
        span("2", "a", {KIND: "LLM", "llm.model_name": "fallback"}, 4, 6),
    )
    assert trace.derive().context["model"] == model


def test_a_title_after_structured_output_does_not_get_the_vote():
    use = {"type": "tool_call", "name": "final_result", "arguments": {"reply": ANSWER}}
    main = call("main", QUESTION, json.dumps([{"role": "assistant", "parts": [use]}]))
    title = call("mini", f"Write a title for: {QUESTION}", "Order status")
    trace = live(span("root", None, {}, 1, 9), span("1", "root", main, 2, 3), span("2", "root", title, 4, 5))
    assert trace.derive().context["model"] == "main"


def test_a_title_is_seen_through_the_clients_own_span():
    calls = (("1", call("main", QUESTION, ANSWER), 2), ("2", call("mini", f"A title for: {ANSWER}", "Order"), 5))
    outer = [span(key, "root", attributes | tokens(5), start, start + 2) for key, attributes, start in calls]
    inner = [
        span(f"in{key}", key, chat(model) | tokens(5), at, at + 1)
        for key, model, at in (("1", "main", 2), ("2", "mini", 5))
    ]
    context = live(span("root", None, {}, 1, 9), *outer, *inner).derive().context
    assert (context["model"], context["input_tokens"]) == ("main", 10)


@pytest.mark.parametrize(
    ("other", "name", "start", "total"),
    [
        ({"gen_ai.response.id": "r1"}, "messages.stream", 2, 100),
        ({}, "messages.stream", 2, 100),
        ({"gen_ai.response.id": "r2"}, "chat b", 2, 200),  # two models were asked at once
        ({"gen_ai.response.id": "r1"}, "chat a", 2, 200),  # a gateway gives every response one id
        ({"gen_ai.response.id": "r1"}, "chat b", 5, 200),
    ],
)
def test_a_call_that_two_libraries_recorded_side_by_side_counts_once(other, name, start, total):
    first = span("1", "root", chat("a") | tokens(100) | {"gen_ai.response.id": "r1"}, 3, 5, name="chat a")
    second = span("2", "root", chat("a") | tokens(100) | other, start, 6, name=name)
    trace = live(span("root", None, {}, 1, 9), first, second)
    assert [trace.derive(key).context["input_tokens"] for key in ("root", "1", "2")] == [total, 100, 100]


def test_the_zero_cost_of_a_failed_call_is_not_the_answers():
    failed = span("1", "a", chat("down") | {"gen_ai.usage.cost": 0}, 2, 3, failed=True)
    assert "cost" not in live(span("a", None, {}, 1, 9), failed, span("2", "a", chat("m"), 4, 5)).derive().context


@pytest.mark.parametrize(
    "later",
    [
        "For context:\n[triage] said: Ask billing.",
        "The text between <<<BEGIN_SYSTEM_INSTRUCTION>>> and <<<END_SYSTEM_INSTRUCTION>>> below is your own",
    ],
)
def test_what_adk_says_in_the_users_name_is_not_the_question(later):
    question = "For context: I moved. Where is my order?"
    messages = json.dumps([{"role": "user", "content": text} for text in (question, later)])
    assert read_turn(live(span("c", None, chat("m") | {"gen_ai.input.messages": messages}, 1, 2))).input == question


def test_openllmetrys_retriever_and_streamed_reply_are_read():
    found = json.dumps({"documents": [{"page_content": "30 days", "metadata": {"source": "kb-2"}}]})
    search = {"traceloop.span.kind": "task", "gen_ai.operation.name": "vector_db_retrieve"}
    reply = json.dumps([{"role": "unknown", "parts": [{"type": "text", "content": ANSWER}]}])
    trace = live(
        span("root", None, {}, 1, 9),
        span("r", "root", search | {"traceloop.entity.output": found}, 2, 3),
        span("c", "root", chat("m") | {"gen_ai.output.messages": reply}, 4, 5),
    )
    assert (trace.derive().context["documents"], read_turn(trace).output) == (["kb-2"], ANSWER)


def test_a_call_that_failed_is_not_blamed_on_a_setting():
    root = span("root", None, {"input.value": QUESTION}, 1, 9)
    assert read_turn(live(root, span("c", "root", chat("m"), 2, 3, failed=True))).content_hint is None


def test_a_call_that_continues_a_stored_response_has_the_first_calls_question():
    result = json.dumps([{"type": "function_call_output", "call_id": "c", "output": "shipped"}])
    first, last = chat("m") | {"input.value": QUESTION}, chat("m") | {"input.value": result, "output.value": ANSWER}
    turn = read_turn(live(span("root", None, {}, 1, 9), span("1", "root", first, 2, 3), span("2", "root", last, 4, 5)))
    assert (turn.input, turn.output) == (QUESTION, ANSWER)


def test_a_transcript_in_one_text_is_split_into_its_messages():
    prompt = f"system: Be brief.\nuser: Hi\nassistant: Hello\nuser: {QUESTION}\nThanks"
    turn = read_turn(live(span("c", None, chat("m") | {"gen_ai.prompt": prompt, "gen_ai.completion": ANSWER}, 1, 2)))
    assert (turn.input, len(turn.messages)) == (f"{QUESTION}\nThanks", 5)


@pytest.mark.parametrize("root", [{}, {"parent_id": "browser", "has_remote_parent": True}])
def test_a_missing_span_hides_nothing_below_it(root):
    outer = LiveSpan("http", start_unix_nano=10**6, end_unix_nano=9 * 10**6, attributes={MESSAGE: "m"}, **root)
    inner = span("serve", "gateway", {"user.id": "ada"}, 3, 7, has_remote_parent=True)
    trace = live(outer, span("a", "http", agent("a"), 2, 8), inner, span("c", "serve", chat("m") | tokens(7), 4, 6))
    context = trace.derive(message_id="m").context
    assert [context[name] for name in ("entity_name", "model", "user_id", "input_tokens")] == ["a", "m", "ada", 7]
    assert trace.derive("c").partial


def test_a_later_request_of_the_same_page_is_not_part_of_the_first():
    first = span("1", "page", agent("a") | tokens(1), 1, 2, has_remote_parent=True)
    second = span("2", "page", agent("b") | tokens(10), 3, 4, has_remote_parent=True)
    assert [live(first, second).derive(key).context["input_tokens"] for key in "12"] == [1, 10]


@pytest.mark.parametrize(
    ("name", "kind", "entity"),
    [
        ("My flow", "AGENT", "support"),  # the OpenAI Agents SDK's, under a name that the application gave
        ("LangGraph", "CHAIN", "support"),
        ("checkout", "CHAIN", "checkout"),
        ("checkout-3720f944-d655-4d3b-a2e6-9562292d11a5", "CHAIN", "checkout"),
    ],
)
def test_a_wrapper_gives_way_to_the_agent_that_answered(name, kind, entity):
    trace = live(
        span("w", None, {KIND: kind}, 1, 9, name=name),
        *(span("a", "w", agent("triage"), 2, 4), span("1", "a", chat("m"), 2, 3), span("t", "a", tool("t"), 3, 4)),
        *(span("b", "w", agent("support"), 5, 8), span("2", "b", chat("m"), 6, 7)),
    )
    context = trace.derive().context
    assert (context["entity_name"], context["root_entity_name"]) == (entity, entity)


def test_a_frameworks_name_is_not_a_nameless_agents():
    trace = live(span("w", None, {}, 1, 9, name="haystack.agent.run"), span("c", "w", chat("m"), 2, 3))
    context = trace.derive().context
    assert (context["entity_type"], context.get("entity_name")) == ("agent", None)


def test_creating_an_agent_is_no_answer():
    created = {"traceloop.span.kind": "agent", "gen_ai.operation.name": "create_agent"}
    assert live(span("a", None, created, 1, 2)).answers() == []


def test_a_running_wrapper_gives_no_name_that_would_outrank_the_agents():
    assert live(span("w", None, {KIND: "AGENT"}, 1, 0, name="Agent workflow")).context_of("w") == {}


PLACES = [
    {"metadata": '{"user_id": "ada"}'},
    {"metadata": {"userId": "ada"}},
    {"langsmith.metadata.user_id": "ada"},
    {"llm.user": "ada"},
    {"llm.invocation_parameters": '{"user": "ada"}'},
    {"llm.invocation_parameters": '{"safety_identifier": "ada"}'},
    {"user.id": '"ada"'},
    {"app.visitor": "ada"},
]


@pytest.mark.parametrize("place", PLACES)
def test_a_person_is_found_on_any_span(place):
    spans = span("http", None, {}, 1, 9), span("auth", "http", place, 1, 2), span("a", "http", agent("a"), 3, 8)
    trace = live(*spans, mapping={"userId": ["app.user", "app.visitor"]})
    assert (trace.derive().context["user_id"], trace.people()) == ("ada", {("ada", None)})


def test_of_several_people_none_gets_the_vote_and_all_can_be_erased():
    one = span("1", "job", chat("m") | {"user.id": "ada", "llm.user": "a-1"}, 2, 3)
    two = span("2", "job", chat("m") | {"user.id": "ben"}, 4, 5, resource={"mastra.metadata.organizationId": "o"})
    trace = live(span("job", None, {}, 1, 9), one, two)
    assert "user_id" not in trace.derive().context
    assert trace.people() == {("ada", "o"), ("a-1", "o"), ("ben", "o")}


def test_a_mapping_takes_the_first_attribute_present_and_fills_metadata():
    mapping = {"userId": ["a", "b", "c"], "metadata.plan": "app.plan", "metadata.seats": ["x", "meta.seats"]}
    trace = live(LiveSpan("s", None, {"c": "C", "b": "B", "app.plan": "pro", "meta": '{"seats": 0}'}), mapping=mapping)
    assert trace.context_of("s", facts=False) == {"user_id": "B", "metadata": {"plan": "pro", "seats": 0}}


@pytest.mark.parametrize("mapping", [{"userId": []}, {"userId": ["a", 1]}, {"metadata.": "a"}, {"cost": "a"}])
def test_a_bad_list_or_field_is_named(mapping):
    with pytest.raises(InvalidInput, match=next(iter(mapping))):
        Conventions(mapping)


def busy_agent(end=9):
    documents = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"id": "b"}, {"id": 7}]'}
    return [
        span("http", None, {MESSAGE: "m"}, 1, 21),
        span("find", "http", documents | tokens(1000), 1, 2),
        span("a", "http", agent("a") | tokens(111, 3) | {"gen_ai.usage.cost": 0.3}, 2, 12),
        span("outer", "a", chat("m") | tokens(1, 1) | {"gen_ai.usage.cost": 0.1}, 3, 4),
        span("inner", "outer", chat("m") | tokens(1, 1), 3, 4),
        span("ask", "a", tool("ask"), 4, 6, failed=True),
        *(span("sub", "ask", agent("sub"), 4, 6), span("advice", "sub", chat("s") | tokens(10, 1), 4, 5)),
        span("again", "a", tool("ask"), 6, 7),
        span("final", "a", chat("m") | tokens("100", 1) | {"llm.cost.total": 0.2, "gen_ai.response.id": "r"}, 8, end),
    ]


def test_facts_count_each_call_once_however_the_answer_is_named():
    trace = live(*busy_agent())
    for target in (None, None), (None, "m"), (None, "r"), ("http", None):
        context = trace.derive(*target).context
        assert {name: context[name] for name in FACT_FIELDS} == {
            "duration_ms": 20,
            "input_tokens": 111,
            "output_tokens": 3,
            "cost": 0.3,
            "tools": ["ask"],
            "failed_tools": ["ask"],
            "documents": ["7", "b"],
        }
    context = trace.derive("sub").context
    assert (context["input_tokens"], context["tools"], "cost" in context) == (10, [], False)


def test_an_answer_that_is_still_running_has_no_facts():
    trace = live(*busy_agent(end=0))
    assert not trace.context_of("a").keys() & set(FACT_FIELDS)
    assert trace.context_of("sub")["input_tokens"] == 10


def test_facts_stay_within_a_records_limits():
    tools = [LiveSpan(str(n), "a", tool(f"t{n:03}")) for n in range(400)] + [LiveSpan("x", "a", tool("a" * 300))]
    context = live(LiveSpan("a", None, agent("a") | tokens(float("nan"), -1)), *tools).derive().context
    assert context["tools"] == [f"t{n:03}" for n in range(256)]
    assert not context.keys() & {"input_tokens", "output_tokens"}


def test_an_answer_has_the_names_of_its_request_agent_and_final_call():
    trace = live(*busy_agent())
    assert trace.names() == ({"http", "a", "final"}, {"m", "r"}, True)
    for other in "outer", "ask", "sub", "advice", "find":
        assert trace.names(other) == ({other}, set(), False)
    assert (trace.names("later"), live().names()) == (None, None)


def test_an_agent_whose_parent_has_not_come_is_not_the_whole_trace():
    trace = live(*busy_agent()[6:8])
    assert (trace.names("sub").is_whole_trace, trace.names()) == (False, (set(), set(), True))


def test_each_marked_message_is_an_answer_of_its_own():
    spans = [span("socket", None, {}, 1, 99)]
    for n in 1, 2:
        spans += [span(f"a{n}", "socket", agent("a") | {MESSAGE: n}, n * 10, n * 10 + 5)]
        spans += [span(f"c{n}", f"a{n}", chat(f"m{n}") | tokens(n), n * 10, n * 10 + 4)]
    trace = live(*spans)
    assert [(answer.span_id, answer.context["model"]) for answer in trace.answers()] == [("a1", "m1"), ("a2", "m2")]
    assert trace.names(None, "2") == ({"a2", "c2"}, {"2"}, False)
    assert trace.derive(None, "2").context["input_tokens"] == 2
    assert live(span("health", None, {MESSAGE: "m"}, 1, 2)).answers() == []


KINDS = [{}, agent("a"), tool("t"), chat("m") | tokens(1), call("n", "A title?", "T"), {KIND: "CHAIN"}, {KIND: "AGENT"}]
MARKS = [{}, {}, {MESSAGE: "m1"}, {MESSAGE: "m2"}, {"gen_ai.response.id": "r"}, {"user.id": "u"}]
SPAN = st.tuples(st.none() | st.integers(0, 8), *map(st.sampled_from, (KINDS, MARKS, range(1, 4), range(3, 6))))


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(SPAN, min_size=1, max_size=8), st.integers())
def test_names_agree_whichever_is_asked_and_order_changes_nothing(drawn, seed):
    spans = [
        span(str(n), None if parent is None else str(parent), kind | mark, start, end)
        for n, (parent, kind, mark, start, end) in enumerate(drawn)
    ]
    trace = live(*spans)
    targets = [(None, None), *((None, key) for key in trace.message_ids()), *((key, None) for key in trace.nodes)]
    for span_id, message_id in targets:
        names = trace.names(span_id, message_id)
        assert span_id in names.span_ids or message_id in names.message_ids or names.is_whole_trace
        others = [trace.names(key) for key in names.span_ids] + [trace.names(None, key) for key in names.message_ids]
        assert set(others + [trace.names()] * names.is_whole_trace) == {names}
    random.Random(seed).shuffle(spans)
    shuffled = live(*spans)
    assert shuffled.answers() == trace.answers()
    for target in targets:
        assert (shuffled.names(*target), shuffled.derive(*target)) == (trace.names(*target), trace.derive(*target))


@pytest.mark.parametrize("name", ["langgraph-oi-title", "adk-schema-1-logs", "openai-agents"])
def test_a_trace_is_freed_without_the_cycle_collector(name):
    def use():
        trace = recorded_run(name)
        trace.derive(), trace.names(), trace.answers(), trace.people(), read_turn(trace), describe_spans("t", trace)
        return weakref.ref(trace), type(trace.spans[0])

    def count(kind):
        return sum(type(held) is kind for held in gc.get_objects())

    _, span_type = use()
    gc.collect()
    gc.disable()
    try:
        before = count(span_type)
        assert use()[0]() is None
        assert count(span_type) == before
    finally:
        gc.enable()
