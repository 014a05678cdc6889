"""Replacing text that matches the configured patterns, before anything is stored."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any

import msgspec
import re2
from msgspec.structs import replace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import Feedback
from otel_feedback.model.span_attributes import parse_json
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.validation import check_size
from otel_feedback.otlp.views import StoredChunk
from otel_feedback.service.privacy.prefilter import Prefilter, compile_pattern

_CONTENT_FIELDS = ("comment", "metadata", "scope", "tags")
_DEEPEST_JSON = 100
_Kept = Collection[str]
"""Dotted paths, from a value, to the ids inside it that are left alone. The empty path is the value itself."""


class Redaction(msgspec.Struct, forbid_unknown_fields=True):
    patterns: Annotated[list[str], msgspec.Meta(min_length=1)]
    replacement: str = "[redacted]"

    def __post_init__(self) -> None:
        for position, pattern in enumerate(self.patterns, 1):
            try:
                compiled = compile_pattern(pattern)
            except re2.error as error:
                problem = error.args[0].decode(errors="replace").partition(":")[0]
                raise InvalidInput(f"pattern {position} is not valid in RE2's syntax: {problem}") from None
            # Or a record would change again on each trip through an exporter and back.
            if compiled.search("") or compiled.search(self.replacement):
                raise InvalidInput(f"pattern {position} must match neither empty text nor the replacement")


class Redactor:
    """RE2 takes time in proportion to the text, whatever the pattern, so no input can hold up ingest."""

    def __init__(
        self,
        redaction: Redaction,
        id_keys: Collection[str],
        id_paths: Mapping[str, Iterable[tuple[str, ...]]] | None = None,
    ) -> None:
        """Left alone are the attributes in `id_keys`, and `id_paths` inside others: they link and erase a trace."""
        pattern = "|".join(f"(?:{pattern})" for pattern in redaction.patterns)
        self._pattern, self._prefilter = compile_pattern(pattern), Prefilter(pattern)
        self._replacement, self._id_keys = redaction.replacement, frozenset((*id_keys, "event.name"))
        self._id_paths = {key: set(map(".".join, paths)) for key, paths in (id_paths or {}).items()}

    def feedback(self, sent: Feedback) -> Feedback:
        fields = {name: self._json(getattr(sent, name)) for name in _CONTENT_FIELDS}
        redacted = replace(sent, value=self._text(sent.value) if isinstance(sent.value, str) else sent.value, **fields)
        check_size(len(msgspec.json.encode(redacted)))
        return redacted

    def chunk(self, chunk: TraceChunk) -> TraceChunk:
        """Most of a trace holds no match, so each level is opened only if the prefilter finds something in it."""
        if not self._prefilter.finds_in_protobuf(chunk.data):
            return chunk
        stored = StoredChunk.FromString(chunk.data)
        for groups, item_type in (stored.resources, Span), (stored.content, LogRecord):
            for group in groups:
                group.resource = self._message(Resource, group.resource)
                for scope in group.scopes:
                    scope.scope = self._message(InstrumentationScope, scope.scope)
                    scope.items[:] = [self._message(item_type, item) for item in scope.items]
        return replace(chunk, data=stored.SerializeToString())

    def _message(self, message_type: Any, serialized: bytes) -> bytes:
        if not self._prefilter.finds_in_protobuf(serialized):
            return serialized
        message = message_type.FromString(serialized)
        self._attributes(message.attributes, holds_ids=message_type is not InstrumentationScope)
        if message_type is LogRecord:
            self._value(message.body)
        elif message_type is Span:
            message.name = self._text(message.name)
            if message.status.message:
                message.status.message = self._text(message.status.message)
            for event in message.events:
                event.name = self._text(event.name)
                self._attributes(event.attributes)
            for link in message.links:
                self._attributes(link.attributes)
        return bytes(message.SerializeToString(deterministic=True))

    def _attributes(self, attributes: Iterable[KeyValue], holds_ids: bool = False) -> None:
        for attribute in attributes:
            if not holds_ids:
                self._value(attribute.value)
            elif attribute.key not in self._id_keys:
                self._value(attribute.value, self._id_paths.get(attribute.key, ()))

    def _value(self, value: AnyValue, kept: _Kept = ()) -> None:
        match value.WhichOneof("value"):
            case "string_value":
                value.string_value = self._json(value.string_value, 0, kept)
            case "int_value" if isinstance(redacted := self._json(value.int_value, 0, kept), str):
                value.string_value = redacted
            case "bytes_value":
                value.bytes_value = self._replace_in_bytes(value.bytes_value)
            case "array_value":
                for item in value.array_value.values:
                    self._value(item)
            case "kvlist_value":
                for pair in value.kvlist_value.values:
                    self._value(pair.value, _below(kept, pair.key))
                    pair.key = self._replace(pair.key)

    def _text(self, text: str, depth: int = 0, kept: _Kept = ()) -> str:
        """Prompts often come as JSON, whose escapes would hide a match, and which must stay readable."""
        if not self._prefilter.finds_in_text(text.encode()):
            return text
        if text.startswith(("{", "[", '"')) and (parsed := parse_json(text)) is not text:
            redacted = self._json(parsed, depth + 1, kept)
            return text if redacted == parsed else msgspec.json.encode(redacted).decode()
        return self._replace(text)

    def _json(self, value: Any, depth: int = 0, kept: _Kept = ()) -> Any:
        if depth > _DEEPEST_JSON:
            return self._replacement
        if isinstance(value, dict | list) and not self._prefilter.finds_in_text(msgspec.json.encode(value)):
            return value
        if isinstance(value, dict):
            return {self._replace(key): self._json(item, depth + 1, _below(kept, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._json(item, depth + 1) for item in value]
        if "" in kept:
            return value
        if isinstance(value, str):
            return self._text(value, depth, kept)
        if type(value) is int and (redacted := self._replace(str(value))) != str(value):
            return redacted
        return value

    def _replace(self, text: str) -> str:
        return str(self._pattern.sub(lambda _: self._replacement, text))

    def _replace_in_bytes(self, data: bytes) -> bytes:
        return bytes(self._pattern.sub(lambda _: self._replacement.encode(), data))


def _below(kept: _Kept, key: str) -> _Kept:
    return kept and [path[len(key) + 1 :] for path in kept if f"{path}.".startswith(f"{key}.")]
