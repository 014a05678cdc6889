"""Langfuse: feedback as scores.

It merges what is sent under one id, but only while the name, target and date stay the same, and it deletes in the
background. So a record's score is one of a numbered series of copies, and a deleted copy's id is never used again.
"""

import uuid
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import httpx
import msgspec
from msgspec.structs import asdict

from otel_feedback.exporters.destinations.annotations import (
    AnnotatingExporter,
    copy_id,
    details_of,
    is_label,
    target_of,
    with_comment,
)
from otel_feedback.exporters.destinations.base import (
    SPANS,
    Digest,
    Exporter,
    ExporterConfig,
    Item,
    Mapped,
    Memo,
    Reply,
    Token,
    each_refused,
    encode_sorted,
    json_list,
    without_unset,
)
from otel_feedback.exporters.destinations.otlp import joined
from otel_feedback.model.entry import Entry
from otel_feedback.model.record import Feedback, as_text
from otel_feedback.model.times import NS_PER_MS, iso_ms, to_ms
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.http_sender import JSON_HEADERS, HttpSender, failure, read_otlp_reply
from otel_feedback.otlp.sender import Outcome, Status, acknowledgement
from otel_feedback.service.core import Core

_SCORES, _DELETIONS = "scores", "deletions"  # lanes
_SPAN_HEADERS = {"x-langfuse-ingestion-version": "4"}
_MAX_TEXT_CHARS = 500
_QUOTA_PAUSE_S = 60.0
_ERROR_STATUSES: dict[int, Status] = {400: "refused", 401: "unauthorized", 403: "unauthorized", 413: "too_large"}
_ACCEPTED = Outcome("accepted")


class LangfuseConfig(ExporterConfig, kw_only=True):
    host: str
    public_key: Token
    secret_key: Token
    api: Literal["scores", "ingestion"] = "scores"
    rated_traces: bool = False

    address_setting: ClassVar[str] = "host"

    def destination(self) -> Destination:
        return self._destination(self.host, login=(self.public_key.strip(), self.secret_key.strip()))

    def open(self, core: Core, digest: Digest) -> Exporter:
        return LangfuseExporter(self, core, digest)


class _Copies(msgspec.Struct):
    """The memo."""

    number: int = 0  # of the current copy
    place: int | None = None  # a digest of its name, kind and target; None until it is sent
    timestamp_ms: int = 0
    filled: list[str] = []  # the optional keys that it has had
    stale: list[int] = []  # earlier copies, still to be deleted

    def next(self) -> "_Copies":
        return self if self.place is None else _Copies(self.number + 1, stale=[*self.stale, self.number])


class _Error(msgspec.Struct):
    id: str = ""
    status: int = 400
    message: str | None = None


class _Results(msgspec.Struct):
    errors: list[_Error]
    rejected: int = 0


