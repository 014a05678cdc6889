"""A grown turn as encoded requests with gaps of fixed sizes, so that making a trace is one join."""

import json
import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.real.recordings import Turn, recording

_GAP = rb"@@\w+~*@"
_MADE_UP_ID = (
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\bchatcmpl-[\w-]+|\b(?:call|msg|resp|toolu)_[0-9a-f]{6,}"
)
_SYSTEM_PROMPTS, _RETRIEVED = ("You are support.",), ("Refunds take 30 days.", "Orders ship on Monday.")


class Shape(NamedTuple):
    """What the turns of one thread share. Sizes are in characters."""

    framework: str
    agent: str
    spans: int
    question: int
    answer: int
    document: int
    system_prompt: str


class Template:
    """`early` and `late` are its spans, as two exports would carry them. `early` is empty unless it `is_split`."""

    def __init__(self, shape: Shape, earlier_turns: int, image_size: int, is_split: bool) -> None:
        turn = Turn(recording(shape.framework))
        sizes = (("question", shape.question), ("answer", shape.answer))
        history = [_gap(f"{name}{back}", size) for back in range(earlier_turns, 0, -1) for name, size in sizes]
        turn.add_history(history, _gap("image", image_size) if image_size else None)
        turn.add_own_work(shape.spans)
        self.made_up = _leave_gaps(turn, shape)
        spans, root = turn.spans(), turn.root()
        self.span_count, self.image_size = len(spans), image_size
        times = {own for span in spans for own in (span.start_time_unix_nano, span.end_time_unix_nano)}
        times |= {event.time_unix_nano for span in spans for event in span.events}
        times |= {own for record in turn.records() for own in (record.time_unix_nano, record.observed_time_unix_nano)}
        self.offsets_ns = {struct.pack("<Q", own): own - root.start_time_unix_nano for own in times if own}
        self.trace_id, self.span_ids = root.trace_id, [span.span_id for span in spans]
        ids = [self.trace_id, *self.span_ids]
        known = [*self.offsets_ns, *ids, *(own.hex().encode() for own in ids)]
        gaps = re.compile(b"(%b)" % b"|".join([_GAP, *map(re.escape, known)]))
        ended_first = sorted(spans, key=lambda span: (span is root, span.end_time_unix_nano))[: len(spans) // 2]
        early = {span.span_id for span in ended_first} if is_split else set()
        parts = _only(turn.traces, early), _only(turn.traces, {*self.span_ids} - early), turn.logs.SerializeToString()
        self.size = sum(map(len, parts))
        self.early, self.late, self.logs = (Gapped(gaps.split(part)) for part in parts)


class Gapped:
    def __init__(self, pieces: list[bytes]) -> None:
        self._pieces = pieces
        self.gaps = [own[2:].rstrip(b"~@") if re.fullmatch(_GAP, own) else own for own in pieces[1::2]]

    def filled(self, values: Mapping[bytes, bytes]) -> bytes:
        pieces = self._pieces.copy()
        pieces[1::2] = map(values.__getitem__, self.gaps)
        return b"".join(pieces)


def _gap(name: str, size: int) -> str:
    return f"@@{name}".ljust(size - 1, "~") + "@"


def _leave_gaps(turn: Turn, shape: Shape) -> int:
    """Returns how many ids the framework made up, such as those of tool calls."""
    recorded, made_up = turn.recorded, {}
    changes = {
        recorded.question: _gap("question0", shape.question),
        recorded.answer: _gap("answer0", shape.answer),
        json.dumps(recorded.answer)[1:-1]: _gap("answer0", shape.answer),
        recorded.user: _gap("user", 11),
        **dict.fromkeys(recorded.conversations, _gap("thread", 32)),
        **dict.fromkeys(("message-1", f"m-{shape.framework}"), _gap("message", 32)),
        **dict.fromkeys(_SYSTEM_PROMPTS, shape.system_prompt),
        **{text: _gap(f"document{number}", shape.document) for number, text in enumerate(_RETRIEVED)},
        **({recorded.agent: shape.agent} if recorded.agent else {}),
    }
    spelt = sorted(changes, key=len, reverse=True)
    pattern = re.compile("|".join([*map(re.escape, spelt), _MADE_UP_ID]))

    def change(found: re.Match[str]) -> str:
        return changes.get(found[0]) or _gap(f"id{made_up.setdefault(found[0], len(made_up))}", 32)

    turn.rewrite(lambda text: pattern.sub(change, text))
    return len(made_up)


def _only(traces: ExportTraceServiceRequest, span_ids: set[bytes]) -> bytes:
    request = ExportTraceServiceRequest()
    for resource in traces.resource_spans:
        scopes = [
            {"scope": scope.scope, "spans": spans}
            for scope in resource.scope_spans
            if (spans := [span for span in scope.spans if span.span_id in span_ids])
        ]
        if scopes:
            request.resource_spans.add(resource=resource.resource, scope_spans=scopes)
    return request.SerializeToString()
