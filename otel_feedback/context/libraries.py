"""Where each instrumentation library keeps context. Supporting another one means adding rows here.

Keys are in order of preference. A tuple is an attribute that holds JSON, then the path inside it.
"""

from otel_feedback.model.record import ENTITY_TYPES

Key = str | tuple[str, ...]

# A span's role is an entity type, or one of these.
MODEL_CALL = "model_call"
CHAIN = "chain"  # a workflow where it is outermost, else a step
ASIDE = "aside"  # no entity, and its model calls are not the answer
PLAIN = "plain"

MASTRA_TYPE = "mastra.span.type"
_VERCEL_CALLS = {
    "ai.generateText": "doGenerate",
    "ai.streamText": "doStream",
    "ai.generateObject": "doGenerate",
    "ai.streamObject": "doStream",
}
ROLES: dict[str, dict[str, str]] = {
    "feedback.context.entity_type": {name: name for name in sorted(ENTITY_TYPES)},
    MASTRA_TYPE: {
        "agent_run": "agent",
        "workflow_run": "workflow_run",
        "workflow_step": "workflow_step",
        **dict.fromkeys(("tool_call", "mcp_tool_call", "provider_tool_call", "client_tool_call"), "tool"),
        "scorer_run": "scorer",
        "rag_ingestion": "rag_ingestion",
        "memory_operation": "memory",
        "processor_run": ASIDE,
        "model_inference": MODEL_CALL,
    },
    "openinference.span.kind": {
        "agent": "agent",
        "tool": "tool",
        "chain": CHAIN,
        "llm": MODEL_CALL,
        "evaluator": "scorer",
        **dict.fromkeys(("guardrail", "retriever", "reranker", "embedding"), ASIDE),
    },
    "langfuse.observation.type": {
        "agent": "agent",
        "tool": "tool",
        "chain": CHAIN,
        "generation": MODEL_CALL,
        "evaluator": "scorer",
        **dict.fromkeys(("guardrail", "retriever", "embedding"), ASIDE),
    },
    "traceloop.span.kind": {
        "agent": "agent",
        "tool": "tool",
        "workflow": "workflow_run",
        "task": "workflow_step",
    },
    "gen_ai.operation.name": {
        "invoke_agent": "agent",
        "invoke_workflow": "workflow_run",
        "execute_tool": "tool",
        **dict.fromkeys(("chat", "text_completion", "generate_content"), MODEL_CALL),
        **dict.fromkeys(("embeddings", "retrieval", "rerank"), ASIDE),
        **dict.fromkeys(("agent_step", "create_agent"), PLAIN),
    },
    "ai.operationId": {
        **{call.lower(): "agent" for call in _VERCEL_CALLS},
        **{f"{call}.{step}".lower(): MODEL_CALL for call, step in _VERCEL_CALLS.items()},
        "ai.toolcall": "tool",
        **dict.fromkeys(("ai.embed", "ai.embedmany", "ai.rerank"), ASIDE),
    },
    "llm.request.type": {"chat": MODEL_CALL, "completion": MODEL_CALL, "embedding": ASIDE, "rerank": ASIDE},
}
"""By attribute, the role that each value (in lower case) gives. The first to give one decides."""

MODEL_CALL_KEYS = frozenset(("gen_ai.request.model", "gen_ai.response.model", "llm.model_name"))
"""A span with no stated role that has one of these is a model call."""

REQUEST_MODEL = "gen_ai.request.model"
OPERATION = "gen_ai.operation.name"
"""By convention a span's name is this, a space and the entity's name."""

ANY_ENTITY: dict[str, tuple[Key, ...]] = {
    "entity_id": ("feedback.context.entity_id",),
    "entity_name": ("feedback.context.entity_name", "traceloop.entity.name"),
}
ENTITIES: dict[str, dict[str, tuple[Key, ...]]] = {
    "agent": {
        "entity_id": ("gen_ai.agent.id",),
        "entity_name": ("gen_ai.agent.name", "agent.name", "agent_name", "ai.telemetry.functionId"),
        "entity_version_id": ("gen_ai.agent.version",),
    },
    "tool": {"entity_name": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")},
    "workflow_run": {"entity_name": ("gen_ai.workflow.name",)},
    "workflow_step": {"entity_id": ("mastra.workflow_step.step_id",)},
}
"""What names a span of each entity type. With none of these, the name is the span's."""


def _app_metadata(camel: str, snake: str) -> tuple[Key, ...]:
    """The usual spellings in libraries that pass the application's own keys through."""
    return (
        f"mastra.metadata.{camel}",
        f"traceloop.association.properties.{snake}",
        f"ai.settings.context.{camel}",
        f"ai.telemetry.metadata.{camel}",
        f"langsmith.metadata.{snake}",
    )


RESPONSE_MODEL: tuple[Key, ...] = (
    "gen_ai.response.model",
    "ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
)
RESPONSE_ID: tuple[Key, ...] = ("gen_ai.response.id", "ai.response.id", ("output.value", "id"))
CONTEXT: dict[str, tuple[Key, ...]] = {
    "user_id": (
        "enduser.id",
        "langfuse.user.id",
        "llm.user",
        *_app_metadata("userId", "user_id"),
        ("metadata", "user_id"),
    ),
    "session_id": ("langfuse.session.id", *_app_metadata("sessionId", "session_id")),
    "thread_id": _app_metadata("threadId", "thread_id"),
    "organization_id": ("mastra.metadata.organizationId",),
    "resource_id": ("mastra.metadata.resourceId",),
    "run_id": ("mastra.metadata.runId", "gen_ai.agent.call.id"),
    "request_id": ("mastra.metadata.requestId",),
    "experiment_id": ("mastra.metadata.experimentId", "langfuse.experiment.id"),
    "execution_source": ("mastra.metadata.source",),
    "entity_version_id": ("mastra.metadata.entityVersionId", "langfuse.version"),
    "environment": ("deployment.environment", "langfuse.environment", "mastra.metadata.environment"),
    "service_name": ("service.name",),
    "tags": (
        "tag.tags",
        "langfuse.trace.tags",
        "mastra.tags",
        "logfire.tags",
        "ai.settings.context.tags",
        "ai.telemetry.metadata.tags",
    ),
    "model": (
        "gen_ai.request.model",
        "ai.model.id",
        ("llm.invocation_parameters", "model"),
        ("llm.invocation_parameters", "model_name"),
        "model_name",
        *RESPONSE_MODEL,
    ),
    "message_id": (),
}
"""Fields that a span passes on to its descendants. A field's own log attribute comes before these keys."""
