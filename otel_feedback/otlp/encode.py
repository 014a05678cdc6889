"""Entries as OTLP log records."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, LogRecord, ScopeLogs

from otel_feedback.model.entry import Entry
from otel_feedback.model.ids import id_bytes
from otel_feedback.model.record import DERIVABLE_FIELDS, Feedback
from otel_feedback.model.times import NS_PER_MS, to_ms
from otel_feedback.otlp import wire
from otel_feedback.otlp.values import write_value

_ATTRIBUTES = tuple(wire.ATTRIBUTE_OF_FIELD.values())
_plain_fields = attrgetter(*wire.ATTRIBUTE_OF_FIELD)
_MAX_LABEL_CHARS = 64


def encode_logs(entries: Iterable[Entry]) -> bytes:
    """A serialized ExportLogsServiceRequest. Each entry's relay context becomes its resource."""
    request = ExportLogsServiceRequest()
    scopes: dict[tuple[tuple[str, Any], ...], ScopeLogs] = {}
    for entry in entries:
        relay = tuple(entry.relay.items()) if entry.relay else ()
        scope = scopes.get(relay)
        if scope is None:
            group = request.resource_logs.add()
            for name, text in relay:
                group.resource.attributes.add(key=wire.RELAY_ATTRIBUTES[name][0]).value.string_value = text
            scope = scopes[relay] = group.scope_logs.add(scope={"name": "otel_feedback"})
        _write_record(scope.log_records.add(severity_number=SEVERITY_NUMBER_INFO), entry)
    return request.SerializeToString()


def _write_record(log: LogRecord, entry: Entry) -> None:
    if entry.sent is None:
        log.event_name, log.time_unix_nano = wire.DELETION_EVENT, entry.version
        attributes: dict[str, Any] = {wire.ID: entry.id}
        if entry.retracts_on:
            attributes[wire.ATTRIBUTE_OF_FIELD["trace_id"]] = entry.retracts_on
    else:
        log.event_name, log.time_unix_nano = wire.FEEDBACK_EVENT, to_ms(entry.sent.timestamp) * NS_PER_MS
        attributes = log_attributes(entry, entry.sent)
        for name, size in ("trace_id", 16), ("span_id", 8):
            key = wire.ATTRIBUTE_OF_FIELD[name]
            if key in attributes and (raw := id_bytes(attributes[key], size)):
                setattr(log, name, raw)
                del attributes[key]
        if entry.dashed_trace_id:
            attributes[wire.ATTRIBUTE_OF_FIELD["trace_id"]] = entry.dashed_trace_id
    # Always set, so that a timestamp of exactly the epoch is not read as "unknown" and replaced.
    log.observed_time_unix_nano = log.time_unix_nano or 1
    attributes[wire.VERSION] = entry.version
    add = log.attributes.add
    for key, value in attributes.items():
        write_value(add(key=key).value, value)


def log_attributes(entry: Entry, sent: Feedback) -> dict[str, Any]:
    attributes = {key: v for key, v in zip(_ATTRIBUTES, _plain_fields(sent), strict=True) if v is not None}
    if not sent.feedback_source:
        del attributes[wire.ATTRIBUTE_OF_FIELD["feedback_source"]]
    if isinstance(sent.value, str):
        attributes[wire.TEXT] = sent.value
        if len(sent.value) <= _MAX_LABEL_CHARS:  # for backends that know only the standard event
            attributes[wire.LABEL] = sent.value
    else:
        attributes[wire.SCORE] = float(sent.value)
    if entry.action != "create":
        attributes[wire.ACTION] = entry.action
    if entry.provided:
        attributes[wire.CONTEXT_MODE] = "provided"
    if review := entry.current_review:
        # A receiver may not have all the fields that a revision covers, so it is told by versions.
        attributes[wire.REVIEW_STATUS] = review.status
        attributes[wire.REVIEW_VERSION] = max(review.version, entry.version)
        if review.reviewer:
            attributes[wire.REVIEWER] = review.reviewer
    elif entry.review and entry.review.version >= entry.version:
        attributes[wire.REVIEW_STATUS], attributes[wire.REVIEW_VERSION] = "needs-review", entry.review.version + 1
    if derived := entry.derived:
        known = derived.context.keys() & DERIVABLE_FIELDS - {"metadata"}
        filled = {wire.ATTRIBUTE_OF_FIELD[name]: value for name, value in derived.context.items() if name in known}
        names = list(filled)
        if metadata := derived.context.get("metadata"):
            filled[wire.ATTRIBUTE_OF_FIELD["metadata"]] = metadata | (sent.metadata or {})
            names += (wire.DERIVED_METADATA + key for key in metadata)
        attributes |= filled | {wire.DERIVED: names, wire.DERIVED_VERSION: derived.version}
        if derived.link != "linked":
            attributes[wire.DERIVED_LINK] = derived.link
    return attributes
