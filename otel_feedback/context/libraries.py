"""Where each instrumentation library keeps context. Supporting another one means adding rows here.

Keys are in order of preference. A tuple is an attribute that holds JSON, then the path inside it.
"""

import re

from otel_feedback.model.record import ENTITY_TYPES

Key = str | tuple[str, ...]

# A span's role is an entity type, or one of these.
MODEL_CALL = "model_call"
CHAIN = "chain"  # a workflow where it is outermost, else a step
ASIDE = "aside"  # no entity, and its model calls are not the answer
RETRIEVER = "retriever"  # likewise, and it finds documents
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
        "retriever": RETRIEVER,
        **dict.fromkeys(("guardrail", "reranker", "embedding"), ASIDE),
    },
    "langsmith.span.kind": {
        "chain": CHAIN,
        "llm": MODEL_CALL,
        "tool": "tool",
        "retriever": RETRIEVER,
        "embedding": ASIDE,
    },
    "mlflow.spanType": {
        "agent": "agent",
        "tool": "tool",
        "chain": CHAIN,
        "workflow": "workflow_run",
        "task": "workflow_step",
        **dict.fromkeys(("llm", "chat_model"), MODEL_CALL),
        "evaluator": "scorer",
        "memory": "memory",
        "retriever": RETRIEVER,
        **dict.fromkeys(("guardrail", "reranker", "embedding"), ASIDE),
    },
    "langfuse.observation.type": {
        "agent": "agent",
        "tool": "tool",
        "chain": CHAIN,
        "generation": MODEL_CALL,
        "evaluator": "scorer",
        "retriever": RETRIEVER,
        **dict.fromkeys(("guardrail", "embedding"), ASIDE),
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
        **dict.fromkeys(("retrieval", "retriever"), RETRIEVER),
        **dict.fromkeys(("embeddings", "embedding", "aembedding", "rerank", "arerank", "guardrail"), ASIDE),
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

SEARCH_STEP = "vector_db_retrieve"
"""The operation of a LangChain retriever, which OpenLLMetry marks as a task."""
HAYSTACK_TYPE = "haystack.component.type"
HAYSTACK_ROLES = {"Agent": "agent", "Generator": MODEL_CALL, "Retriever": RETRIEVER, "Embedder": ASIDE, "Ranker": ASIDE}
"""By how the name of the component's class ends."""
ROLE_OF_NAME = {
    "haystack.pipeline.run": CHAIN,
    "haystack.async_pipeline.run": CHAIN,
    "haystack.agent.run": "agent",
    "haystack.agent.step.llm": MODEL_CALL,
    "haystack.agent.step.tool": "tool",
    "function_tool": "tool",  # LiveKit's
}
"""Spans that no attribute marks."""
NOT_A_CALL = "._prepare_chat_with_tools"
"""How the name ends of a span that LlamaIndex marks as a model call, though it only builds the request."""

MODEL_CALL_KEYS = frozenset(("gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "mlflow.llm.model"))
"""A span with no stated role that has one of these is a model call."""

WRAPPER_NAME = re.compile(
    r"Agent workflow|LangGraph(\.workflow)?|RunnableSequence|AgentExecutor|Pipeline\.run(_async)?|haystack\.[a-z_.]+"
    r"|.*\.kickoff(_async)?|(Function|ReAct|CodeAct|Code|ToolCalling)?Agent(Workflow)?\.run"
)
"""Names that frameworks give to the span around an agent's run."""
RANDOM_ID = re.compile(r"[-_:. ]?(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,})", re.IGNORECASE)
"""Taken out of an entity's name, or each run would be a group of its own."""
INNER_AGENT: tuple[Key, ...] = (("metadata", "lc_agent_name"), "langsmith.metadata.lc_agent_name")
"""Where LangChain, which has no span for an agent, names it on a model call."""
AGENT_STEP = ".run_agent_step"
AGENT_IN_STEP = re.compile(r"current_agent_name='([^'\\]{1,200})'")
"""Likewise LlamaIndex, in the input of the step that calls the model."""
MLFLOW_MARK = "mlflow.traceRequestId"
"""A span with this attribute has each of its values written as JSON."""

REQUEST_MODEL = "gen_ai.request.model"
OPERATION = "gen_ai.operation.name"
"""By convention a span's name is this, a space and the entity's name."""

ANY_ENTITY: dict[str, tuple[Key, ...]] = {
    "entity_id": ("feedback.context.entity_id",),
    "entity_name": ("feedback.context.entity_name", "traceloop.entity.name", "haystack.component.name"),
}
ENTITIES: dict[str, dict[str, tuple[Key, ...]]] = {
    "agent": {
        "entity_id": ("gen_ai.agent.id",),
        "entity_name": ("gen_ai.agent.name", "agent.name", "agent_name", "ai.telemetry.functionId"),
        "entity_version_id": ("gen_ai.agent.version",),
    },
    "tool": {
        "entity_name": (
            "gen_ai.tool.name",
            "tool.name",
            "ai.toolCall.name",
            "haystack.tool.name",
            "lk.function_tool.name",
        )
    },
    "workflow_run": {"entity_name": ("gen_ai.workflow.name",)},
    "workflow_step": {"entity_id": ("mastra.workflow_step.step_id",)},
}
"""What names a span of each entity type. With none of these, the name is the span's."""
CREW_AGENT = ("crew_key", "graph.node.id")
"""On an agent's span with the first attribute, the second is its name."""
METADATA_PREFIXES = (
    "mastra.metadata.",
    "traceloop.association.properties.",
    "ai.settings.context.",
    "ai.telemetry.metadata.",
    "langsmith.metadata.",
    "langfuse.trace.metadata.",
    "langfuse.observation.metadata.",
    "metadata.",
)
"""Under these, and in the JSON attribute `metadata`, libraries pass on the application's own keys."""


def _app_metadata(camel: str, snake: str) -> tuple[Key, ...]:
    """Each library's usual spelling of an application's key. Ingest looks for each on every span, so they are few."""
    return (
        f"mastra.metadata.{camel}",
        f"traceloop.association.properties.{snake}",
        f"ai.settings.context.{camel}",
        f"ai.telemetry.metadata.{camel}",
        f"langsmith.metadata.{snake}",
    )


def _json_metadata(camel: str, snake: str) -> tuple[Key, ...]:
    return ("metadata", snake), ("metadata", camel), ("metadata", f"langfuse_{snake}")


_HAYSTACK_OUTPUTS = ("haystack.agent.step.llm.output", "haystack.component.output")
_HAYSTACK_REPLY = ("replies", "0", "meta")
RESPONSE_MODEL: tuple[Key, ...] = (
    "gen_ai.response.model",
    "ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
    "mlflow.llm.model",
    *((key, *_HAYSTACK_REPLY, "model") for key in _HAYSTACK_OUTPUTS),
)
RESPONSE_ID: tuple[Key, ...] = ("gen_ai.response.id", "ai.response.id", ("output.value", "id"))
CONTEXT: dict[str, tuple[Key, ...]] = {
    "user_id": (
        "enduser.id",
        "langfuse.user.id",
        *(f"{prefix}{name}" for prefix in METADATA_PREFIXES for name in ("userId", "user_id")),
        *_json_metadata("userId", "user_id"),
        "metadata.user_api_key_end_user_id",
        # What the application told the model's provider.
        "llm.user",
        "gen_ai.user",
        "gen_ai.request.user",
        "litellm.end_user.id",
        ("llm.invocation_parameters", "user"),
        ("llm.invocation_parameters", "safety_identifier"),
        ("llm.invocation_parameters", "metadata", "user_id"),
    ),
    "session_id": (
        "langfuse.session.id",
        *_app_metadata("sessionId", "session_id"),
        *_json_metadata("sessionId", "session_id"),
        "gcp.vertex.agent.session_id",
    ),
    "thread_id": _app_metadata("threadId", "thread_id"),
    "organization_id": ("mastra.metadata.organizationId",),
    "resource_id": ("mastra.metadata.resourceId",),
    "run_id": ("mastra.metadata.runId", "gen_ai.agent.call.id"),
    "request_id": ("mastra.metadata.requestId",),
    "experiment_id": ("mastra.metadata.experimentId", "langfuse.experiment.id"),
    "execution_source": ("mastra.metadata.source",),
    "entity_version_id": ("mastra.metadata.entityVersionId", "langfuse.version", "llm.prompt_template.version"),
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


def _usage(*names: str) -> tuple[Key, ...]:
    """Where libraries keep a provider's own account of usage, in which a count has one of these names."""
    places = [
        ("mlflow.chat.tokenUsage",),
        ("langfuse.observation.usage_details",),
        *((key, *_HAYSTACK_REPLY, "usage") for key in _HAYSTACK_OUTPUTS),
    ]
    return tuple((*place, name) for place in places for name in names)


USAGE: dict[str, tuple[Key, ...]] = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
        "gen_ai.aggregated_usage.input_tokens",
        *_usage("input_tokens", "prompt_tokens", "input"),
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
        "gen_ai.aggregated_usage.output_tokens",
        *_usage("output_tokens", "completion_tokens", "output"),
    ),
    "cost": (
        "gen_ai.usage.cost",
        "gen_ai.cost.total_cost",
        "llm.cost.total",
        "litellm.cost.total",
        "operation.cost",
        ("langfuse.observation.cost_details", "total"),
        ("mlflow.llm.cost", "total_cost"),
    ),
}
ERROR_TYPE = "error.type"
