"""The example application: an assistant traced with the OpenTelemetry SDK. Its clock and its models are pretence."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from opentelemetry import trace

from examples.demo.script import SYSTEM_PROMPT, Topic
from otel_feedback import FeedbackContext, FeedbackRecorder

TOKEN_PRICES = {"demo-large": 3e-6, "demo-swift": 1e-6, "demo-mini": 2e-7}


class Turn(NamedTuple):
    topic: Topic
    question: str
    answer: str
    order: str
    item: str
    model: str
    documents: list[str]
    attributes: dict[str, Any]  # who asked, and in which thread


class Shop:
    def __init__(self, provider: trace.TracerProvider, feedback: FeedbackRecorder) -> None:
        self._tracer, self._feedback = provider.get_tracer("example-outfitters"), feedback

    def answer(self, turn: Turn, at: datetime, pace: float) -> FeedbackContext:
        """Trace one turn. The result is all that feedback on it needs."""
        topic, self._now, self._pace = turn.topic, at, pace
        arguments, facts = json.dumps({"order": turn.order}), json.dumps(topic.facts)
        asked = [_message("system", content=SYSTEM_PROMPT), _message("user", content=turn.question)]
        call = _message("assistant", "tool_call", id="call-1", name=topic.tool, arguments=arguments)
        result = _message("tool", "tool_call_response", id="call-1", name=topic.tool, response=facts)
        agent = {"gen_ai.agent.name": topic.agent, "tag.tags": [topic.tag], **turn.attributes}
        tool = {
            "gen_ai.tool.name": topic.tool,
            "gen_ai.tool.call.arguments": arguments,
            "gen_ai.tool.call.result": facts,
        }
        with self._span("invoke_agent", topic.agent, 20, agent):
            found = [{"id": name, "score": 0.9 - 0.1 * rank} for rank, name in enumerate(turn.documents)]
            with self._span("retrieval", "help-centre", 90, {"gen_ai.retrieval.documents": json.dumps(found)}):
                pass
            self._chat(turn.model, 450, asked, call)
            with self._span("execute_tool", topic.tool, 160, tool):
                pass
            self._chat(turn.model, 900, [*asked, call, result], _message("assistant", content=turn.answer))
            return self._feedback.current_context()

    def _chat(self, model: str, duration_ms: int, messages: list[Any], reply: Any) -> None:
        read, written = json.dumps(messages), json.dumps([reply])
        input_tokens, output_tokens = len(read) // 4, int(len(written) // 4 + 150 * self._pace)  # it thinks too
        attributes = {
            "gen_ai.request.model": model,
            "gen_ai.input.messages": read,
            "gen_ai.output.messages": written,
            "gen_ai.usage.input_tokens": input_tokens,
            "gen_ai.usage.output_tokens": output_tokens,
            "gen_ai.usage.cost": (input_tokens + 4 * output_tokens) * TOKEN_PRICES[model],
        }
        with self._span("chat", model, duration_ms, attributes):
            pass

    @contextmanager
    def _span(self, operation: str, subject: str, duration_ms: int, attributes: dict[str, Any]) -> Iterator[None]:
        attributes = {"gen_ai.operation.name": operation, **attributes}
        span = self._tracer.start_span(f"{operation} {subject}", attributes=attributes, start_time=self._now_ns())
        with trace.use_span(span):
            yield
        self._now += timedelta(milliseconds=duration_ms * self._pace)
        span.end(self._now_ns())

    def _now_ns(self) -> int:
        return int(self._now.timestamp() * 1e9)


def _message(role: str, kind: str = "text", **part: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": kind, **part}]}
