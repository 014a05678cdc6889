import asyncio
import gc
import json
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from otel_feedback.model.ids import own_vote_id
from otel_feedback.testing import capture_feedback

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small-1"}


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def child_of(tracer, parent, **options):
    return tracer.start_span("child", trace.set_span_in_context(parent), **options)


def test_context_sees_late_attributes_and_ancestors_and_outlives_the_span(recorder_for, http, tracer):
    feedback = recorder_for(http, attributes={"entityVersionId": "prompt.version"})
    with (
        tracer.start_as_current_span("request") as request,
        tracer.start_as_current_span("agent", attributes=agent("support")),
        tracer.start_as_current_span("chat", attributes=CHAT) as chat,
    ):
        request.set_attribute("user.id", "ann")
        chat.set_attributes({"prompt.version": "v7", "gen_ai.input.messages": "private"})
        context = feedback.current_context()
    assert context.span_id == f"{chat.get_span_context().span_id:016x}"
    assert pickle.loads(pickle.dumps(context)).user_id == "ann"
    assert "private" not in json.dumps(context)
    feedback.add("rating", 5, context=json.loads(json.dumps(context)), session_id="s-1")
    assert feedback.flush(30)
    record = http.entries[0].record()
    assert (record.trace_id, record.user_id, record.session_id) == (context.trace_id, "ann", "s-1")
    assert (record.entity_name, record.entity_version_id, record.model) == ("support", "v7", "small-1")


def test_the_model_comes_from_a_call_that_has_ended(feedback, tracer):
    with tracer.start_as_current_span("agent", attributes=agent("support")):
        tracer.start_span("chat", attributes=CHAT).end()
        assert feedback.current_context().model == "small-1"


def test_work_that_starts_after_its_request_ended_still_inherits(feedback, tracer):
    with tracer.start_as_current_span("request", attributes={"user.id": "ann"}):
        handler = tracer.start_span("handler")
        handler.end()
    gc.collect()
    assert feedback.current_context(child_of(tracer, handler)).user_id == "ann"


def test_threads_and_tasks_each_get_their_own_context(feedback, tracer):
    users, barrier = [f"user-{n}" for n in range(8)], threading.Barrier(8)

    def in_thread(user):
        with (
            tracer.start_as_current_span("a", attributes={"user.id": user}),
            tracer.start_as_current_span("b"),
        ):
            barrier.wait()
            return feedback.current_context().user_id

    async def in_task(user):
        with (
            tracer.start_as_current_span("a", attributes={"user.id": user}),
            tracer.start_as_current_span("b"),
        ):
            await asyncio.sleep(0)
            return feedback.current_context().user_id

    async def tasks():
        return await asyncio.gather(*map(in_task, users))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(in_thread, users)) == asyncio.run(tasks()) == users


def test_interleaved_streams_keep_their_own_context(feedback, tracer):
    def stream(user):
        request = tracer.start_span("request", attributes={"user.id": user})
        span = child_of(tracer, request)
        for _ in range(2):
            with trace.use_span(span):
                active = feedback.current_context()
            yield active.user_id, feedback.current_context(span).user_id

    assert list(zip(stream("ann"), stream("bob"), strict=True)) == [(("ann", "ann"), ("bob", "bob"))] * 2


def test_spans_that_never_end_are_not_kept(feedback, tracer):
    spans = [weakref.ref(tracer.start_span("abandoned")) for _ in range(1000)]
    assert not any(span() for span in spans)
    assert len(feedback._processor._traces) == 0


def test_a_trace_that_never_ends_keeps_few_spans_and_its_context(feedback, tracer):
    root = tracer.start_span("worker", attributes={"user.id": "ann"})
    middle = child_of(tracer, root, attributes={"session.id": "s-1"})
    leaf = child_of(tracer, middle)
    middle.end()
    del middle
    for _ in range(3000):
        child_of(tracer, root).end()
        child_of(tracer, root)
    trace_id = root.get_span_context().trace_id
    kept = [o for o in gc.get_objects() if type(o) is ReadableSpan and o.context.trace_id == trace_id]
    assert len(kept) < 300
    assert len(feedback._processor._find(trace_id).started) < 300
    context = feedback.current_context(leaf)
    assert (context.user_id, context.session_id) == ("ann", "s-1")


def test_votes_now_and_on_the_recalled_message_are_one_vote_on_its_trace(feedback, tracer):
    with tracer.start_as_current_span("agent", attributes=agent("support") | {"user.id": "ann"}) as span:
        metadata = feedback.message_metadata("m-1")
        tracer.start_span("chat", attributes=CHAT | {"gen_ai.response.id": "provider-id"}).end()
        live = feedback.current_context()
    assert span.attributes["feedback.message.id"] == "m-1"
    assert metadata == {"messageId": "m-1", "traceId": live.trace_id, "spanId": live.span_id}
    with capture_feedback(feedback) as captured:
        feedback.vote("thumbs", 1, author="ann", context=live)
        feedback.vote("thumbs", 1, author="ann", message_id="m-1")
        feedback.vote("thumbs", -1, author="ann", context=metadata | {"theAppsOwn": 1})
    assert [(vote.value, vote.trace_id) for vote in captured.records] == [(-1, live.trace_id)]


def test_a_request_carries_the_message_marked_below_it_only_if_there_is_one(feedback, tracer):
    with tracer.start_as_current_span("request"):
        for message_id, expected in ("m-1", "m-1"), ("m-2", None):
            with tracer.start_as_current_span("turn"):
                assert feedback.current_context().message_id is None
                feedback.message_metadata(message_id)
            assert feedback.current_context().message_id == expected


def test_a_sampled_out_span_still_gives_its_ids_and_message(recorder_for, http):
    provider = TracerProvider(ALWAYS_OFF, shutdown_on_exit=False)
    feedback, tracer = recorder_for(http, provider), provider.get_tracer("test")
    with tracer.start_as_current_span("request") as span:
        feedback.message_metadata("m-1")
        with tracer.start_as_current_span("chat"):
            context = feedback.current_context()
    assert context.trace_id == f"{span.get_span_context().trace_id:032x}"
    expected = own_vote_id("thumbs", "ann", message_id="m-1", trace_id=context.trace_id)
    assert feedback.vote("thumbs", 1, author="ann", context=context) == expected


def test_with_tracing_off_there_is_no_trace_id_and_votes_still_work(recorder_for, http):
    provider = trace.NoOpTracerProvider()
    feedback = recorder_for(http, provider)
    with provider.get_tracer("test").start_as_current_span("request"):
        metadata = feedback.message_metadata("m-1")
    assert metadata == {"messageId": "m-1"}
    feedback.vote("thumbs", 1, author="ann", context=metadata)
    assert feedback.flush(30)
    assert [(entry.sent.message_id, entry.sent.trace_id) for entry in http.entries] == [("m-1", None)]


def test_the_providers_flush_still_succeeds(feedback, provider):
    assert provider.force_flush()
