"""The page's own operations. They change with the page, so they are no part of the public API."""

from itertools import pairwise
from typing import Annotated, Any

from msgspec import Meta

from otel_feedback.api.operation import Call, Operation
from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.ids import normal_span_id, normal_trace_id
from otel_feedback.model.limits import MAX_PER_PAGE
from otel_feedback.model.parsing import convert
from otel_feedback.model.responses import WriteResult
from otel_feedback.service.query import traces
from otel_feedback.service.review import dashboard, inbox, remarks

_Limit = Annotated[int, Meta(ge=1, le=MAX_PER_PAGE)]
_Edges = Annotated[list[Annotated[int, Meta(ge=0, le=2**53)]], Meta(min_length=3, max_length=401)]
_SELECTION = FILTER_TYPES | {"type": str, "edges": str}


def _session(call: Call) -> dict[str, Any]:
    return {"name": call.caller.name, "tenant": call.tenant, "scopes": sorted(call.caller.scopes)}


def _inbox(call: Call) -> inbox.Inbox:
    after, limit = (
        call.query.pop("after", None),
        convert(call.query.pop("limit", 25), _Limit, path="limit", strict=False),
    )
    return inbox.page(call.core, call.tenant, call.conditions(), after, limit)


def _selection(call: Call) -> dashboard.Selection:
    edges = convert(call.query.pop("edges", "").split(","), _Edges, path="edges", strict=False)
    if len(edges) % 2 == 0 or any(start >= end for start, end in pairwise(edges)):
        raise InvalidInput("expected rising times that bound an even number of buckets", "edges")
    return dashboard.Selection(call.query.pop("type", ""), call.conditions(), edges)


def _groups(call: Call) -> dashboard.Groups:
    by = call.query.pop("by", "")
    return dashboard.groups(call.core, call.tenant, _selection(call), by)


def _conversation(call: Call) -> traces.Conversation:
    trace_id, span_id = normal_trace_id(call.path["traceId"]), normal_span_id(call.query.get("spanId", ""))
    return traces.conversation(call.core, call.tenant, trace_id, span_id or None)


OPERATIONS = [
    Operation("GET", "/review/session", None, "Who is calling, and what they may do", _session, dict[str, Any]),
    Operation(
        "GET", "/review/inbox", "read", "Feedback by answer, the worst first", _inbox,
        inbox.Inbox, query=FILTER_TYPES | {"after": str, "limit": _Limit},
    ),
    Operation(
        "GET", "/review/summary", "read", "How much the inbox holds",
        lambda call: inbox.summary(call.core, call.tenant, call.conditions()), inbox.Summary, query=FILTER_TYPES,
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
        "GET", "/review/rating-choices", "read", "The values that a reviewer's rating may take",
        lambda call: {"values": remarks.rating_choices(call.core, call.tenant)}, dict[str, Any],
    ),
    Operation(
        "POST", "/review/remarks", "write", "Add a reviewer's rating, comment or correction",
        lambda call: remarks.add(call.core, call.tenant, call.caller.name, call.body), WriteResult, remarks.Remark,
    ),
]  # fmt: skip
