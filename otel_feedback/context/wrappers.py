"""Frameworks put spans of their own around an agent's run. Feedback is about the agent inside."""

from itertools import islice, takewhile

from otel_feedback.context import libraries
from otel_feedback.context.conventions import INNER_AGENT, read_entity, read_named_agent
from otel_feedback.context.tree import Node, ancestry
from otel_feedback.model.record import Context

_MAX_WRAPPED = 64  # spans between a wrapper and its model call


def wrapped_agent(nodes: dict[str, Node], node: Node, entity: Context) -> Context | None:
    """The agent that answered, if this run, which states `entity`, is only a wrapper around it."""
    is_nameless = has_stock_name(entity) or (node.role == "agent" and _is_bare(node, entity))
    if not is_nameless and node.role != "workflow_run":
        return None
    if not (node.answer_id and node.answer_rank[0]):
        # While it runs the agent's name may yet come, and one that was sent with the feedback would outrank it.
        return {} if has_stock_name(entity) and not node.span.end_unix_nano else None
    path = list(islice(takewhile(lambda inner: inner is not node, ancestry(nodes[node.answer_id])), _MAX_WRAPPED))
    for inner in reversed(path):
        if inner.role == "agent":
            agent = read_entity("agent", inner.span.name, inner.span.attributes, inner.present)
            if "entity_name" in agent and not has_stock_name(agent):
                # ADK names its workflow after the agent.
                return agent if is_nameless or agent["entity_name"] == entity.get("entity_name") else None
    name = _agent_without_span(path) if is_nameless else None
    if name:
        return {"entity_type": "agent", "entity_name": name}
    return {"entity_type": "agent"} if node.role == "agent" and has_stock_name(entity) else None


def has_stock_name(entity: Context) -> bool:
    return bool(libraries.WRAPPER_NAME.fullmatch(entity.get("entity_name", "")))


def _is_bare(node: Node, entity: Context) -> bool:
    """The OpenAI Agents SDK marks its whole run as an agent too, but with no agent's name and no content."""
    attributes = node.span.attributes
    return "entity_name" not in entity or (
        "openinference.span.kind" in node.present
        and not ("input.value" in attributes or "output.value" in attributes)
        and not read_named_agent(attributes, node.present)
    )


def _agent_without_span(path: list[Node]) -> str | None:
    for step in path:
        if step.span.name.endswith(libraries.AGENT_STEP):
            named = libraries.AGENT_IN_STEP.search(str(step.span.attributes.get("input.value")))
            return named[1] if named else None
    return INNER_AGENT.read(path[0].span.attributes, path[0].present).get("entity_name")
