"""The context that a trace gives to feedback on one of its spans. The SDK and the server both use this."""

from collections.abc import Iterable
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast

from otel_feedback.context.conventions import BUILT_IN, Conventions, read_entity, read_named_agent
from otel_feedback.context.libraries import CHAIN, MODEL_CALL, PLAIN
from otel_feedback.context.tree import Node, build_tree
from otel_feedback.model.entry import Derived
from otel_feedback.model.record import ENTITY_TYPES, Context
from otel_feedback.model.span_attributes import MESSAGE_ID, RESPONSE_ID, attribute_text
from otel_feedback.model.spans import Span

SpanT = TypeVar("SpanT", bound=Span, covariant=True)
ReadResources = dict[int, tuple[object, Context, Context]]
"""What each resource says, by its `id`. Traces that have the same resource objects may share one."""
_RUNS = frozenset(("agent", "workflow_run", CHAIN))
_ENTITY_FIELDS = ("entity_type", "entity_id", "entity_name", "entity_version_id")
_PARENT_FIELDS = {name: f"parent_{name}" for name in _ENTITY_FIELDS}
_ROOT_FIELDS = {name: f"root_{name}" for name in _ENTITY_FIELDS}


class Answer(NamedTuple):
    """An answer that a trace served."""

    span_id: str
    start_unix_nano: int
    context: Context  # as `derive` gives it, without the facts


class AnswerNames(NamedTuple):
    """Every name by which feedback can mean one answer."""

    span_ids: frozenset[str]
    message_ids: frozenset[str]
    is_whole_trace: bool  # the trace's id alone means it too


class _Lineage(NamedTuple):
    """What a span and its ancestors say, the nearest winning. The dicts are shared: never change one."""

    built_in: Context
    mapped: Context
    entity: Context
    agent: Context  # the nearest one
    outermost: Node | None  # the first span with an entity, on the way down
    top: Span  # the highest ancestor that has arrived
    has_model: bool  # the span itself names one


