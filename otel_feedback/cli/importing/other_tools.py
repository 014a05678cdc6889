"""The feedback in Langfuse's, Open WebUI's and the Collector's files. What has no field here becomes metadata."""

import time
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from otel_feedback.cli.importing import cells
from otel_feedback.cli.importing.rows import Item, Reading, Record, Said, Spans
from otel_feedback.csv_cells import read_value
from otel_feedback.errors import InvalidInput
from otel_feedback.model.record import EVALUATOR
from otel_feedback.model.span_attributes import parse_json
from otel_feedback.model.transfer import to_line

_Json = dict[str, Any]

_LANGFUSE_FIELDS = {
    "id": "feedbackId",
    "name": "feedbackType",
    "observationId": "spanId",
    "datasetRunId": "experimentId",
    "authorUserId": "feedbackUserId",
    "authorUserName": "feedbackUserId",
    "traceTags": "tags",
    **{name: name for name in ("traceId", "sessionId", "userId", "comment", "environment")},
}
_LANGFUSE_SUBJECTS = {"trace": "traceId", "observation": "observationId", "session": "sessionId"}
_OPEN_WEBUI_FIELDS = {
    "id": "feedbackId",
    "user_id": "feedbackUserId",
    "rating": "value",
    "comment": "comment",
    "model_id": "model",
    "message_id": "messageId",
    "chat_id": "threadId",
}


def is_langfuse(keys: Collection[str]) -> bool:
    return all(key in keys for key in ("id", "name", "dataType"))


def langfuse(score: _Json, reading: Reading, delimiter: str | None = None) -> Record:
    """A score from the page's export, in JSON or with a `delimiter` in CSV, or from any version of the API."""
    _announce("Langfuse's scores", reading)
    rest = _filled(score, reading)
    if delimiter:
        rest = _filled(rest | {key: parse_json(rest.get(key)) for key in ("metadata", "traceTags")}, reading)
    if subject := rest.pop("subject", None):
        subject = dict(subject)
        rest[_LANGFUSE_SUBJECTS.get(subject.pop("kind"), "datasetRunId")] = subject.pop("id")
        rest |= subject
    for key, value in _filled(rest.pop("trace", {}), reading).items():
        rest.setdefault("traceTags" if key == "tags" else key, value)
    fields = _take(rest, _LANGFUSE_FIELDS)
    if "timestamp" in rest:
        fields["timestamp"] = cells.time_in(rest.pop("timestamp"), reading)
    if source := rest.pop("source", None):
        fields["feedbackSource"] = EVALUATOR if source == "EVAL" else source.lower()

    kind, value, text = rest.pop("dataType", None), rest.pop("value", None), rest.pop("stringValue", None)
    is_number = kind in ("NUMERIC", "BOOLEAN")
    if delimiter and value is not None and (is_number or text is not None):
        value = cells.value_in(value, delimiter)
    if is_number:
        fields |= {"value": int(value) if isinstance(value, bool) else value, "label": text}
    elif text is None:
        fields["value"] = value
    else:
        fields["value"] = text
        if value:  # the category's number; 0 is also what stands for none
            rest["value"] = value
    if kind == "CORRECTION":
        fields["feedbackType"] = "correction"
    own = rest.pop("metadata", {})
    if not isinstance(own, dict):
        rest["metadata"], own = own, {}
    return Record(_with_meaning(fields, reading) | {"metadata": _metadata(rest, reading, own)})


def is_open_webui(keys: Collection[str]) -> bool:
    return all(key in keys for key in ("user_id", "data", "meta", "created_at"))


