"""OTLP log records as entries."""

from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from otel_feedback.errors import InvalidInput
from otel_feedback.model import validation
from otel_feedback.model.entry import (
    UNDATED,
    Derived,
    Entry,
    Review,
    content_of,
    deletion,
    digest,
    take_derived_metadata,
)
from otel_feedback.model.ids import dashed, normal_trace_id, plain_trace_id, uuid_text
from otel_feedback.model.limits import MAX_RECORD_BYTES
from otel_feedback.model.record import DERIVABLE_FIELDS, EVALUATOR, FIELDS, Context, Feedback
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.otlp import wire
from otel_feedback.otlp.attributes import BLANK_ROW, AttributeReader, Extras
from otel_feedback.otlp.mend import mend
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
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_EXTRAS = slice(len(FIELDS), None)
# Attribute names and derived context make a record larger on the wire than it was as JSON.
_MAX_LOG_BYTES = MAX_RECORD_BYTES + MAX_RECORD_BYTES // 8


def decode_logs(body: bytes, arrival_unix_nano: int) -> tuple[list[Entry], Refusals]:
    """The feedback in a serialized ExportLogsServiceRequest. Other log records are passed over."""
    entries, refusals, read = [], Refusals(), AttributeReader().__getitem__
    log = _Log()  # parsed into again and again: protobuf trims the whole heap after every few thousand messages
    for resource in read_outline(body).resources:
        relay = _read_relay(resource.resource)
        for scope in resource.scopes:
            for serialized in (records := scope.items[:]):
                try:
                    log.ParseFromString(serialized)
                    event = log.event_name
                    if event and event not in _EVENTS:
                        continue
                    row = BLANK_ROW.copy()
                    for place, value in map(read, log.attributes[:]):
                        row[place] = value
                    extras = Extras(*row[_EXTRAS])
                    del row[_EXTRAS]
                    event = event or extras.event_name or extras.older_event_name
                    if event in _EVENTS:
                        validation.check_size(len(serialized), _MAX_LOG_BYTES)
                        if event == wire.FEEDBACK_EVENT:
                            entries.append(_read_feedback(log, Feedback(*row), extras, relay, arrival_unix_nano))
                        else:
                            entries.append(_read_deletion(log, Feedback(*row), extras))
                except InvalidInput as error:
                    refusals.add(error)
                except (DecodeError, UnicodeDecodeError):
                    if (mended := mend(LogRecord, serialized)) != serialized:
                        records.append(mended)  # read again at the end; order plays no part
                    else:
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
        if (mended := mend(Resource, serialized)) != serialized:
            return _read_relay(mended)
        return {}  # The feedback is worth more than the name of the service that passed it on.


def _read_deletion(log: Any, sent: Feedback, extras: Extras) -> Entry:
    # What it would not keep need not be fit to keep.
    if reason := extras.problem or (None if sent.feedback_id else extras.unfit):
        raise InvalidInput(reason)
    version = log.time or log.observed_time if extras.version is None else extras.version
    _check_addressed(sent, version)
    entry = deletion(sent.feedback_id, version)
    if sent.trace_id:
        entry.retracts_on = normal_trace_id(sent.trace_id)
    return entry


def _read_feedback(log: Any, sent: Feedback, extras: Extras, relay: Context, arrival: int) -> Entry:
    """`sent` holds only what the attributes gave, so even its required fields may be None."""
    if reason := extras.problem or extras.unfit:
        raise InvalidInput(reason)
    if extras.response_id and sent.message_id is None:
        sent.message_id = validation.check_id(extras.response_id, "messageId")
    time = log.time or log.observed_time
    entry = Entry(sent.feedback_id, time if extras.version is None else extras.version, extras.action, sent)
    if extras.action != "create":
        _check_addressed(sent, entry.version)
    elif not (time or entry.id):
        raise InvalidInput(f"feedback needs {wire.ID} or a time, so that a resend can be recognised")
    if not sent.feedback_type:
        raise InvalidInput(f"{wire.ATTRIBUTE_OF_FIELD['feedback_type']} is missing")
    if sent.value is None:
        sent.value, sent.label = _text_value(sent, extras), None
    sent.timestamp = validation.timestamp_at((time or arrival) // NS_PER_MS)
    # An id given as an attribute wins: a stock logger stamps each record with whichever span is active.
    trace_id, span_id, named_trace = log.trace_id, log.span_id, sent.trace_id
    if named_trace is not None:
        sent.trace_id, entry.dashed_trace_id = validation.NORMAL_FORMS["trace_id"](named_trace), dashed(named_trace)
    if len(span_id) == 8 and span_id != _NO_SPAN and sent.span_id is None and not (sent.trace_id and trace_id):
        sent.span_id = span_id.hex()
    if len(trace_id) == 16 and trace_id != _NO_TRACE and sent.trace_id is None:
        sent.trace_id = trace_id.hex()

    if extras.review_status:
        version = entry.version if extras.review_version is None else extras.review_version
        entry.review = Review(version, extras.review_status, reviewer=extras.reviewer)
    if extras.derived is not None:
        context = _take_derived(sent, extras.derived)
        entry.derived = Derived(context, extras.derived_version, extras.derived_link, imported=True)
    if extras.context_mode == "provided":
        entry.provided = True
    else:
        for name in relay:
            if getattr(sent, name) is None:
                entry.relay = (entry.relay or {}) | {name: relay[name]}
    if not entry.id:
        content = content_of(sent, "feedback_id")
        if named_trace and sent.trace_id:
            content["trace_id"] = plain_trace_id(named_trace)
        entry.id = sent.feedback_id = uuid_text(digest((content, time)), 5)
        if _is_by_a_program(log):  # after the id, which does not depend on it
            sent.feedback_source = EVALUATOR
    if len(trace_id) == 8 and any(trace_id) and entry.trace_id is None:  # a 64-bit id
        sent.trace_id = normal_trace_id(trace_id.hex())
    return entry


def _is_by_a_program(log: Any) -> bool:
    """The standard event is meant for evaluators. People's feedback has our attributes, or a vendor's mark."""
    for attribute in map(KeyValue.FromString, log.attributes):
        key, is_human = attribute.key, attribute.value.string_value.casefold() == "human"
        if (
            key.startswith("feedback.")
            or wire.HUMAN_EVALUATION in key
            or (is_human and key.endswith(wire.KIND_OF_RATER))
        ):
            return False
    return True


def _check_addressed(sent: Feedback, version: int) -> None:
    if version == UNDATED:
        raise InvalidInput(f"a replace or deletion needs {wire.VERSION} or a time")
    if not sent.feedback_id:
        raise InvalidInput(f"a replace or deletion needs {wire.ID}")


def _text_value(sent: Feedback, extras: Extras) -> str:
    if (text := sent.label if extras.text is None else extras.text) is None:
        raise InvalidInput(f"the value is missing: set {wire.SCORE}, {wire.TEXT} or {wire.LABEL}")
    return text


def _take_derived(sent: Feedback, keys: list[str]) -> Context:
    """Move the listed fields out of what was sent."""
    context: Context = {}
    own = (key.removeprefix(wire.DERIVED_METADATA) for key in keys if key.startswith(wire.DERIVED_METADATA))
    take_derived_metadata(sent, own, context)
    for key in keys:
        name = wire.FIELD_OF_ATTRIBUTE.get(key, key)
        if name in DERIVABLE_FIELDS and (value := getattr(sent, name)) is not None:
            context[name] = value
            setattr(sent, name, None)
    return context
