"""The facts of an answer: how long it took, what it used, and what went wrong on the way."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from otel_feedback.context.answering import messages_of
from otel_feedback.context.content import OUTPUT
from otel_feedback.context.conventions import MAX_TAG_CHARS, USAGE, read_entity
from otel_feedback.context.libraries import ASIDE, ERROR_TYPE, MODEL_CALL, RETRIEVER
from otel_feedback.context.recorded import document_ids
from otel_feedback.context.tree import Node
from otel_feedback.model.limits import MAX_TAGS
from otel_feedback.model.record import Context
from otel_feedback.model.span_attributes import RESPONSE_ID

_COST_UNITS = 10**12  # costs are added as whole numbers, so that their order cannot change the sum
_MAX_REPLIES_READ = 50
_NO_USAGE = (ASIDE, RETRIEVER)
_NONE: frozenset[str] = frozenset()


class _Totals:
    __slots__ = ("is_running", "names", "usage")

    def __init__(self) -> None:
        self.usage: dict[str, int] = {}
        self.names: dict[str, frozenset[str]] = {}
        self.is_running = False

    def add_names(self, field: str, names: Iterable[str]) -> None:
        known = self.names.get(field, _NONE).union(names)
        self.names[field] = known if len(known) <= MAX_TAGS else frozenset(sorted(known)[:MAX_TAGS])

    def add(self, other: "_Totals", with_usage: bool) -> None:
        for field, amount in other.usage.items() if with_usage else ():
            self.usage[field] = self.usage.get(field, 0) + amount
        for field, names in other.names.items():
            self.add_names(field, names)
        self.is_running |= other.is_running


class Facts:
    """Totals for every span and all below it, from one pass over the trace."""

    def __init__(self, nodes: dict[str, Node], calls: list[Node]) -> None:
        """`calls` are those that could have given the answer, in order of ending."""
        self._totals: defaultdict[Node, _Totals] = defaultdict(_Totals)
        totals = self._totals
        if len(calls) > 1 and "tool" not in [node.role for node in nodes.values()]:
            # With only a model's client instrumented, tools have no spans, and only the replies name them.
            for call in calls[-_MAX_REPLIES_READ - 1 : -1]:
                totals[call].add_names("tools", _short(_tools_called(call)))
        copies = {call for call, other in pairwise(calls) if _is_copy(call, other)}
        for node in reversed(nodes.values()):
            if node.role == "tool":
                self._count_tool(node)
            elif node.role == RETRIEVER:
                totals[node].add_names("documents", _short(document_ids(node.span)))
            if not node.present.isdisjoint(USAGE.keys) and node.role not in _NO_USAGE:
                self._count_usage(node)
            if not node.span.end_unix_nano:
                totals[node].is_running = True
            if node in totals and node.parent:
                totals[node.parent].add(totals[node], with_usage=node not in copies)

    def of(self, node: Node) -> Context:
        """Empty while it or a span below it is running: a part of a total would pass for the whole."""
        totals, span = self._totals[node], node.span
        if totals.is_running:
            return {}
        facts: Context = dict(totals.usage)
        for field in "tools", "failed_tools", "documents":
            facts[field] = sorted(totals.names.get(field, _NONE))
        if "cost" in facts:
            facts["cost"] /= _COST_UNITS
        if 0 < span.start_unix_nano <= span.end_unix_nano:
            facts["duration_ms"] = (span.end_unix_nano - span.start_unix_nano) // 1000 / 1000
        return facts

    def _count_tool(self, node: Node) -> None:
        span = node.span
        if name := read_entity("tool", span.name, span.attributes, node.present).get("entity_name"):
            names = _short({name})
            self._totals[node].add_names("tools", names)
            if ERROR_TYPE in node.present or span.failed:
                self._totals[node].add_names("failed_tools", names)

    def _count_usage(self, node: Node) -> None:
        """What an outer span states repeats what is below it, unless it is a call whose tool made other calls."""
        usage, adds = self._totals[node].usage, node.role == MODEL_CALL and not node.answer_id
        for field, amount in USAGE.read(node.span.attributes, node.present).items():
            below = usage.get(field, 0)
            if (adds or not below) and (amount or not node.span.failed):  # a failure's zero is no price
                usage[field] = below + round(amount * _COST_UNITS if field == "cost" else amount)


def _tools_called(call: Node) -> set[str]:
    return {use.name for message in messages_of(call, OUTPUT) for use in message.tool_calls if use.name}


def _is_copy(call: Node, other: Node) -> bool:
    """Whether a second library recorded the same call, in a span beside the first one's and not inside it."""
    if other.span.start_unix_nano >= call.finish[0] or other.span.name == call.span.name:
        return False
    pair = call, other
    ids = [node.span.attributes[RESPONSE_ID] for node in pair if RESPONSE_ID in node.present]
    first, second = (USAGE.read(node.span.attributes, node.present) for node in pair)
    if len(ids) == 2:
        return bool(second) and ids[0] == ids[1]
    return len(ids) == 1 and "input_tokens" in first and first["input_tokens"] == second.get("input_tokens")


def _short(names: set[str]) -> list[str]:
    return [name for name in names if len(name) <= MAX_TAG_CHARS]
