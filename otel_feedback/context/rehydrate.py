"""The context that a trace gives to feedback on one of its spans. The SDK and the server both use this."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Generic, NamedTuple, cast

from otel_feedback.context import libraries
from otel_feedback.context.answering import NOT_THE_ANSWER, choose_answers
from otel_feedback.context.conventions import (
    BUILT_IN,
    METADATA,
    OF_CALL,
    Attributes,
    Conventions,
    read_entity,
    read_named_agent,
)
from otel_feedback.context.facts import Facts
from otel_feedback.context.libraries import CHAIN, MODEL_CALL, PLAIN
from otel_feedback.context.tree import Node, ancestry, build_tree, is_entry
from otel_feedback.context.wrappers import has_stock_name, wrapped_agent
from otel_feedback.model.entry import Derived
from otel_feedback.model.record import ENTITY_TYPES, Context
from otel_feedback.model.span_attributes import RESPONSE_ID, attribute_text
from otel_feedback.model.spans import LoadedSpans, Span, SpanT

ReadResources = dict[int, tuple[object, Context, Context]]
"""What each resource says, by its `id`. Traces that have the same resource objects may share one."""
_RUNS = frozenset(("agent", "workflow_run", CHAIN))
_ENTITY_FIELDS = ("entity_type", "entity_id", "entity_name", "entity_version_id")
_PARENT_FIELDS = {name: f"parent_{name}" for name in _ENTITY_FIELDS}
_ROOT_FIELDS = {name: f"root_{name}" for name in _ENTITY_FIELDS}
_SEVERAL = ""
_SHALLOW = 32  # a path this short may be walked again for each span
_MAX_PAIRS = 100_000  # of users and organizations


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
    is_wrapped: bool  # `outermost` is a framework's wrapper, and gives way to the agent inside it
    top: Span  # the highest ancestor that has arrived
    model: str | None  # that the span itself names


class Trace(Generic[SpanT]):
    """A set of spans with distinct ids. Their order never matters, and each is read only a few times."""

    def __init__(
        self, spans: Iterable[SpanT], conventions: Conventions, resources: ReadResources | None = None
    ) -> None:
        self._conventions = conventions
        self._other_attributes: Sequence[Attributes] = spans.other_attributes if isinstance(spans, LoadedSpans) else ()
        self.nodes = build_tree(spans, conventions.keys)
        self.present = frozenset[str]().union(*[node.present for node in self.nodes.values()])
        self.calls = choose_answers(self.nodes)
        self._lineages: dict[Node, _Lineage] = {}
        self._own_contexts: dict[Node, Context] = {}
        self._sole_values: dict[str, dict[Node, str]] = {}
        self._resources = {} if resources is None else resources

    @property
    def spans(self) -> list[SpanT]:
        """In order of start time."""
        nodes = sorted(self.nodes.values(), key=lambda n: (n.span.start_unix_nano, n.depth, n.span.span_id))
        return [cast(SpanT, node.span) for node in nodes]

    def derive(self, span_id: str | None = None, message_id: str | None = None) -> Derived | None:
        """The context and facts of the named span, else of the span with the message id, else of the trace.

        None while that span has not arrived.
        """
        node = self.target(span_id, message_id)
        if node is None:
            return None
        # A span stands for what is below it, and a message or a trace for all that went into the answer.
        extent = node if span_id else self._extent(node)
        context = self._context(node, extent)
        is_stray = node.role in ENTITY_TYPES and node.role not in _RUNS and not is_entry(node.span)
        if is_stray and not span_id and not message_id:
            # A stray tool or step knows the user and the session, but the feedback is not about it.
            context = {name: value for name, value in context.items() if "entity_" not in name}
        else:
            context |= self._facts.of(extent)
        if message_id and not span_id:
            context["span_id"] = node.span.span_id
        return Derived(context, len(self.nodes), partial=self._lineage(node).top.parent_id is not None)

    def target(self, span_id: str | None = None, message_id: str | None = None) -> Node | None:
        if span_id:
            return self.nodes.get(span_id)
        return self._carriers.get(message_id) if message_id else self._default_target

    def context_of(self, span_id: str, facts: bool = True) -> Context:
        """Empty for a span that is not there. It has facts once the span and all below it have ended."""
        node = self.nodes.get(span_id)
        if node is None:
            return {}
        context = self._context(node, node)
        return context | self._facts.of(node) if facts and node.span.end_unix_nano else context

    def message_ids(self) -> set[str]:
        """The ids by which `derive` finds a span."""
        return set(self._carriers)

    def values(self, field: str) -> set[str]:
        """Every value that a context field of text has for any span."""
        return {value for node in self.nodes.values() if (value := self._own_context(node).get(field))}

    def people(self) -> set[tuple[str, str | None]]:
        """Every user named anywhere, with each organization that is named in the trace, or else with None."""
        resources = {id(node.span.resource): node.span.resource for node in self.nodes.values()}
        others = (*resources.values(), *self._other_attributes)
        holders = [(node.span.attributes, node.present) for node in self.nodes.values() if node.present]
        holders += [(attributes, self._conventions.keys.intersection(attributes)) for attributes in others]
        named = self._conventions.people.read_all(holders)
        users = {text for field, text in named if field == "user_id"}
        organizations = [text for field, text in named if field == "organization_id"]
        if len(users) * len(organizations) <= _MAX_PAIRS:
            return {(user, organization) for user in users for organization in organizations or [None]}
        # A batch job over many customers: each user goes with the organization of their own spans.
        contexts = [context for context in map(self._own_context, self.nodes.values()) if "user_id" in context]
        paired = {(context["user_id"], context.get("organization_id")) for context in contexts}
        return paired | {(user, None) for user in users - {user for user, _ in paired}}

    def answers(self) -> list[Answer]:
        """One for each marked message, else one for the trace. None where no agent or model took part."""
        served = [node for node in self._messages if node.answer_id or _can_answer(node)]
        target = self._default_target
        if not served and target and any(map(_can_answer, self.nodes.values())):
            served = [target]
        return [
            Answer(node.span.span_id, node.span.start_unix_nano, self._context(node, self._extent(node)))
            for node in sorted(served, key=lambda node: node.finish)
        ]

    def names(self, span_id: str | None = None, message_id: str | None = None) -> AnswerNames | None:
        """All the names of the answer that `derive` takes this target for. None while it has not arrived."""
        node = self.target(span_id, message_id)
        if node is None:
            return None
        names = self._names.get(node) or AnswerNames(frozenset((node.span.span_id,)), frozenset(), False)
        return names if span_id or message_id or names.is_whole_trace else AnswerNames(frozenset(), frozenset(), True)

    # Which span is meant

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
        top = root or max((n for n in nodes if n.parent is None and is_entry(n.span)), key=_prominence, default=None)
        if top and top.answer_id and top.answer_rank[0]:
            answering = [run for run in runs if top.answer_id in (run.answer_id, run.span.span_id)]
            runs = answering or [run for run in runs if run.role == "agent" and not run.answer_id]
        if runs:
            return max(runs, key=_prominence)
        return root or max(nodes, key=lambda n: (-n.depth, n.role == MODEL_CALL, n.finish), default=None)

    @cached_property
    def _carriers(self) -> dict[str, Node]:
        """Where an id is on several spans, as baggage puts it, the outermost agent or workflow has it."""
        carriers: dict[str, Node] = {}
        for key in reversed(self._conventions.message_keys):
            for node in sorted([node for node in self.nodes.values() if key in node.present], key=_prominence):
                if text := attribute_text(key, node.span.attributes[key]):
                    carriers[text] = node
        return carriers

    @cached_property
    def _messages(self) -> list[Node]:
        """The span of each message that the application marked, the innermost first."""
        marked = {node for text, node in self._carriers.items() if text == self._mark(node)}
        return sorted(marked, key=lambda node: (-node.depth, node.finish))

    def _mark(self, node: Node) -> str | None:
        """The application's message id on a span, as against the provider's."""
        for key in self._conventions.mark_keys:
            if key in node.present and (text := attribute_text(key, node.span.attributes[key])):
                return text
        return None

    def _extent(self, node: Node) -> Node:
        """The outermost span that has the same answer as this one, and no other message."""
        if node.parent is None:
            return node
        answer, messages = node.answer_id or node.span.span_id, self._marks()
        if not node.answer_id and node.role != MODEL_CALL:
            answer = node.parent.answer_id  # an agent whose calls are not traced, or a span that only saves the message
        while node.parent and node.role not in NOT_THE_ANSWER and node.parent.role not in NOT_THE_ANSWER:
            if node.parent.answer_id != answer or messages.get(node.parent) == _SEVERAL:
                break
            node = node.parent
        return node

    @cached_property
    def _names(self) -> dict[Node, AnswerNames]:
        target = self._default_target
        answer_of: dict[Node, Node] = {}  # for each span that names an answer, that answer's first span
        for head in self._messages if len(self._messages) > 1 else [*self._messages, *filter(None, [target])]:
            members = self._naming_spans(head, answer_of)
            # The only message may be marked off the path to the answer, and then only their root is shared.
            first = next((answer_of[node] for node in members if node in answer_of), head)
            answer_of.update((node, first) for node in members if node not in answer_of)
        groups: dict[Node, tuple[set[Node], set[str]]] = {}
        for node, first in answer_of.items():
            groups.setdefault(first, (set(), set()))[0].add(node)
        for text, node in self._carriers.items():
            groups.setdefault(answer_of.get(node, node), ({node}, set()))[1].add(text)
        names = {}
        for nodes, texts in groups.values():
            # Until the root has come, what looks like the whole trace may be a sub-agent or an early call.
            whole = len(self._messages) < 2 and target in nodes and any(is_entry(node.span) for node in nodes)
            shared = AnswerNames(frozenset(node.span.span_id for node in nodes), frozenset(texts), whole)
            names.update(dict.fromkeys(nodes, shared))
        return names

    def _naming_spans(self, head: Node, taken: dict[Node, Node]) -> list[Node]:
        """From the request down to the first agent, and then the call that answered."""
        has_several = len(self._messages) > 1
        call = self.nodes.get(head.answer_id, head)
        if has_several and call in taken:
            return [head]
        extent = self._extent(head)
        path = list(takewhile(lambda node: node.depth >= extent.depth, ancestry(call)))[::-1]
        members = [head, *path[: head.depth - extent.depth]]
        for node in path[head.depth - extent.depth :]:
            if node is not head and node.role in NOT_THE_ANSWER:
                return members
            outer = self._lineage(node.parent) if node.parent else None
            inside_agent = outer is not None and bool(outer.agent) and not outer.is_wrapped
            is_step = node.role != "agent" and outer is not None and bool(outer.entity) and not outer.is_wrapped
            if node.role == MODEL_CALL or not (inside_agent or is_step):
                members.append(node)
        return [node for node in members if node is head or node not in taken] if has_several else members

    # What it says

    @cached_property
    def _facts(self) -> Facts:
        return Facts(self.nodes, self.calls)

    def _context(self, node: Node, extent: Node) -> Context:
        lineage = self._lineage(node)
        if node.answer_id and not lineage.entity and self._mark(node):
            # A streaming route marks its own span before the agent starts; the message is still the agent's.
            node = self._outermost_above(self.nodes[node.answer_id]) or node
            lineage = self._lineage(node)
        context = self._own_context(node).copy()
        if node.parent and lineage.outermost is not node and self._lineage(node.parent).entity and not node.is_adopted:
            _copy_entity(self._own_context(node.parent), _PARENT_FIELDS, context)
        if lineage.outermost and is_entry(lineage.top):
            _copy_entity(self._own_context(lineage.outermost), _ROOT_FIELDS, context)
        # An instrumented client or a middleware may be all that knows the person.
        for field, lookup in self._conventions.by_field.items():
            if field not in context and not self.present.isdisjoint(lookup.keys):
                sole = self._sole(field)
                if value := sole.get(node) or sole.get(extent):
                    context[field] = value
        if "tags" in context:
            context["tags"] = context["tags"].copy()
        if self._conventions.mapped.keys and (keys := [name for name in context if name.startswith(METADATA)]):
            context["metadata"] = {name.removeprefix(METADATA): context.pop(name) for name in sorted(keys)}
        return context

    def _outermost_above(self, call: Node) -> Node | None:
        """The call's `outermost`, reading no further down than it has to."""
        for node in reversed(list(ancestry(call))) if call.depth < _SHALLOW else ():
            if (lineage := self._lineage(node)).outermost and not lineage.is_wrapped:
                return lineage.outermost
        return self._lineage(call).outermost

    def _sole(self, field: str) -> dict[Node, str]:
        """For a span, the field's one value on it or below it, or `_SEVERAL`."""
        if field in self._sole_values:
            return self._sole_values[field]
        sole = self._sole_values[field] = {}
        lookup = self._conventions.by_field.get(field)
        keys = lookup.keys if lookup else self._conventions.mark_keys
        for node in [node for node in self.nodes.values() if not node.present.isdisjoint(keys)]:
            text = lookup.read(node.span.attributes, node.present).get(field) if lookup else self._mark(node)
            above: Node | None = node
            while text is not None and above and sole.get(above) not in (text, _SEVERAL):
                text = sole[above] = _SEVERAL if above in sole else text
                above = above.parent
        return sole

    def _marks(self) -> dict[Node, str]:
        return {} if self.present.isdisjoint(self._conventions.mark_keys) else self._sole("message_id")

    def _own_context(self, node: Node) -> Context:
        """What the span, its ancestors, its resource and its answering call say. Shared: never change it."""
        if node in self._own_contexts:
            return self._own_contexts[node]
        lineage = self._lineage(node)
        from_resource, mapped = self._resource(node.span)
        context = self._own_contexts[node] = {**from_resource, **lineage.built_in, **lineage.entity}
        marked = None if "message_id" in context else self._marks().get(node)
        if node.answer_id:
            call = self.nodes[node.answer_id]
            self._add_from_call(context, node, call)
            if self._conventions.mapped.keys:
                mapped = {**mapped, **self._lineage(call).mapped}
            if marked == _SEVERAL:
                marked = self._lineage(call).built_in.get("message_id")
        if not marked and RESPONSE_ID in node.present:
            marked = attribute_text("", node.span.attributes[RESPONSE_ID])
        if marked:
            context.setdefault("message_id", marked)
        context |= mapped
        context |= lineage.mapped
        return context

    def _add_from_call(self, context: Context, node: Node, call: Node) -> None:
        stated, gave_answer = OF_CALL.read(call.span.attributes, call.present), node.answer_rank[0]
        if "entity_version_id" in stated and gave_answer and node.role != "tool":
            context.setdefault("entity_version_id", stated["entity_version_id"])
        # An ancestor's model is some other call's, and the span's own may have failed before a fallback answered.
        asked_for = gave_answer and libraries.REQUEST_MODEL in call.present
        is_better = asked_for or not self._lineage(node).model or node in self._above_failures
        if is_better and (model := stated.get("model") or self._lineage(call).built_in.get("model")):
            context["model"] = model

    @cached_property
    def _above_failures(self) -> set[Node]:
        """The spans that have a failed model call below them."""
        found: set[Node] = set()
        for call in self.calls:
            if call.span.failed:
                found.update(list(takewhile(lambda node: node not in found, ancestry(call))))
        return found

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
        lineages = self._lineages
        if node in lineages:
            return lineages[node]
        unread = []
        above: Node | None = node
        while above and above not in lineages:
            unread.append(above)
            above = above.parent
        lineage = lineages[above] if above else _Lineage({}, {}, {}, {}, None, False, unread[-1].span, None)
        for member in reversed(unread):
            lineage = lineages[member] = self._extend(lineage, member)
        return lineage

    def _extend(self, above: _Lineage, node: Node) -> _Lineage:
        span, present, role = node.span, node.present, node.role
        attributes, mapping = span.attributes, self._conventions.mapped
        own = BUILT_IN.read(attributes, present)
        mapped = {**above.mapped, **mapping.read(attributes, present)} if mapping.keys else above.mapped
        _, _, entity, agent, outermost, is_wrapped, top, _ = above
        if role == CHAIN:
            role = "workflow_step" if entity else "workflow_run"
        if role in ENTITY_TYPES:
            entity = read_entity(role, span.name, attributes, present)
            may_wrap = node.role in _RUNS and (not outermost or is_wrapped)
            if node.parent and node.parent.role == role == "agent" and has_stock_name(entity):
                entity = above.entity  # a framework's span inside the application's own for that agent
            elif may_wrap and (wrapped := wrapped_agent(self.nodes, node, entity)) is not None:
                entity, outermost, is_wrapped = wrapped, outermost or node, True
            elif is_wrapped and role == "agent":
                outermost, is_wrapped = node, False
            if entity.get("entity_type") == "agent":
                agent = entity
        elif not agent and (agent := read_named_agent(attributes, present)):
            entity = agent
        elif role == MODEL_CALL:
            entity = agent or entity
        outermost = outermost or (node if entity else None)
        top = span if node.is_adopted else top
        return _Lineage({**above.built_in, **own}, mapped, entity, agent, outermost, is_wrapped, top, own.get("model"))


def _can_answer(node: Node) -> bool:
    """OpenLLMetry marks the creation of an agent as an agent too."""
    return node.role in ("agent", MODEL_CALL) and node.span.attributes.get(libraries.OPERATION) != "create_agent"


def _prominence(node: Node) -> tuple[object, ...]:
    """Agents and workflows first, then the outermost, then the last to end."""
    return (node.role in _RUNS, -node.depth, node.finish)


def _copy_entity(source: Context, names: dict[str, str], context: Context) -> None:
    for name, new_name in names.items():
        if name in source:
            context.setdefault(new_name, source[name])  # the user may have mapped it
