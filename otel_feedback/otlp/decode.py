"""OTLP log records as entries."""

from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from otel_feedback.errors import InvalidInput
from otel_feedback.model import validation
from otel_feedback.model.entry import UNDATED, Action, Derived, Entry, Review, content_of, deletion, digest
from otel_feedback.model.ids import uuid_text
from otel_feedback.model.limits import MAX_RECORD_BYTES
from otel_feedback.model.record import CONTEXT_FIELDS, FIELDS, Context, Feedback
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.otlp import wire
from otel_feedback.otlp.attributes import NAMES, PROBLEM, UNFIT, AttributeReader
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
_EXTRAS = NAMES - {*FIELDS, wire.VERSION, wire.ACTION}  # most records have none of these
_NO_EXTRAS: dict[str, Any] = {}
_DERIVABLE = frozenset((*CONTEXT_FIELDS, "trace_id", "span_id"))
# Attribute names and derived context make a record larger on the wire than it was as JSON.
_MAX_LOG_BYTES = MAX_RECORD_BYTES + MAX_RECORD_BYTES // 8


def decode_logs(body: bytes, arrival_unix_nano: int) -> tuple[list[Entry], Refusals]:
    """The feedback in a serialized ExportLogsServiceRequest. Other log records are passed over."""
    entries, refusals, read = [], Refusals(), AttributeReader().__getitem__
    log = _Log()  # parsed into again and again: protobuf trims the whole heap after every few thousand messages
    for resource in read_outline(body).resources:
        relay = _read_relay(resource.resource)
        for scope in resource.scopes:
            for serialized in scope.items[:]:
                try:
                    log.ParseFromString(serialized)
                    event = log.event_name
                    if event and event not in _EVENTS:
                        continue
                    fields = dict(map(read, log.attributes[:]))
                    event = event or fields.get(_EVENT_NAME) or fields.get(_OLDER_EVENT_NAME)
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
    if event == wire.DELETION_EVENT and "feedback_id" in fields:  # what it would not keep need not be fit to keep
        fields = {name: fields[name] for name in ("feedback_id", wire.VERSION, PROBLEM) if name in fields}
    extras = _NO_EXTRAS if _EXTRAS.isdisjoint(fields) else _take_extras(fields)
    time = log.time or log.observed_time
    version = fields.pop(wire.VERSION, time)
    action: Action = "delete" if event == wire.DELETION_EVENT else fields.pop(wire.ACTION, "create")
    has_id = "feedback_id" in fields
    if action != "create":
        if version == UNDATED:
            raise InvalidInput(f"a replace or deletion needs {wire.VERSION} or a time")
        if not has_id:
            raise InvalidInput(f"a replace or deletion needs {wire.ID}")
        if action == "delete":
            return deletion(fields["feedback_id"], version)
    elif not has_id:
        if not time:
            raise InvalidInput(f"feedback needs {wire.ID} or a time, so that a resend can be recognised")
        fields["feedback_id"] = "-"
    if "feedback_type" not in fields:
        raise InvalidInput(f"{wire.ATTRIBUTE_OF_FIELD['feedback_type']} is missing")
    if "value" not in fields:
        raise InvalidInput(f"the value is missing: set {wire.SCORE}, {wire.TEXT} or {wire.LABEL}")
    fields["timestamp"] = validation.timestamp_at((time or arrival) // NS_PER_MS)
    sent = Feedback(**fields)
    # An id given as an attribute wins: a stock logger stamps each record with whichever span is active.
    trace_id, span_id = log.trace_id, log.span_id
    if len(span_id) == 8 and span_id != _NO_SPAN and sent.span_id is None and not (sent.trace_id and trace_id):
        sent.span_id = span_id.hex()
    if len(trace_id) == 16 and trace_id != _NO_TRACE and sent.trace_id is None:
        sent.trace_id = trace_id.hex()

    entry = Entry(sent.feedback_id, version, action, sent)
    if extras:
        _add_state(entry, sent, extras)
    if not entry.provided:
        for name in relay:
            if getattr(sent, name) is None:
                entry.relay = (entry.relay or {}) | {name: relay[name]}
    if not has_id:
        content = digest((content_of(sent, "feedback_id"), time))
        entry.id = sent.feedback_id = uuid_text(content, 5)
    return entry


def _take_extras(fields: dict[str, Any]) -> dict[str, Any]:
    """Take out what is no field of the record, after letting it stand in for those that are missing."""
    extras = {name: fields.pop(name) for name in _EXTRAS.intersection(fields)}
    if reason := extras.get(PROBLEM) or extras.get(UNFIT):
        raise InvalidInput(reason)
    if (text := extras.get(wire.TEXT, extras.get(wire.LABEL))) is not None:
        fields.setdefault("value", text)
    if "message_id" not in fields and (response_id := extras.get(wire.RESPONSE_ID)):
        fields["message_id"] = validation.check_id(response_id, "messageId")
    return extras


def _add_state(entry: Entry, sent: Feedback, extras: dict[str, Any]) -> None:
    entry.provided = extras.get(wire.CONTEXT_MODE) == "provided"
    if status := extras.get(wire.REVIEW_STATUS):
        entry.review = Review(extras.get(wire.REVIEW_VERSION, entry.version), status)
    if (keys := extras.get(wire.DERIVED)) is not None:
        version, link = extras.get(wire.DERIVED_VERSION, 0), extras.get(wire.DERIVED_LINK, "linked")
        entry.derived = Derived(_take_derived(sent, keys), version, link, imported=True)


def _take_derived(sent: Feedback, keys: list[str]) -> Context:
    """Move the listed fields out of what was sent."""
    context = {}
    for key in keys:
        name = wire.FIELD_OF_ATTRIBUTE.get(key, key)
        if name in _DERIVABLE and (value := getattr(sent, name)) is not None:
            context[name] = value
            setattr(sent, name, None)
    return context