class LangfuseExporter(AnnotatingExporter):
    max_request_bytes = 990_000  # it takes 1,000,000, commas included

    def __init__(self, config: LangfuseConfig, core: Core, digest: Digest) -> None:
        self.sender, self._config, self._core, self._digest = HttpSender(config.destination()), config, core, digest
        self._root = f"{self.sender.destination.base_url}/api/public"
        self._quota: tuple[int, Outcome] = 0, _ACCEPTED  # until when deletions are refused, and how

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = entry.record()
        value, comment = _value(record)
        target = _target(entry, record)
        place = self._digest(encode_sorted((record.feedback_type, value["dataType"], target)))
        copies = msgspec.convert(memo, _Copies)
        if copies.place != place:
            copies = copies.next()
            copies.place, copies.timestamp_ms = place, to_ms(record.timestamp)
        optional = without_unset(details_of(record) | {"feedback_label": record.label, "comment": comment})
        copies.filled = sorted({*copies.filled, *optional})
        # Langfuse keeps the old value of whatever is left out, so what has gone is sent empty.
        metadata = {key: as_text(optional.get(key, "")) for key in copies.filled}
        score = {
            "id": copy_id(self._config.tenant, entry.id, copies.number),
            "name": record.feedback_type,
            "timestamp": iso_ms(copies.timestamp_ms),
            "environment": record.environment,
            "comment": metadata.pop("comment", None),
            "metadata": metadata,
        }
        body = encode_sorted(without_unset(score | value | target))
        return self._mapped(entry, copies, Item("score", _SCORES, body, score["timestamp"]))

    def retract(self, deletion: Entry, memo: Memo) -> Mapped:
        # Without a memo the store was restored, and knows nothing of the copy.
        return self._mapped(deletion, (msgspec.convert(memo, _Copies) if memo else _Copies(place=0)).next())

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        if lane == SPANS:
            reply = self.sender.post(f"{self._root}/otel/v1/traces", joined(items), read_otlp_reply, _SPAN_HEADERS)
            return self.sender.safe(reply)
        if lane == _DELETIONS:
            return self._delete(items[0].ref)
        if self._config.api == "ingestion":
            return self._ingest(items)
        outcome = self.sender.post(f"{self._root}/scores", bytes(json_list(items)), _read_scores, JSON_HEADERS)
        return each_refused(self.sender.safe(outcome), items)

    def _mapped(self, entry: Entry, copies: _Copies, *items: Item) -> Mapped:
        stale = (copy_id(self._config.tenant, entry.id, number) for number in copies.stale)
        deletions = [Item(f"delete {id_}", _DELETIONS, id_.encode(), id_, alone=True) for id_ in stale]
        return Mapped([*items, *deletions], asdict(copies), asdict(copies) | {"stale": []})

    def _delete(self, score_id: str) -> Outcome:
        """Deletions have a daily quota of their own. Scores must not wait for it."""
        until_ms, outcome = self._quota
        now_ms = self._core.now_ns() // NS_PER_MS
        if now_ms < until_ms:
            return outcome._replace(retry_after_s=(until_ms - now_ms) / 1000)
        outcome = self.sender.safe(self.sender.call("DELETE", f"{self._root}/scores/{score_id}", _read_deletion))
        if outcome.code == "429":
            wait_s = outcome.retry_after_s or _QUOTA_PAUSE_S
            outcome = Outcome("deferred", "HTTP 429: the quota of deletions is used up", 0, wait_s, outcome.code)
            self._quota = now_ms + round(wait_s * 1000), outcome
        return outcome

    def _ingest(self, items: Sequence[Item]) -> Reply:
        """The older route, which takes a score's time from its envelope."""
        ids = [str(uuid.uuid4()) for _ in items]
        batch = [
            {"id": id_, "type": "score-create", "timestamp": item.ref, "body": msgspec.Raw(item.body)}
            for id_, item in zip(ids, items, strict=True)
        ]
        reply = self.sender.post(f"{self._root}/ingestion", encode_sorted({"batch": batch}), _results, JSON_HEADERS)
        if isinstance(reply, Outcome):
            return self.sender.safe(reply)
        errors = {error.id: self.sender.safe(_outcome_of(error)) for error in reply.errors}
        return [errors.get(id_, _ACCEPTED) for id_ in ids]


def _value(record: Feedback) -> tuple[dict[str, Any], str | None]:
    """The fields for the value, and the comment."""
    value, comment = record.value, record.comment
    if not isinstance(value, str):
        kind = "NUMERIC"
    elif record.feedback_type == "correction" and record.trace_id:
        kind = "CORRECTION"
    elif is_label(record) or not value:
        kind = "CATEGORICAL"
    else:
        kind = "TEXT"
        if len(units := value.encode("utf-16-le")) > 2 * _MAX_TEXT_CHARS:
            comment = with_comment(value, record)
            value = units[: 2 * _MAX_TEXT_CHARS - 2].decode("utf-16-le", "ignore") + "…"  # it counts as JavaScript does
    return {"dataType": kind, "value": value}, comment


def _target(entry: Entry, record: Feedback) -> dict[str, str | None]:
    target = target_of(record)
    if target.kind == "session":
        return {"sessionId": target.id}
    # A trace that came by OTLP has a hex id there. One that only Langfuse has may have a UUID.
    trace_id = record.trace_id if entry.derived else entry.dashed_trace_id or record.trace_id
    return {"traceId": trace_id, "observationId": record.span_id}


def _read_scores(response: httpx.Response, body: bytes) -> Outcome:
    if response.status_code == 202:
        return _ACCEPTED
    if response.status_code == 400 and b"received array" in body.lower():
        return Outcome("misdirected", "HTTP 400: an older self-hosted Langfuse needs `api: ingestion`")
    results = _results(response, body)
    if isinstance(results, Outcome):
        return results
    reasons = dict.fromkeys(error.message for error in results.errors if error.message)
    return acknowledgement(results.rejected or len(results.errors), "; ".join(reasons))


def _results(response: httpx.Response, body: bytes) -> _Results | Outcome:
    if not response.is_success:
        return failure(response, body)
    try:
        return msgspec.json.decode(body, type=_Results)
    except (ValueError, RecursionError):
        return _not_langfuse(response)


def _outcome_of(error: _Error) -> Outcome:
    status = _ERROR_STATUSES.get(error.status, "retryable")
    return Outcome(status, f"HTTP {error.status}: {error.message or 'no reason given'}", code=str(error.status))


def _read_deletion(response: httpx.Response, body: bytes) -> Outcome:
    if not response.is_success:
        return failure(response, body)
    return _ACCEPTED if response.status_code in (202, 204) else _not_langfuse(response)


def _not_langfuse(response: httpx.Response) -> Outcome:
    return Outcome("misdirected", f"HTTP {response.status_code}, but not a reply of Langfuse's API")
