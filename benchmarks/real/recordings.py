"""The recorded chat turns in tests/data, and how one is grown to the size of a turn in production."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

_DATA = Path(__file__).parents[2] / "tests" / "data"
FRAMEWORKS = (
    *("adk-event-only", "adk-schema-1-logs", "agno-streamed", "anthropic-openinference", "crewai", "haystack-default"),
    *("langgraph-langsmith", "langgraph-oi", "llamaindex-function-agent", "llamaindex-rag", "mlflow-default"),
    *("openai-agents", "openai-v2-logs", "pydantic-ai", "strands-latest"),
    *("langfuse.pb", "mastra.pb", "openllmetry.pb", "vercel.pb"),
)
_USER_ROLE = re.compile(r'"(user|human)"|HumanMessage')
_AS_ASSISTANT = {'"user"': '"assistant"', '"human"': '"ai"', "HumanMessage": "AIMessage"}
_NUMBERED_MESSAGE = re.compile(r"(llm\.input_messages|gen_ai\.prompt)\.(\d+)\.(.*)")
_OWN_WORK = (
    ("SELECT shop", {"db.system.name": "postgresql", "db.query.text": "SELECT * FROM messages WHERE thread_id = $1"}),
    ("GET", {"db.system.name": "redis", "db.operation.name": "GET", "server.address": "cache.internal"}),
    ("GET", {"http.request.method": "GET", "url.full": "https://accounts.internal/v2/limits", "url.scheme": "https"}),
)


class Recording(NamedTuple):
    traces: bytes
    logs: bytes
    question: str
    answer: str
    agent: str | None
    model: str
    user: str
    conversations: list[str]  # its thread's and its session's ids
    facts: dict[str, Any]


@cache
def recording(name: str) -> Recording:
    if name.endswith(".pb"):
        run = json.loads((_DATA / "traces" / "expected.json").read_bytes())[name]
        texts = run["input_text"], run["output_text"], run["agent_name"], run["model"] or run["response_model"]
        ids = [run[key] for key in ("thread_id", "session_id") if run[key]]
        traces = (_DATA / "traces" / name).read_bytes()
        return Recording(traces, b"", *texts, run["user_id"], ids, {"tools": [run["tool_name"]]})
    folder = _DATA / "frameworks"
    run = json.loads((folder / "expected.json").read_bytes())[name]
    context, logs = run["context"], folder / f"{name}.logs.pb"
    sent = (folder / f"{name}.traces.pb").read_bytes(), logs.read_bytes() if logs.exists() else b""
    texts = context["input"], context["output"].splitlines()[-1], context.get("entityName"), context["model"]
    return Recording(*sent, *texts, context["userId"], ["session-3", f"sess-{name}"], run["facts"])


class Turn:
    """A copy of a recording to edit."""

    def __init__(self, recorded: Recording) -> None:
        self.recorded = recorded
        self.traces = ExportTraceServiceRequest.FromString(recorded.traces)
        self.logs = ExportLogsServiceRequest.FromString(recorded.logs)

    def spans(self) -> list[Span]:
        return [span for own in self.traces.resource_spans for scope in own.scope_spans for span in scope.spans]

    def records(self) -> list[LogRecord]:
        return [record for own in self.logs.resource_logs for scope in own.scope_logs for record in scope.log_records]

    def root(self) -> Span:
        return next(span for span in self.spans() if not span.parent_span_id)

    def rewrite(self, change: Callable[[str], str]) -> None:
        """Changes every text."""
        for span in self.spans():
            span.name = change(span.name)
        for value in self._values():
            for text in _texts(value):
                text.string_value = change(text.string_value)

    def add_own_work(self, total: int) -> None:
        """The application's database and HTTP calls, up to `total` spans."""
        root, scope = self.root(), self.traces.resource_spans[0].scope_spans.add(scope={"name": "app"})
        for number in range(total - len(self.spans())):
            name, attributes = _OWN_WORK[number % len(_OWN_WORK)]
            start = root.start_time_unix_nano + 20_000 * number + 1
            scope.spans.add(
                trace_id=root.trace_id,
                span_id=b"\xff\xfework\xfd" + bytes([number]),
                parent_span_id=root.span_id,
                name=name,
                kind=Span.SPAN_KIND_CLIENT,
                start_time_unix_nano=start,
                end_time_unix_nano=start + 15_000,
                attributes=[{"key": key, "value": {"string_value": text}} for key, text in attributes.items()],
            )

    def add_history(self, history: Sequence[str], image: str | None) -> None:
        """Puts earlier questions and answers before the question, in each of the ways that messages are listed."""
        question = self.recorded.question

        def earlier(message: str) -> Iterator[str]:
            for number, text in enumerate(history):
                spoken = _USER_ROLE.sub(lambda role: _AS_ASSISTANT[role[0]], message) if number % 2 else message
                yield spoken.replace(question, text)

        def grown(item: Any) -> Any:
            if isinstance(item, dict):
                return {key: grown(value) for key, value in item.items()}
            if isinstance(item, str) and question in item and item[0] in "[{":
                return _as_json(grown(json.loads(item)))
            if not isinstance(item, list):
                return item
            items = []
            for own in item:
                spelt = _as_json(own)
                is_question = question in spelt and _USER_ROLE.search(spelt) and self.recorded.answer not in spelt
                if is_question and spelt.count(question) == 1 and isinstance(own, dict) and "key" not in own:
                    items += [*map(json.loads, earlier(spelt)), _with_image(own, image) if image else own]
                else:
                    items.append(grown(own))
            return items

        for value in self._values():
            if any(question in text.string_value for text in _texts(value)):
                value.CopyFrom(ParseDict(grown(MessageToDict(value)), AnyValue()))
        for span in self.spans():
            _add_numbered(span, question, history)
        for resource in self.logs.resource_logs:
            for scope in resource.scope_logs:
                records = [own for record in scope.log_records for own in _with_earlier(record, question, history)]
                scope.ClearField("log_records")
                scope.log_records.extend(records)

    def _values(self) -> Iterator[AnyValue]:
        for holder in (*self.spans(), *(event for span in self.spans() for event in span.events), *self.records()):
            yield from (attribute.value for attribute in holder.attributes)
        yield from (record.body for record in self.records())


