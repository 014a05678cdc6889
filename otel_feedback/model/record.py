"""The feedback record. Each field is declared here once; codecs, columns, filters and dimensions follow."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import msgspec

from otel_feedback.model.times import iso

EntityType = Literal[
    "agent",
    "scorer",
    "rag_ingestion",
    "trajectory",
    "input_processor",
    "input_step_processor",
    "output_processor",
    "output_step_processor",
    "tool_result_processor",
    "workflow_step",
    "tool",
    "mcp_server",
    "workflow_run",
    "memory",
    "classifier",
]
ReviewStatus = Literal["needs-review", "reviewed"]
LinkStatus = Literal["none", "pending", "linked", "ambiguous"]
Value = int | float | str
Kind = Literal["text", "list", "number"]
Context = dict[str, Any]
"""Values of context fields, by their Python names."""

EVALUATOR = "evaluator"
"""The source of a program's scores."""

ENTITY_TYPES = frozenset(get_args(EntityType))
REVIEW_STATUSES = frozenset(get_args(ReviewStatus))


class Wire(NamedTuple):
    """The log attribute that carries a field."""

    attribute: str


class ContextWire(NamedTuple):
    """Marks a field that rehydration may fill. Without a standard attribute it is `feedback.context.*`."""

    attribute: str | None = None
    is_fact: bool = False


class ServerSet(NamedTuple):
    """Marks a field that is worked out when a record is read. What a sender puts there is passed over."""

    is_indexed: bool = True


_ContextText = Annotated[str | None, ContextWire()]
_ContextEntityType = Annotated[EntityType | None, ContextWire()]
_FactNumber = Annotated[int | float | None, ContextWire(is_fact=True)]
_FactList = Annotated[list[str] | None, ContextWire(is_fact=True)]


class Feedback(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """One piece of feedback: Mastra's 38 fields, then ours. Nothing stored depends on their order."""

    feedback_id: Annotated[str, Wire("feedback.id")]
    timestamp: datetime
    feedback_type: Annotated[str, Wire("gen_ai.evaluation.name")]
    value: Value
    trace_id: Annotated[str | None, Wire("feedback.trace_id")] = None
    span_id: Annotated[str | None, Wire("feedback.span_id")] = None
    feedback_source: Annotated[str, Wire("feedback.source")] = ""
    source: Annotated[str, ServerSet(is_indexed=False)] = ""  # Mastra's old name for feedback_source
    comment: Annotated[str | None, Wire("gen_ai.evaluation.explanation")] = None
    feedback_user_id: Annotated[str | None, Wire("feedback.author.id")] = None
    source_id: Annotated[str | None, Wire("feedback.source_id")] = None
    review_status: ReviewStatus = "needs-review"
    metadata: Annotated[dict[str, Any] | None, Wire("feedback.metadata")] = None
    scope: Annotated[dict[str, Any] | None, Wire("feedback.context.scope")] = None
    tags: Annotated[list[str] | None, ContextWire("feedback.tags")] = None

    entity_type: _ContextEntityType = None
    entity_id: _ContextText = None
    entity_name: _ContextText = None
    entity_version_id: _ContextText = None
    parent_entity_type: _ContextEntityType = None
    parent_entity_id: _ContextText = None
    parent_entity_name: _ContextText = None
    parent_entity_version_id: _ContextText = None
    root_entity_type: _ContextEntityType = None
    root_entity_id: _ContextText = None
    root_entity_name: _ContextText = None
    root_entity_version_id: _ContextText = None
    user_id: Annotated[str | None, ContextWire("user.id")] = None
    organization_id: _ContextText = None
    resource_id: _ContextText = None
    run_id: _ContextText = None
    session_id: Annotated[str | None, ContextWire("session.id")] = None
    thread_id: Annotated[str | None, ContextWire("gen_ai.conversation.id")] = None
    request_id: _ContextText = None
    environment: Annotated[str | None, ContextWire("deployment.environment.name")] = None
    service_name: _ContextText = None
    execution_source: _ContextText = None
    experiment_id: _ContextText = None

    link_status: Annotated[LinkStatus, ServerSet()] = "none"
    message_id: Annotated[str | None, ContextWire("feedback.message.id")] = None
    model: _ContextText = None
    updated_at: Annotated[datetime | None, ServerSet()] = None
    label: Annotated[str | None, Wire("gen_ai.evaluation.score.label")] = None  # beside a number
    revision: Annotated[str | None, ServerSet(is_indexed=False)] = None
    reviewed_by: Annotated[str | None, ServerSet()] = None
    duration_ms: _FactNumber = None
    input_tokens: _FactNumber = None
    output_tokens: _FactNumber = None
    cost: _FactNumber = None
    tools: _FactList = None
    failed_tools: _FactList = None
    documents: _FactList = None


class Field(NamedTuple):
    name: str  # in Python, SQL and protobuf
    json_name: str
    type: Any
    kind: Kind | None  # a field with a kind has a column in each store, a filter and a dimension
    attribute: str | None = None
    is_context: bool = False
    is_fact: bool = False  # context that is measured from the whole answer
    is_server_set: bool = False


def _kind(hint: Any) -> Kind | None:
    members = {hint} if get_origin(hint) is Literal else set(get_args(hint) or [hint]) - {type(None)}
    if all(member is str or get_origin(member) is Literal for member in members):
        return "text"
    if members <= {int, float}:
        return "number"
    return "list" if members == {list[str]} else None


def _describe(name: str, json_name: str, hint: Any) -> Field:
    hint, mark = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
    field = Field(name, json_name, hint, _kind(hint))
    match mark:
        case ContextWire(attribute, is_fact):
            return field._replace(attribute=attribute or f"feedback.context.{name}", is_context=True, is_fact=is_fact)
        case Wire(attribute):
            return field._replace(attribute=attribute)
        case ServerSet(is_indexed):
            return field._replace(kind=field.kind if is_indexed else None, is_server_set=True)
    return field


_HINTS = get_type_hints(Feedback, include_extras=True)
FIELDS = {
    name: _describe(name, json_name, _HINTS[name])
    for name, json_name in zip(Feedback.__struct_fields__, Feedback.__struct_encode_fields__, strict=True)
}
FIELDS_BY_JSON_NAME = {field.json_name: field for field in FIELDS.values()}
CONTEXT_FIELDS = tuple(name for name, field in FIELDS.items() if field.is_context)
FACT_FIELDS = tuple(name for name, field in FIELDS.items() if field.is_fact)
TEXT_FIELDS, LIST_FIELDS, NUMBER_FIELDS = (
    tuple(name for name, field in FIELDS.items() if field.kind == kind) for kind in get_args(Kind)
)
DERIVABLE_FIELDS = frozenset((*CONTEXT_FIELDS, "trace_id", "span_id", "metadata"))
"""What a trace can add to a record. Of `metadata`, single keys."""


def conversation_of(record: Feedback) -> str | None:
    """Many libraries have only a session id."""
    return record.thread_id or record.session_id


def to_json_object(record: Feedback) -> dict[str, Any]:
    """The record as the API gives it: every key present, an unset one null."""
    fields = dict(zip(FIELDS_BY_JSON_NAME, msgspec.structs.astuple(record), strict=True))
    fields["timestamp"] = iso(record.timestamp)
    fields["updatedAt"] = record.updated_at and iso(record.updated_at)
    return fields


def as_text(value: Any) -> str | None:
    """A value or a metadata value as filters and groups see it: text as it is, the rest as JSON."""
    if value is None or isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    return msgspec.json.encode(value, order="deterministic").decode()
