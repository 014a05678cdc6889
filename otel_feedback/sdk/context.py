"""The context of an answer, as an application holds it."""

from typing import Any

from opentelemetry import trace

from otel_feedback.context.conventions import Conventions
from otel_feedback.context.rehydrate import Trace
from otel_feedback.model.record import CONTEXT_FIELDS, FIELDS
from otel_feedback.sdk.processor import FeedbackSpanProcessor

JSON_NAMES = {name: FIELDS[name].json_name for name in ("trace_id", "span_id", "metadata", *CONTEXT_FIELDS)}


class FeedbackContext(dict[str, Any]):
    """A span's ids and correlation context: a dict of JSON under the API's names, such as `traceId`.

    Store it as it is; what is read back serves as `context=` too. `context.trace_id` is None when unknown.
    """

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in JSON_NAMES:
            raise AttributeError(f"a feedback context has no field {name!r}")
        return self.get(JSON_NAMES[name])


def read_context(span: trace.Span, processor: FeedbackSpanProcessor, conventions: Conventions) -> FeedbackContext:
    ids = span.get_span_context()
    if not ids.is_valid:
        return FeedbackContext()
    span_id, known = f"{ids.span_id:016x}", Trace(processor.snapshot(span), conventions)
    fields = {"trace_id": f"{ids.trace_id:032x}", "span_id": span_id}
    fields |= known.context_of(span_id, facts=processor.has_all_spans(span))
    if message_id := processor.noted_message(span):
        fields["message_id"] = message_id
    return FeedbackContext({JSON_NAMES[name]: value for name, value in fields.items()})