def _texts(value: AnyValue) -> Iterator[AnyValue]:
    if value.string_value:
        yield value
    for inner in (*value.array_value.values, *(pair.value for pair in value.kvlist_value.values)):
        yield from _texts(inner)


def _as_json(item: Any) -> str:
    return json.dumps(item, ensure_ascii=False)


def _with_image(message: dict[str, Any], image: str) -> dict[str, Any]:
    """In the conventions' form or OpenAI's. A message in another form stays as it is."""
    if "parts" in message:
        blob = {"type": "blob", "modality": "image", "mime_type": "image/jpeg", "content": image}
        return message | {"parts": [*message["parts"], blob]}
    if message.get("role") == "user" and isinstance(message.get("content"), str):
        link = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{image}"}}
        return message | {"content": [{"type": "text", "text": message["content"]}, link]}
    return message


def _add_numbered(span: Span, question: str, history: Sequence[str]) -> None:
    """Where each message has attributes of its own."""
    numbered = [(own, found) for own in span.attributes if (found := _NUMBERED_MESSAGE.match(own.key))]
    asked = next((found for own, found in numbered if own.value.string_value == question), None)
    if not asked:
        return
    first, added = int(asked[2]), []
    for own, found in numbered:
        if int(found[2]) == first:
            for number, text in enumerate(history):
                changes = {question: text, "user": "assistant" if number % 2 else "user"}
                value = {"string_value": changes.get(own.value.string_value, own.value.string_value)}
                added.append(KeyValue(key=f"{found[1]}.{first + number}.{found[3]}", value=value))
        if int(found[2]) >= first:
            own.key = f"{found[1]}.{int(found[2]) + len(history)}.{found[3]}"
    span.attributes.extend(added)


def _with_earlier(record: LogRecord, question: str, history: Sequence[str]) -> Iterator[LogRecord]:
    """Where each message is a log record."""
    sent = record.SerializeToString()
    if record.event_name == "gen_ai.user.message" and question.encode() in sent:
        for number, text in enumerate(history):
            earlier = LogRecord.FromString(sent)
            earlier.event_name = "gen_ai.assistant.message" if number % 2 else record.event_name
            earlier.time_unix_nano -= bool(earlier.time_unix_nano) * (len(history) - number)
            for own in _texts(earlier.body):
                own.string_value = own.string_value.replace(question, text)
            yield earlier
    yield LogRecord.FromString(sent)
