"""OTLP log records as entries."""

from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from otel_feedback.errors import InvalidInput
from otel_feedback.model import validation
from otel_feedback.model.entry import UNDATED, Action, Derived, Entry, Review, content_of, deletion, digest
from otel_feedback.model.ids import uuid_text
from otel_feedback.model.limits import MAX_RECORD_BYTES
from otel_feedback.model.record import CONTEXT_FIELDS, Context, Feedback
from otel_feedback.model.times import NS_PER_MS, from_ms
from otel_feedback.otlp import wire
from otel_feedback.otlp.attributes import IGNORED, PROBLEM, AttributeReader
from otel_feedback.otlp.request import Refusals, read_outline
from otel_feedback.otlp.values import read_attributes
from otel_feedback.otlp.views import view

_Log = view(
    "Log",
    time=(1, "fixed64"),
    attributes=(6, "bytes[]"),
    trace_id=(9, "bytes"),
    span_id=(10, "bytes"),
    observed_time=(11, "fixed64"),
    event_name=(12, "string"),
)
_EVENTS = frozenset((wire.FEEDBACK_EVENT, wire.DELETION_EVENT))
_EVENT_NAME, _OLDER_EVENT_NAME = wire.EVENT_NAME_ATTRIBUTES
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_DERIVABLE = frozenset((*CONTEXT_FIELDS, "trace_id", "span_id"))
# Attribute names and derived context make a record larger on the wire than it was as JSON.
_MAX_LOG_BYTES = MAX_RECORD_BYTES + MAX_RECORD_BYTES // 8


def decode_logs(body: bytes, arrival_unix_nano: int) -> tuple[list[Entry], Refusals]:
    """The feedback in a serialized ExportLogsServiceRequest. Other log records are passed over."""
    entries, refusals, read = [], Refusals(), AttributeReader().__getitem__
    for resource in read_outline(body).resources:
        relay = _read_relay(resource.resource)
        for scope in resource.scopes:
            for serialized in scope.items[:]:
                try:
                    log = _Log.FromString(serialized)
                    event = log.event_name
                    if event and event not in _EVENTS:
                        continue
                    fields = dict(map(read, log.attributes[:]))
                    current, older = fields.pop(_EVENT_NAME, None), fields.pop(_OLDER_EVENT_NAME, None)
                    event = event or current or older
                    if event in _EVENTS:
                        validation.check_size(len(serialized), _MAX_LOG_BYTES)
                        entries.append(_read_entry(event, log, fields, relay, arrival_unix_nano))
                except InvalidInput as error:
                    refusals.add(error)
                except (DecodeError, UnicodeDecodeError):
                    refusals.add("a log record is not valid protobuf, or its text is not UTF-8")
    return entries, refusals


def relay_context(resource: dict[str, Any]) -> Context:
    """The context that the sending service's resource attributes give."""
    relay: Context = {}
    for name, keys in wire.RELAY_ATTRIBUTES.items():
        text = next((resource[key] for key in keys if resource.get(key)), None)
        if isinstance(text, str) and not text.startswith("unknown_service"):
            relay[name] = text
    return relay


def _read_relay(serialized: bytes) -> Context:
    try:
        return relay_context(read_attributes(Resource.FromString(serialized).attributes))
    except DecodeError:
        return {}  # The feedback is worth more than the name of the service that passed it on.


def _read_entry(event: str, log: Any, fields: dict[str, Any], relay: Context, arrival: int) -> Entry:
    take = fields.pop
    take(IGNORED, None)
    if PROBLEM in fields:
        raise InvalidInput(fields[PROBLEM])
    time = log.time or log.observed_time
    version = take(wire.VERSION, time)
    action: Action = "delete" if event == wire.DELETION_EVENT else take(wire.ACTION, "create")
    has_id = "feedback_id" in fields
    if action != "create":
        if version == UNDATED:
            raise InvalidInput(f"a replace or deletion needs {wire.VERSION} or a time")
        if not has_id:
            raise InvalidInput(f"a replace or deletion needs {wire.ID}")
        if action == "delete":
            validation.check_id(fields["feedback_id"], "feedbackId")
            return deletion(fields["feedback_id"], version)
    elif not has_id and not time:
        raise InvalidInput(f"feedback needs {wire.ID} or a time, so that a resend can be recognised")

    provided = take(wire.CONTEXT_MODE, None) == "provided"
    status, review_version = take(wire.REVIEW_STATUS, None), take(wire.REVIEW_VERSION, version)
    derived_keys, derived_version = take(wire.DERIVED, None), take(wire.DERIVED_VERSION, 0)
    link = take(wire.DERIVED_LINK, "linked")
    sent = _read_sent(log, fields, time or arrival)
    entry = Entry(sent.feedback_id, version, action, sent, provided)
    if status:
        entry.review = Review(review_version, status)
    if derived_keys is not None:
        entry.derived = Derived(_take_derived(sent, derived_keys), derived_version, link, imported=True)
    if relay and not provided and (entry.derived or not relay.keys() <= fields.keys()):
        entry.relay = {name: text for name, text in relay.items() if getattr(sent, name) is None} or None
    if not has_id:
        content = digest((content_of(sent, "feedback_id"), time))
        entry.id = sent.feedback_id = uuid_text(content, 5)
    return entry


def _read_sent(log: Any, fields: dict[str, Any], time: int) -> Feedback:
    take = fields.pop
    value = take(wire.SCORE, take(wire.TEXT, take(wire.LABEL, None)))
    if "feedback_type" not in fields:
        raise InvalidInput(f"{wire.ATTRIBUTE_OF_FIELD['feedback_type']} is missing")
    if value is None:
        raise InvalidInput(f"the value is missing: set {wire.SCORE}, {wire.TEXT} or {wire.LABEL}")
    response_id = take(wire.RESPONSE_ID, None)
    fields.setdefault("feedback_id", "-")
    sent = Feedback(timestamp=from_ms(time // NS_PER_MS), value=value, **fields)
    sent.message_id = sent.message_id or response_id or None
    if sent.trace_id is not None or sent.span_id is not None:
        validation.normalize_target(sent)
    # An id given as an attribute wins: a stock logger stamps each record with whichever span is active.
    if sent.trace_id is None:
        trace_id = log.trace_id
        if len(trace_id) == 16 and trace_id != _NO_TRACE:
            sent.trace_id = trace_id.hex()
    if sent.span_id is None and ("trace_id" not in fields or not log.trace_id):
        span_id = log.span_id
        if len(span_id) == 8 and span_id != _NO_SPAN:
            sent.span_id = span_id.hex()
    validation.normalize_content(sent)
    return sent


def _take_derived(sent: Feedback, keys: list[str]) -> Context:
    """Move the listed fields out of what was sent."""
    context = {}
    for key in keys:
        name = wire.FIELD_OF_ATTRIBUTE.get(key, key)
        if name in _DERIVABLE and (value := getattr(sent, name)) is not None:
            context[name] = value
            setattr(sent, name, None)
    return context
