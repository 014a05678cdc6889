"""A destination's error may quote what it was sent. Stored reasons and logs outlive feedback, so they must not."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from otel_feedback.model.entry import Entry

_MAX_CHARS = 300
_RUN = 8  # a shared run this long is a quotation; shorter texts count only when they appear whole
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[0-7]{3})")


def scrub_error(message: str, entries: Iterable[Entry], spans: Iterable[bytes] = ()) -> str:
    """The message with "…" for each word that quotes the entries or the spans."""
    status, colon, said = message.partition(": ")
    if not (colon and re.fullmatch(r"HTTP \d+|[A-Z_]+|\w+(Error|Timeout)|drop|retry", status)):
        status, colon, said = "", "", message
    said = said[:_MAX_CHARS]
    texts = {text for entry in entries for text in _texts(_content(entry))}
    everything = "\0".join([*texts, *(data.decode(errors="ignore") for data in spans)])
    quoted = [range(at, at + _RUN) for at in range(len(said) - _RUN + 1) if said[at : at + _RUN] in everything]
    quoted += [range(*escape.span()) for escape in _ESCAPE.finditer(said)]
    for text in texts:
        if 1 < len(text) < _RUN and text in said:
            quoted += [range(*found.span()) for found in re.finditer(rf"(?<!\w){re.escape(text)}(?!\w)", said)]
    hidden = {at for run in quoted for at in run}
    said = _WORD.sub(lambda word: word[0] if hidden.isdisjoint(range(*word.span())) else "…", said)
    return status + colon + re.sub(r"…(?:[\W_]*…)+", "…", said)


def _content(entry: Entry) -> list[Any]:
    if entry.sent is None:
        return []
    return [*msgspec.structs.astuple(entry.record()), *(entry.sent.metadata or ())]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