def open_webui(feedback: _Json, reading: Reading) -> Record:
    _announce("Open WebUI's feedback", reading)
    rest = _filled(feedback, reading)
    snapshot, tags = rest.pop("snapshot", {}), []
    for part in "data", "meta":
        inner = _filled(rest.pop(part, {}), reading)
        tags += [*filter(None, [inner.pop("reason", None)]), *inner.pop("tags", ())]
        rest |= {f"{part}.{k}" if rest.get(k, value) != value else k: value for k, value in inner.items()}
    fields = _take(rest, _OPEN_WEBUI_FIELDS)
    kind = rest.pop("type", "rating")
    fields["feedbackType"] = reading.feedback_type or ("thumbs" if kind == "rating" else kind)
    if isinstance(fields.get("value"), str):
        fields["value"] = read_value(fields["value"])
    elif "value" not in fields and "comment" in fields:
        fields |= {"feedbackType": "comment", "value": fields["comment"]}
    fields["timestamp"] = cells.time_in(str(rest.pop("created_at")), reading)
    fields |= {"tags": list(dict.fromkeys(tags)) or None, "metadata": _metadata(rest, reading, {})}
    if snapshot:
        reading.note("Of each snapshot, only the text of the conversation up to the rated answer is kept.")
    return Record(_with_meaning(fields, reading), _conversation(snapshot.get("chat") or {}, fields.get("messageId")))


def _conversation(chat: _Json, message_id: str | None) -> list[Said]:
    """A chat is a tree, since answers can be made again; the rated one's ancestors are its conversation."""
    chat = chat.get("chat") or chat
    messages = {message.get("id"): message for message in chat.get("messages") or ()}
    messages |= (chat.get("history") or {}).get("messages") or {}
    said = []
    while message_id and (message := messages.pop(message_id, None)):
        said.append(Said(message["role"], message.get("content") or ""))
        message_id = message.get("parentId")
    return said[::-1]


def otlp(request: _Json, reading: Reading) -> Iterator[Item]:
    """One line of the Collector's file exporter."""
    from otel_feedback.otlp.decode import decode_logs  # protobuf is slow to import
    from otel_feedback.otlp.json import json_slices
    from otel_feedback.otlp.request import Refusals
    from otel_feedback.otlp.spans import split_content

    encoded = msgspec.json.encode(request)
    if count := _count(request, "Spans", "spans"):
        yield Spans(msgspec.Raw(encoded), count)
    if count := _count(request, "Metrics", "metrics"):
        reading.tallies["Metrics left out"] += count
    if others := _count(request, "Logs", "logRecords"):
        refusals, has_messages = Refusals(), False
        for body in json_slices("logs", encoded, refusals):
            entries, refused = decode_logs(body, time.time_ns())
            yield from (Record(to_line(entry)) for entry in entries)
            refusals.reasons += refused.reasons
            has_messages |= bool(split_content(body)[0])
            others -= len(entries)
        yield from map(InvalidInput, refusals.reasons.elements())
        if has_messages:  # they belong with a trace's spans; the feedback beside them is a harmless repeat
            yield Spans(msgspec.Raw(encoded), 0, "logs")
        if others := others - refusals.count:
            reading.tallies["Log records that are not feedback, of which only GenAI messages are kept"] += others


def _count(request: _Json, signal: str, items: str) -> int:
    scopes = (scope for part in request.get(f"resource{signal}") or () for scope in part.get(f"scope{signal}") or ())
    return sum(len(scope.get(items) or ()) for scope in scopes)


def _announce(kind: str, reading: Reading) -> None:
    reading.note(f"Read as {kind}{', to which --column does not apply' if reading.columns else ''}.")


def _with_meaning(fields: _Json, reading: Reading) -> _Json:
    meaning = cells.meant(fields.get("value"), reading)
    return fields if meaning is None else fields | {"value": meaning}


def _filled(source: _Json, reading: Reading) -> _Json:
    return {
        key: value for key, value in source.items() if value not in (None, "", [], {}) and key not in reading.skipped
    }


def _take(source: _Json, names: dict[str, str]) -> _Json:
    """Moves each key to its field. Of two for one field, the second stays behind."""
    fields: _Json = {}
    for key, name in names.items():
        if key in source and name not in fields:
            fields[name] = source.pop(key)
    return fields


def _metadata(rest: _Json, reading: Reading, own: _Json) -> _Json | None:
    metadata = dict(own)
    for key, value in rest.items():
        name = f"imported.{key}" if key in own else key
        metadata[name] = value
        reading.note(f"{key!r} is read as metadata.{name}.")
    return metadata or None
