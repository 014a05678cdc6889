"""What one span recorded of its input and output: in its attributes, its events or its log records."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, TypeGuard

from otel_feedback.context import content
from otel_feedback.context.content import INPUT, OUTPUT, Side
from otel_feedback.context.cut_json import read_json
from otel_feedback.context.libraries import MASTRA_TYPE
from otel_feedback.context.messages import Message, after_last_question, first, read_event, read_messages
from otel_feedback.model.span_attributes import attribute_text, parse_json
from otel_feedback.model.spans import DetailedSpan, Span, SpanEvent

_DOCUMENT_ID = re.compile(r"retrieval\.documents\.\d+\.document\.id")
_SPEAKER = re.compile(r"(?:^|\n)(system|developer|user|assistant|tool): ")
_MAX_FLAT_DEPTH = 8
_MAX_EVENTS = 10_000
_USUAL_ATTRIBUTE_LIMIT = 128
_EMPTY: tuple[Any, ...] = (None, "", [], "{}")


class Form(NamedTuple):
    """One record of a side. A span may have several, such as the request whole and its messages one by one."""

    value: Any  # decoded
    lost_start: bool = False
    lost_end: bool = False


class Said(NamedTuple):
    messages: list[Message]
    lost_start: bool = False
    lost_end: bool = False

    @property
    def is_cut(self) -> bool:
        return self.lost_start or self.lost_end


def said(span: Span, side: Side) -> Said:
    """The messages of one side, from the first form that is whole, or else from the best that was cut."""
    cut = []
    for form in forms(span, side):
        found = Said(_this_side(read_messages(form.value, side.role), side), form.lost_start, form.lost_end)
        if found.is_cut:
            cut.append(found)
        elif found.messages:
            return found
    events = _content_events(span) if side.events else []
    messages = [
        message
        for event in events
        if (role := side.events.get(event.name)) and not (side is OUTPUT and event.attributes.get("index"))
        for message in read_event(event.attributes, role)
    ]
    if messages:
        return Said(messages, lost_end=len(events) == _MAX_EVENTS)
    return max(cut, key=lambda found: (not found.lost_end, len(found.messages)), default=Said([]))


def as_recorded(span: Span, side: Side) -> Any:
    """One side as the library wrote it, decoded."""
    for form in forms(span, side):
        return form.value
    events = [event.attributes for event in _content_events(span) if event.name in side.events]
    return read_json(first(events[-1], content.EVENT_CONTENT))[0] if events else None


def document_ids(span: Span) -> set[str]:
    """The documents that a retriever found."""
    attributes = span.attributes
    if ids := _known(attributes[key] for key in attributes if _DOCUMENT_ID.fullmatch(key)):
        return ids
    for form in _forms_in(attributes, OUTPUT, False):
        value = form.value
        listed = first(value, ("documents", "output", "outputs")) if isinstance(value, dict) else value
        if isinstance(listed, list) and (ids := _known(map(_document_id, listed))):
            return ids
    return set()


def forms(span: Span, side: Side) -> Iterator[Form]:
    """The preferred one first."""
    dropped = span.details().dropped_attributes if _is_stored(span) else 0
    yield from _forms_in(span.attributes, side, dropped > 0 or len(span.attributes) == _USUAL_ATTRIBUTE_LIMIT)
    for event in _content_events(span):
        if event.name == content.DETAILS_EVENT:
            yield from _forms_in(event.attributes, side, False)


def _content_events(span: Span) -> list[SpanEvent]:
    return list(islice(span.events("gen_ai."), _MAX_EVENTS)) if _is_stored(span) else []


def _is_stored(span: Span) -> TypeGuard[DetailedSpan]:
    """Of a live span only the attributes are read."""
    return hasattr(span, "details")


def _forms_in(attributes: Mapping[str, Any], side: Side, at_limit: bool) -> Iterator[Form]:
    names = set(attributes)
    joined = " ".join(names)  # one search in it rules out a whole prefix
    for key in side.keys:
        if key[-1] == ".":
            if key in joined and (spread := sorted(name for name in names if name.startswith(key))):
                # At their limit some SDKs drop the oldest attributes, and some the newest.
                lost_start = at_limit and not spread[0].startswith(f"{key}0.")
                lost_end = at_limit and not lost_start and side is INPUT and 2 * len(spread) > len(names)
                if value := _gather(attributes, key, spread):
                    yield Form(value, lost_start, lost_end)
            continue
        if "{" in key and MASTRA_TYPE in names:
            key = key.format(type=attributes[MASTRA_TYPE])
        if key in names and (value := attributes[key]) not in _EMPTY:
            decoded, cut = (value, False) if key in content.VERBATIM else read_json(value)
            yield Form(_from_transcript(decoded) if key == "gen_ai.prompt" else decoded, lost_end=cut)


def _from_transcript(value: Any) -> Any:
    """Older versions of OpenLIT write the messages as one text, each after its role."""
    if not (isinstance(value, str) and _SPEAKER.match(value)):
        return value
    pieces = _SPEAKER.split(value)
    return [{"role": role, "content": text} for role, text in zip(pieces[1::2], pieces[2::2], strict=True)]


def _this_side(messages: list[Message], side: Side) -> list[Message]:
    """A graph's output is its whole state, earlier turns included."""
    return messages[after_last_question(messages) :] if side is OUTPUT else messages


def _known(ids: Iterable[Any]) -> set[str]:
    return {text for value in ids if (text := attribute_text("", value))}


def _document_id(document: Any) -> Any:
    if not isinstance(document, dict):
        return None
    for key in "document", "node", "kwargs":
        if isinstance(document.get(key), dict):
            document = document[key]
    found = first(document, content.DOCUMENT_ID)
    if found is None and isinstance(metadata := parse_json(document.get("metadata")), dict):
        found = first(metadata, content.DOCUMENT_SOURCE)
    return found


def _gather(attributes: Mapping[str, Any], prefix: str, names: list[str]) -> list[Any]:
    """Attributes such as `prefix.0.message.role` as the list that was flattened into them."""
    tree: dict[str, Any] = {}
    for name in names:
        *path, leaf = name.removeprefix(prefix).split(".", _MAX_FLAT_DEPTH)
        if path and path[0].isdecimal():
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[leaf] = attributes[name]
    return list(_with_lists(tree))


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_with_lists(tree[index]) for index in sorted(tree, key=lambda index: (len(index), index))]
    return {key: _with_lists(branch) for key, branch in tree.items()}
