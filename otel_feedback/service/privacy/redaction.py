"""Replacing text that matches the configured patterns, before anything is stored."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any

import msgspec
import re2
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import Feedback
from otel_feedback.model.span_attributes import parse_json
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.validation import check_size

_CONTENT_FIELDS = ("comment", "metadata", "scope", "tags")
_DEEPEST_JSON = 100


class Redaction(msgspec.Struct, forbid_unknown_fields=True):
    patterns: Annotated[list[str], msgspec.Meta(min_length=1)]
    replacement: str = "[redacted]"

    def __post_init__(self) -> None:
        for position, pattern in enumerate(self.patterns, 1):
            try:
                compiled = _compile(pattern)
            except re2.error as error:
                problem = error.args[0].decode(errors="replace").partition(":")[0]
                raise InvalidInput(f"pattern {position} is not valid in RE2's syntax: {problem}") from None
            # Or a record would change again on each trip through an exporter and back.
            if compiled.search("") or compiled.search(self.replacement):
                raise InvalidInput(f"pattern {position} must match neither empty text nor the replacement")


class Redactor:
    """RE2 takes time in proportion to the text, whatever the pattern, so no input can hold up ingest."""

    def __init__(self, redaction: Redaction, id_keys: Collection[str]) -> None:
        """The attributes in `id_keys` are left alone: linking and erasure find a trace by them."""
        self._pattern = _compile("|".join(f"(?:{pattern})" for pattern in redaction.patterns))
        self._replacement, self._id_keys = redaction.replacement, frozenset(id_keys)

    def feedback(self, sent: Feedback) -> Feedback:
        fields = {name: self._json(getattr(sent, name)) for name in _CONTENT_FIELDS}
        redacted = replace(sent, value=self._text(sent.value) if isinstance(sent.value, str) else sent.value, **fields)
        check_size(len(msgspec.json.encode(redacted)))
        return redacted

    def chunk(self, chunk: TraceChunk) -> TraceChunk:
        request = ExportTraceServiceRequest.FromString(chunk.data)
        for resource in request.resource_spans:
            self._attributes(resource.resource.attributes, self._id_keys)
            for scope in resource.scope_spans:
                self._attributes(scope.scope.attributes)
                for span in scope.spans:
                    span.name = self._text(span.name)
                    if span.status.message:
                        span.status.message = self._text(span.status.message)
                    self._attributes(span.attributes, self._id_keys)
                    for event in span.events:
                        event.name = self._text(event.name)
                        self._attributes(event.attributes)
                    for link in span.links:
                        self._attributes(link.attributes)
        return replace(chunk, data=request.SerializeToString(deterministic=True))

    def _attributes(self, attributes: Iterable[KeyValue], kept: Collection[str] = ()) -> None:
        for attribute in attributes:
            if attribute.key not in kept:
                self._value(attribute.value)

    def _value(self, value: AnyValue) -> None:
        match value.WhichOneof("value"):
            case "string_value":
                value.string_value = self._text(value.string_value)
            case "int_value" if isinstance(redacted := self._json(value.int_value), str):
                value.string_value = redacted
            case "bytes_value":
                value.bytes_value = self._replace_in_bytes(value.bytes_value)
            case "array_value":
                for item in value.array_value.values:
                    self._value(item)
            case "kvlist_value":
                for pair in value.kvlist_value.values:
                    pair.key = self._replace(pair.key)
                self._attributes(value.kvlist_value.values)

    def _text(self, text: str, depth: int = 0) -> str:
        """Prompts often come as JSON, whose escapes would hide a match, and which must stay readable."""
        if text.startswith(("{", "[", '"')) and (parsed := parse_json(text)) is not text:
            redacted = self._json(parsed, depth + 1)
            return text if redacted == parsed else msgspec.json.encode(redacted).decode()
        return self._replace(text)

    def _json(self, value: Any, depth: int = 0) -> Any:
        if depth > _DEEPEST_JSON:
            return self._replacement
        if isinstance(value, str):
            return self._text(value, depth)
        if isinstance(value, dict):
            return {self._replace(key): self._json(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self._json(item, depth + 1) for item in value]
        if type(value) is int and (redacted := self._replace(str(value))) != str(value):
            return redacted
        return value

    def _replace(self, text: str) -> str:
        return str(self._pattern.sub(lambda _: self._replacement, text))

    def _replace_in_bytes(self, data: bytes) -> bytes:
        return bytes(self._pattern.sub(lambda _: self._replacement.encode(), data))


def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)
