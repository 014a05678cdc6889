"""The facts of an answer: how long it took, what it used, and what went wrong on the way."""

from otel_feedback.context.content import OUTPUT
from otel_feedback.context.conventions import MAX_TAG_CHARS, USAGE, read_entity
from otel_feedback.context.libraries import ASIDE, ERROR_TYPE, MODEL_CALL, RETRIEVER
from otel_feedback.context.recorded import document_ids, said
from otel_feedback.context.tree import Node
from otel_feedback.model.limits import MAX_TAGS
from otel_feedback.model.record import Context
from otel_feedback.model.times import NS_PER_MS

_COST_UNITS = 10**12  # costs are added as whole numbers, so that their order cannot change the sum
_RUNNING = "running"
_Totals = dict[str, "int | frozenset[str]"]


class Facts:
    """Totals for every span and all below it, from one pass over the trace."""

    def __init__(self, nodes: dict[str, Node], calls: list[Node]) -> None:
        """`calls` are those that could have given the answer, in order of ending."""
        self._totals: dict[Node, _Totals] = {}
        # With only a model's client instrumented, tools have no spans, and only the conversation names them.
        by_messages = len(calls) > 1 and all(node.role != "tool" for node in nodes.values())
        asking = set(calls) if by_messages else ()
        for node in reversed(nodes.values()):
            totals = self._totals.get(node)
            if own := _own(node, totals or {}):
                totals = self._totals[node] = _add(totals, own) if totals else own
            if node in asking:
                totals = self._totals[node] = _add(totals or {}, {"tools": _names(_tools_called(node))})
            if totals and (parent := node.parent):
                known = self._totals.get(parent)
                self._totals[parent] = _add(known, totals) if known else totals

    def of(self, node: Node) -> Context:
        """Empty while it or a span below it is running: a part of a total would pass for the whole."""
        totals: Context = self._totals.get(node, {})
        if _RUNNING in totals:
            return {}
        facts = {**totals, **{name: sorted(totals.get(name, ())) for name in ("tools", "failed_tools", "documents")}}
        if "cost" in facts:
            facts["cost"] /= _COST_UNITS
        if 0 < node.span.start_unix_nano <= node.span.end_unix_nano:
            facts["duration_ms"] = round((node.span.end_unix_nano - node.span.start_unix_nano) / NS_PER_MS, 3)
        return facts


def _own(node: Node, below: _Totals) -> _Totals:
    span, role, present = node.span, node.role, node.present
    own: _Totals = {} if span.end_unix_nano else {_RUNNING: 1}
    if role == RETRIEVER:
        own["documents"] = _names(document_ids(span))
    elif role == "tool" and (name := read_entity(role, span.name, span.attributes, present).get("entity_name")):
        own["tools"] = names = _names({name})
        if span.failed or ERROR_TYPE in present:
            own["failed_tools"] = names
    if role not in (ASIDE, RETRIEVER) and not present.isdisjoint(USAGE.keys):
        # What an outer span states repeats what is below it, unless it is a call whose tool made other calls.
        adds = role == MODEL_CALL and not node.answer_id
        for field, amount in USAGE.read(span.attributes, present).items():
            if adds or not below.get(field):
                own[field] = round(amount * _COST_UNITS if field == "cost" else amount)
    return own


def _tools_called(call: Node) -> set[str]:
    return {use.name for message in said(call.span, OUTPUT).messages for use in message.tool_calls if use.name}


def _names(names: set[str]) -> frozenset[str]:
    return _first(frozenset(name for name in names if len(name) <= MAX_TAG_CHARS))


def _first(names: frozenset[str]) -> frozenset[str]:
    return frozenset(sorted(names)[:MAX_TAGS]) if len(names) > MAX_TAGS else names


def _add(known: Context, more: Context) -> _Totals:
    """A new dict, since a span with one child shares the child's."""
    totals = known | more
    for name in known.keys() & more.keys():
        value = known[name]
        totals[name] = value + more[name] if isinstance(value, int) else _first(value | more[name])
    return totals
