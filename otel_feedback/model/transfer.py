"""The lines of an export. Each is the record as the API gives it, plus the `_state` that makes it lossless."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Action, Derived, Entry, Review, deletion, take_derived_metadata
from otel_feedback.model.ids import dashed
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import (
    DERIVABLE_FIELDS,
    FIELDS,
    Context,
    Feedback,
    LinkStatus,
    ReviewStatus,
    to_json_object,
)
from otel_feedback.model.requests import Request, read_feedback
from otel_feedback.model.responses import Rejected, Response
from otel_feedback.model.times import EPOCH, NS_PER_MS, from_ms, to_ms
from otel_feedback.model.validation import check_id, check_size

TrainingFormat = Literal["sft", "dpo", "kto"]
ExportFormat = Literal["jsonl", "csv", "parquet", "dataset", "sft", "dpo", "kto"]
STATE = "_state"
MAX_IMPORT_BATCH = 10_000

_DERIVABLE = {FIELDS[name].json_name: name for name in DERIVABLE_FIELDS}
_REQUIRED = {"feedbackId": "", "timestamp": EPOCH, "feedbackType": "", "value": 0}
_STATUS: Any = ReviewStatus
_Version = Annotated[int, Meta(ge=0, le=2**63 - 1)]  # written as text, or JavaScript and jq would round it


class ImportRequest(Request):
    records: Annotated[list[dict[str, Any]], Meta(max_length=MAX_IMPORT_BATCH)]


class Imported(Response):
    changed: int
    unchanged: int  # already stored, outranked by what is stored, or on something deleted
    rejected: list[Rejected]


class TrainingCounts(Response):
    rows: int
    left_out: dict[str, int]  # answers, by reason


class RehydrateRequest(Request):
    after: str = "0"


class Rehydrated(Response):
    checked: int
    changed: int
    remaining: int
    cursor: str


class _Derived(msgspec.Struct, gc=False):
    fields: list[str]
    version: _Version = 0
    link: LinkStatus = "linked"
    partial: bool = False
    metadata: list[str] = []  # the keys that were derived


class _Review(msgspec.Struct, array_like=True, gc=False):
    version: _Version
    status: ReviewStatus
    revision: str = ""
    reviewer: str = ""


class _State(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    version: _Version
    action: Action = "create"
    provided: bool = False
    expired: bool = False
    superseded: bool = False
    redated: list[tuple[_Version, _Version]] = []
    review: _Review | None = None
    dashed_trace_id: str | None = None
    derived: _Derived | None = None
    relay: dict[str, Any] | None = None


def to_line(entry: Entry) -> dict[str, Any]:
    state: dict[str, Any] = {"version": str(entry.version), "action": entry.action}
    if entry.provided:
        state["provided"] = True
    if entry.expired:
        state["expired"] = True
    if entry.superseded:
        state["superseded"] = True
    if entry.redated:
        state["redated"] = [(str(sent), str(counted)) for sent, counted in entry.redated.items()]
    if review := entry.review:
        state["review"] = str(review.version), review.status, review.revision, review.reviewer
    if entry.dashed_trace_id:
        state["dashed_trace_id"] = entry.dashed_trace_id
    if derived := entry.derived:
        fields = sorted(FIELDS[name].json_name for name in derived.context.keys() & DERIVABLE_FIELDS - {"metadata"})
        state["derived"] = {
            "fields": fields,
            "version": str(derived.version),
            "link": derived.link,
            "partial": derived.partial,
        }
        if metadata := derived.context.get("metadata"):
            state["derived"]["metadata"] = list(metadata)
    if entry.relay:
        state["relay"] = {FIELDS[name].json_name: text for name, text in sorted(entry.relay.items())}
    line: dict[str, Any] = to_json_object(entry.record()) if entry.sent else {"feedbackId": entry.id}
    line[STATE] = state
    return line


def from_line(line: dict[str, Any], now_ns: int) -> Entry:
    """The write in a line. One without `_state` is a create, dated by its own time."""
    fields = {name: value for name, value in line.items() if value is not None}
    feedback_id = convert(fields.get("feedbackId"), str, path="feedbackId")
    status = convert(fields.pop("reviewStatus", "needs-review"), _STATUS, path="reviewStatus")
    if STATE not in fields:
        sent = read_feedback(fields, from_ms(now_ns // NS_PER_MS))
        version = min(to_ms(sent.timestamp) * NS_PER_MS, now_ns)
        reviewer = convert(fields.get("reviewedBy", ""), str, path="reviewedBy")
        review = Review(version, "reviewed", reviewer=reviewer) if status == "reviewed" else None
        return Entry(feedback_id, version, "create", sent, review=review, dashed_trace_id=dashed(fields.get("traceId")))

    state = convert(fields.pop(STATE), _State, path=STATE, strict=False)
    if state.action == "delete":
        check_id(feedback_id, "feedbackId")
        entry = deletion(feedback_id, state.version, expired=state.expired)
        entry.superseded = state.superseded
    else:
        entry = Entry(feedback_id, state.version, state.action, provided=state.provided)
        if found := state.derived:
            context = _context({name: fields.pop(name) for name in found.fields if name in fields})
            entry.derived = Derived(context, found.version, found.link, imported=True, partial=found.partial)
        if state.relay:
            entry.relay = _context({name: fields.pop(name, text) for name, text in state.relay.items()})
        entry.sent = read_feedback(fields, from_ms(min(state.version, now_ns) // NS_PER_MS))
        if found and entry.derived:
            take_derived_metadata(entry.sent, found.metadata, entry.derived.context)
        entry.dashed_trace_id = dashed(state.dashed_trace_id)
    entry.redated = dict(state.redated) or None
    entry.review = Review(*msgspec.structs.astuple(state.review)) if state.review else None
    return entry


def _context(fields: dict[str, Any]) -> Context:
    if unknown := fields.keys() - _DERIVABLE.keys():
        raise InvalidInput(f"{min(unknown)!r} is not a context field", STATE)
    check_size(len(msgspec.json.encode(fields)))
    convert(_REQUIRED | fields, Feedback)
    return {_DERIVABLE[name]: value for name, value in fields.items() if value is not None}
