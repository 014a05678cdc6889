"""Answers as the conversational rows that TRL's trainers take."""

import re
from collections.abc import Iterator
from typing import Any, Literal, get_args

from otel_feedback.context.conversation import Turn
from otel_feedback.context.messages import Message, ToolCall, ToolResult
from otel_feedback.model.filters import Equals, Filter, Not, matches
from otel_feedback.model.span_attributes import parse_json
from otel_feedback.model.transfer import TrainingCounts, TrainingFormat
from otel_feedback.service.core import Core
from otel_feedback.service.filters import by_evaluators
from otel_feedback.service.query.dataset import RatedAnswer
from otel_feedback.service.scales import Scales, middle

_Reason = Literal["disagreed", "missing", "cut", "unsuited"]
_Json = dict[str, Any]

_TOOL_PLACEHOLDER = re.compile(r"\[tool(?:-result)?: [^\[\]]++\]")  # Mastra's, where no span could fill it


class _LeftOut(Exception):
    def __init__(self, reason: _Reason) -> None:
        self.reason = reason


class TrainingRows:
    """Makes a row of each answer that suits the format, and counts the others."""

    def __init__(self, core: Core, tenant: str, conditions: Filter, form: TrainingFormat) -> None:
        self.counts = TrainingCounts(0, dict.fromkeys(get_args(_Reason), 0))
        self._form = form
        self._scales = core.store.query(tenant, lambda table: Scales(core, table))
        # Other filters choose answers only: a period or `negative` must not hide a vote that disagrees.
        named = [c for c in conditions if isinstance(c, Equals) and c.field in ("feedback_type", "feedback_source")]
        has_source = any(condition.field == "feedback_source" for condition in named)
        self._voters: Filter = (*named,) if has_source else (*named, Not(by_evaluators(core)))

    def row(self, answer: RatedAnswer) -> _Json | None:
        try:
            row = self._row(answer)
        except _LeftOut as left_out:
            self.counts.left_out[left_out.reason] += 1
            return None
        self.counts.rows += 1
        return row

    def _row(self, answer: RatedAnswer) -> _Json:
        votes, correction, turn = set(self._votes(answer)), answer.correction(), answer.turn()
        if correction is not None and correction.strip() in ("", (turn.output or "").strip()):
            correction = None  # it corrects nothing
        if correction and self._form != "kto":
            prompt, better = _prompt(turn), _said(correction)
            if self._form == "sft":
                return {"prompt": prompt, "completion": better}
            return {"prompt": prompt, "chosen": better, "rejected": _completion(turn)}
        if self._form == "dpo" or not votes or (self._form == "sft" and True not in votes):
            raise _LeftOut("unsuited")
        if len(votes) > 1 or (correction and True in votes):
            raise _LeftOut("disagreed")
        row = {"prompt": _prompt(turn), "completion": _completion(turn)}
        return {**row, "label": True in votes} if self._form == "kto" else row

    def _votes(self, answer: RatedAnswer) -> Iterator[bool]:
        """Whether each is above the middle of its scale. One at the middle takes no side."""
        for entry in answer.entries:
            if entry.id in answer.on_steps or not (entry.trace_id or entry.message_id):
                continue  # a vote on a tool, or on a whole thread, does not say what this answer was worth
            record = entry.record()
            scale = self._scales.of(record.feedback_type, record.feedback_source)
            if scale is None or isinstance(record.value, str) or record.value == middle(scale):
                continue
            if matches(self._voters, record):
                yield record.value > middle(scale)


def _prompt(turn: Turn) -> list[_Json]:
    """All that came before the answer. It ends with the user or a tool, so the trainer starts a new answer."""
    if turn.cut:
        raise _LeftOut("cut")
    if any(message.media for message in turn.messages):
        raise _LeftOut("missing")
    messages = list(turn.messages)
    while messages and messages[-1].role == "assistant":
        messages.pop()
    if not any(message.role == "user" for message in messages) or messages[-1].role not in ("user", "tool"):
        raise _LeftOut("missing")
    open_calls: list[ToolCall] = []
    return [written for message in messages for written in _written(message, open_calls)]


def _completion(turn: Turn) -> list[_Json]:
    return _said(_whole(turn.output))


def _said(text: str) -> list[_Json]:
    return [{"role": "assistant", "content": text}]


def _written(message: Message, open_calls: list[ToolCall]) -> Iterator[_Json]:
    """`open_calls` are the earlier calls that have no result yet."""
    for result in message.tool_results:
        call, content = _take_call(result, open_calls), _whole(result.result)
        if call or result.id or result.name:
            yield {"role": "tool", "name": result.name or (call and call.name) or "", "content": content}
        else:  # such as ReAct's observation: the model saw a user's text, and templates refuse a result without a call
            yield {"role": "user", "content": content}
    if message.tool_calls:
        open_calls += message.tool_calls
        calls = [{"name": _whole(call.name), "arguments": _arguments(call.arguments)} for call in message.tool_calls]
        yield {
            "role": message.role,
            "content": _whole(message.text or ""),
            "tool_calls": [{"type": "function", "function": call} for call in calls],
        }
    elif message.text:
        yield {"role": message.role, "content": _whole(message.text)}


def _take_call(result: ToolResult, open_calls: list[ToolCall]) -> ToolCall | None:
    """The call with its id, else the oldest: some frameworks record no ids, or make them up on each side."""
    same_id = (at for at, call in enumerate(open_calls) if result.id and call.id == result.id)
    return open_calls.pop(next(same_id, 0)) if open_calls else None


def _arguments(text: str | None) -> _Json:
    arguments = parse_json(text or "{}")
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        raise _LeftOut("cut")
    return arguments if isinstance(arguments, dict) else {"input": arguments}  # a tool that takes one bare value


def _whole(text: str | None) -> str:
    if text is None or _TOOL_PLACEHOLDER.search(text):
        raise _LeftOut("missing")
    return text