class Trace(Generic[SpanT]):
    """A set of spans with distinct ids. Their order never matters, and each is read at most once."""

    def __init__(
        self, spans: Iterable[SpanT], conventions: Conventions, resources: ReadResources | None = None
    ) -> None:
        self._conventions = conventions
        self.nodes = build_tree(spans, conventions.keys)
        self._lineages: dict[Node, _Lineage] = {}
        self._own_contexts: dict[Node, Context] = {}
        self._resources = {} if resources is None else resources

    @property
    def spans(self) -> list[SpanT]:
        """In order of start time."""
        nodes = sorted(self.nodes.values(), key=lambda n: (n.span.start_unix_nano, n.depth, n.span.span_id))
        return [cast(SpanT, node.span) for node in nodes]

    def derive(self, span_id: str | None = None, message_id: str | None = None) -> Derived | None:
        """The context of the named span, else of the span with the message id, else of the trace.

        None while that span has not arrived.
        """
        node = self.target(span_id, message_id)
        if node is None:
            return None
        context = self._context(node)
        partial = self._lineage(node).top.parent_id is not None
        if not span_id and message_id:
            context["span_id"] = node.span.span_id
        elif not span_id and node.role in ENTITY_TYPES and node.role not in _RUNS and not _is_entry(node.span):
            # A stray tool or step knows the user and the session, but the feedback is not about it.
            context = {name: value for name, value in context.items() if "entity_" not in name}
        return Derived(context, len(self.nodes), partial=partial)

    def target(self, span_id: str | None = None, message_id: str | None = None) -> Node | None:
        if span_id:
            return self.nodes.get(span_id)
        return self._carriers.get(message_id) if message_id else self._default_target

    def context_of(self, span_id: str) -> Context:
        """Empty for a span that is not there."""
        node = self.nodes.get(span_id)
        return self._context(node) if node else {}

    def message_ids(self) -> set[str]:
        """The ids by which `derive` finds a span."""
        return set(self._carriers)

    def values(self, field: str) -> set[str]:
        """Every value that a context field has for any span."""
        found: set[str] = set()
        for node in self.nodes.values():
            if value := self._context(node).get(field):
                found.update(value if isinstance(value, list) else (value,))
        return found

    def people(self) -> set[tuple[str, str | None]]:
        """Every user named anywhere, with each organization that is named in the trace, or else with None."""
        lookup, named = self._conventions.people, set()
        for node in self.nodes.values():
            named |= lookup.read_all(node.span.attributes, node.present)
        for resource in {id(node.span.resource): node.span.resource for node in self.nodes.values()}.values():
            named |= lookup.read_all(resource, lookup.keys.intersection(resource))
        organizations = [text for field, text in named if field == "organization_id"]
        return {(text, other) for field, text in named if field == "user_id" for other in organizations or [None]}

    def answers(self) -> list[Answer]:
        """One for each marked message, else one for the trace. None where no agent or model took part."""
        marked = [node for node in self._marked if node.answer_id or node.role in ("agent", MODEL_CALL)]
        target = self._default_target
        if not marked and target and any(node.role in ("agent", MODEL_CALL) for node in self.nodes.values()):
            marked = [target]
        return [Answer(node.span.span_id, node.span.start_unix_nano, self._context(node)) for node in marked]

    def names(self, span_id: str | None = None, message_id: str | None = None) -> AnswerNames | None:
        """All the names of the answer that `derive` takes this target for. None while it has not arrived."""
        node = self.target(span_id, message_id)
        if node is None:
            return None
        names = self._names.get(node) or AnswerNames(frozenset((node.span.span_id,)), frozenset(), False)
        return names if span_id or message_id or names.is_whole_trace else AnswerNames(frozenset(), frozenset(), True)

    @cached_property
    def _marked(self) -> list[Node]:
        marked = (node for node in self._carriers.values() if MESSAGE_ID in node.present)
        by_text = {self._carriers.get(attribute_text("", node.span.attributes[MESSAGE_ID]) or "") for node in marked}
        return sorted(filter(None, by_text), key=lambda node: (-node.depth, node.finish))

    @cached_property
    def _names(self) -> dict[Node, AnswerNames]:
        target, owner = self._default_target, {}
        for head in [*self._marked, *filter(None, [target])]:
            call = self.nodes.get(head.answer_id, head)
            members, above = [head], head.parent
            if call not in owner:
                members += [call, self._lineage(call).outermost or head]
            while above and above.role in (PLAIN, *_RUNS) and above.answer_id == call.span.span_id:
                if self._sole_messages.get(above) == "" or above in owner:
                    break
                members.append(above)
                above = above.parent
            for member in members:
                owner.setdefault(member, owner.get(head, head))
        groups: dict[Node, tuple[set[Node], set[str]]] = {}
        for member, head in owner.items():
            groups.setdefault(head, (set(), set()))[0].add(member)
        for text, node in self._carriers.items():
            groups.setdefault(owner.get(node, node), ({node}, set()))[1].add(text)
        names = {}
        for nodes, texts in groups.values():
            whole = target in nodes and any(_is_entry(node.span) for node in nodes)
            shared = AnswerNames(frozenset(node.span.span_id for node in nodes), frozenset(texts), whole)
            names.update(dict.fromkeys(nodes, shared))
        return names

    @cached_property
    def _default_target(self) -> Node | None:
        """The root, unless it only wraps an agent or a workflow."""
        nodes = self.nodes.values()
        root = max((n for n in nodes if n.span.parent_id is None), key=_prominence, default=None)
        if root and root.role != PLAIN:
            return root
        runs = [node for node in nodes if node.role in _RUNS] or [
            node
            for node in nodes
            if node.role in (PLAIN, MODEL_CALL) and read_named_agent(node.span.attributes, node.present)
        ]
        if runs:
            return max(runs, key=_prominence)
        return root or max(nodes, key=lambda n: (-n.depth, n.role == MODEL_CALL, n.finish), default=None)

    @cached_property
    def _carriers(self) -> dict[str, Node]:
        """Where an id is on several spans, as baggage puts it, the outermost agent or workflow has it."""
        carriers: dict[str, Node] = {}
        ranked = sorted(self.nodes.values(), key=_prominence)
        for key in reversed(self._conventions.message_keys):
            for node in ranked:
                if key in node.present and (text := attribute_text(key, node.span.attributes[key])):
                    carriers[text] = node
        return carriers

    @cached_property
    def _sole_messages(self) -> dict[Node, str]:
        """For a span, the one message id on it or below it. Empty text where there are several."""
        sole: dict[Node, str] = {}
        for node in reversed(self.nodes.values()):
            if MESSAGE_ID in node.present and (text := attribute_text("", node.span.attributes[MESSAGE_ID])):
                sole[node] = text if sole.get(node, text) == text else ""
            if node in sole and node.parent:
                text = sole[node]
                sole[node.parent] = text if sole.get(node.parent, text) == text else ""
        return sole

    def _context(self, node: Node) -> Context:
        if MESSAGE_ID in node.present and node.answer_id and not self._lineage(node).entity:
            # A streaming route marks its own span before the agent starts; the message is still the agent's.
            node = self._lineage(self.nodes[node.answer_id]).outermost or node
        context, lineage = self._own_context(node).copy(), self._lineage(node)
        if node.parent and self._lineage(node.parent).entity:
            _copy_entity(self._own_context(node.parent), _PARENT_FIELDS, context)
        if lineage.outermost and _is_entry(lineage.top):
            _copy_entity(self._own_context(lineage.outermost), _ROOT_FIELDS, context)
        if "tags" in context:
            context["tags"] = context["tags"].copy()
        return context

    def _own_context(self, node: Node) -> Context:
        """All but the parent and root entities. Shared: never change it."""
        if node in self._own_contexts:
            return self._own_contexts[node]
        lineage = self._lineage(node)
        from_resource, mapped = self._resource(node.span)
        context = self._own_contexts[node] = {**from_resource, **lineage.built_in, **lineage.entity}
        if node.answer_id:
            below = self._lineage(self.nodes[node.answer_id])
            mapped = {**mapped, **below.mapped}
            if "message_id" in below.built_in:
                context.setdefault("message_id", below.built_in["message_id"])
            # An ancestor's model is some other call's; only the span's own outranks the answer's.
            if "model" in below.built_in and not lineage.has_model:
                context["model"] = below.built_in["model"]
        if marked := self._sole_messages.get(node):
            context.setdefault("message_id", marked)
        if RESPONSE_ID in node.present and (text := attribute_text("", node.span.attributes[RESPONSE_ID])):
            context.setdefault("message_id", text)
        context |= mapped
        context |= lineage.mapped
        return context

    def _resource(self, span: Span) -> tuple[Context, Context]:
        resource = span.resource
        known = self._resources.get(id(resource))
        if known is None:
            present = self._conventions.keys.intersection(resource)
            # The resource itself is kept, so that no other object takes its id.
            known = (
                resource,
                BUILT_IN.read(resource, present),
                self._conventions.mapped.read(resource, present),
            )
            self._resources[id(resource)] = known
        return known[1:]

    def _lineage(self, node: Node) -> _Lineage:
        lineages, unread = self._lineages, []
        above: Node | None = node
        while above and above not in lineages:
            unread.append(above)
            above = above.parent
        lineage = lineages[above] if above else _Lineage({}, {}, {}, {}, None, unread[-1].span, False)
        for member in reversed(unread):
            lineage = lineages[member] = self._extend(lineage, member)
        return lineage

    def _extend(self, above: _Lineage, node: Node) -> _Lineage:
        span, present, role = node.span, node.present, node.role
        attributes = span.attributes
        own = BUILT_IN.read(attributes, present)
        mapped = {**above.mapped, **self._conventions.mapped.read(attributes, present)}
        entity, agent = above.entity, above.agent
        if role == CHAIN:
            role = "workflow_step" if entity else "workflow_run"
        if role in ENTITY_TYPES:
            entity = read_entity(role, span.name, attributes, present)
            if role == "agent":
                agent = entity
        elif not agent and (agent := read_named_agent(attributes, present)):
            entity = agent
        elif role == MODEL_CALL:
            entity = agent or entity
        outermost = above.outermost or (node if entity else None)
        return _Lineage({**above.built_in, **own}, mapped, entity, agent, outermost, above.top, "model" in own)


def _prominence(node: Node) -> tuple[object, ...]:
    """Agents and workflows first, then the outermost, then the last to end."""
    return (node.role in _RUNS, -node.depth, node.finish)


def _is_entry(span: Span) -> bool:
    """Whether no ancestor is to be expected from the span's own process."""
    return span.parent_id is None or span.has_remote_parent


def _copy_entity(source: Context, names: dict[str, str], context: Context) -> None:
    for name, new_name in names.items():
        if name in source:
            context.setdefault(new_name, source[name])  # the user may have mapped it
