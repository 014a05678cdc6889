"""The page's own operations. They change with the page, so they are no part of the public API."""

from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from otel_feedback.api.operation import Call, Operation
from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.limits import MAX_PER_PAGE
from otel_feedback.model.parsing import convert
from otel_feedback.model.responses import WriteResult
from otel_feedback.service.query import traces
from otel_feedback.service.review import dashboard, inbox, records, remarks
from otel_feedback.service.review.presence import Presence, Visit

_Limit = Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)]
_Edges = Annotated[list[Annotated[int, Meta(ge=-(2**53), le=2**53)]], Meta(min_length=3, max_length=401)]
_FILTERS = FILTER_TYPES | {"evaluator": Literal["true", "false", "any"]}
_PAGE = _FILTERS | {"after": str, "limit": _Limit}
_SELECTION = _FILTERS | {"type": str, "edges": str}
_SAY_WHOSE = ("evaluator", "feedbackSource", "source", "feedbackId", "disagreement")


def _session(call: Call) -> dict[str, Any]:
    caller, labels = call.caller, remarks.label_choices(call.core)
    return {"name": caller.name, "tenant": call.tenant, "scopes": sorted(caller.scopes), "labels": labels}


def _choose_authors(call: Call) -> bool:
    """Evaluators' records are left out unless a filter says whose are meant. Returns whether they are."""
    if not any(name in call.query for name in _SAY_WHOSE):
        call.query["evaluator"] = "false"
    elif call.query.get("evaluator") == "any":
        del call.query["evaluator"]
    return call.query.get("evaluator") == "false"


def _inbox(call: Call) -> inbox.Inbox:
    after, limit = call.query.pop("after", None), call.query.pop("limit", 25)
    limit, people_only = convert(limit, _Limit, path="limit", strict=False), _choose_authors(call)
    page = inbox.page(call.core, call.tenant, call.conditions(), after, limit, call.body or inbox.OnScreen())
    return replace(page, people_only=people_only)


def _summary(call: Call) -> inbox.Summary:
    _choose_authors(call)
    return inbox.summary(call.core, call.tenant, call.conditions())


def _selection(call: Call) -> dashboard.Selection:
    edges = convert(call.query.pop("edges", "").split(","), _Edges, path="edges", strict=False)
    if len(edges) % 2 == 0 or any(start >= end for start, end in pairwise(edges)):
        raise InvalidInput("expected rising times that bound an even number of buckets", "edges")
    _choose_authors(call)
    name, source = call.query.pop("type", ""), call.query.pop("feedbackSource", None)
    return dashboard.Selection(name, source, call.conditions(), edges)


def _groups(call: Call) -> dashboard.Groups:
    by = call.query.pop("by", "")
    return dashboard.groups(call.core, call.tenant, _selection(call), by)


def _conversation(call: Call) -> traces.Conversation:
    trace_id, span_id = normal_trace_id(call.path["traceId"]), normal_span_id(call.query.get("spanId", ""))
    return traces.conversation(call.core, call.tenant, trace_id, span_id or None)


def _trace_size(call: Call) -> dict[str, int | None]:
    trace_id = normal_trace_id(call.path["traceId"])
    with call.core.store.read(call.tenant) as reader:
        return {"bytes": reader.trace_sizes([trace_id]).get(trace_id)}


def _visit(presence: Presence, call: Call) -> dict[str, list[str]]:
    return presence.visit(call.tenant, call.caller.name, call.body)


OPERATIONS = [
    Operation("GET", "/review/session", None, "Who is calling, and what they may do", _session, dict[str, Any]),
    Operation("GET", "/review/inbox", "read", "Feedback by answer, the worst first", _inbox, inbox.Inbox, query=_PAGE),
    Operation(
        "POST", "/review/inbox", "read", "The same, for a reader who has some of it", _inbox,
        inbox.Inbox, inbox.OnScreen, query=_PAGE,
    ),
    Operation("GET", "/review/summary", "read", "How much the inbox holds", _summary, inbox.Summary, query=_FILTERS),
    Operation(
        "POST", "/review/presence", "read", "Say which item is open, and learn who has the others",
        partial(_visit, Presence()), dict[str, list[str]], Visit,
    ),
    Operation(
        "GET", "/review/overview", "read", "One type's trend and distribution",
        lambda call: dashboard.overview(call.core, call.tenant, _selection(call)), dashboard.Overview, query=_SELECTION,
    ),
    Operation(
        "GET", "/review/groups", "read", "One type's largest groups", _groups,
        dashboard.Groups, query=_SELECTION | {"by": str},
    ),
    Operation(
        "GET", "/review/conversation/{traceId}", "read", "A trace's conversation and the turns before it",
        _conversation, traces.Conversation, query={"spanId": str},
    ),
    Operation(
        "GET", "/review/trace-feedback/{traceId}", "read", "The feedback on a trace",
        lambda call: records.on_trace(call.core, call.tenant, normal_trace_id(call.path["traceId"])),
        records.TraceFeedback,
    ),
    Operation(
        "GET", "/review/trace-size/{traceId}", "read", "A trace's stored size, which grows as spans arrive",
        _trace_size, dict[str, int | None],
    ),
    Operation(
        "GET", "/review/correctable", "read", "An answer's text and its latest correction",
        lambda call: remarks.correctable(call.core, call.tenant, convert(call.query, remarks.Target)),
        remarks.Correctable, query=dict.fromkeys(("traceId", "spanId", "messageId", "threadId", "sessionId"), str),
    ),
    Operation(
        "GET", "/review/rating-choices", "read", "The values that a reviewer's rating may take",
        lambda call: {"values": remarks.rating_choices(call.core, call.tenant)}, dict[str, Any],
    ),
    Operation(
        "POST", "/review/remarks", ("review", "write"), "Add a reviewer's rating, label, comment or correction",
        lambda call: remarks.add(call.core, call.tenant, call.caller.name, call.body), WriteResult, remarks.Remark,
    ),
]  # fmt: skip
