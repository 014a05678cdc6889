"""A trace's spans as a forest. Nothing here recurses, since a trace may be thousands of spans deep."""

from collections.abc import Iterable

from otel_feedback.context.conventions import read_role
from otel_feedback.context.libraries import ASIDE, MODEL_CALL
from otel_feedback.model.spans import Span

_NOT_THE_ANSWER = frozenset((ASIDE, "tool", "scorer", "memory"))


class Node:
    """A span and its place. `present` is its attribute keys that the conventions know."""

    __slots__ = ("answer_id", "answer_rank", "depth", "finish", "parent", "present", "role", "span")

    def __init__(self, span: Span, keys: frozenset[str]) -> None:
        attributes = span.attributes
        self.span = span
        self.present = keys.intersection(attributes)
        self.role = read_role(attributes, self.present)
        # Orders spans by when they ended. One that is still running will end after the rest.
        self.finish = (span.end_unix_nano or 2**64, span.start_unix_nano, span.span_id)
        self.parent: Node | None = None
        self.depth = -1
        # The model call below it that gave its answer. Nodes point only upwards, so a trace is freed at once.
        self.answer_id = ""
        self.answer_rank: tuple[object, ...] = ()


def build_tree(spans: Iterable[Span], keys: frozenset[str]) -> dict[str, Node]:
    """The nodes by span id, each after its parent."""
    nodes = {span.span_id: Node(span, keys) for span in spans}
    for node in nodes.values():
        node.parent = nodes.get(node.span.parent_id or "")
    placed: dict[str, Node] = {}
    for node in nodes.values():
        while node.depth < 0:
            _place(node, placed)
    for node in reversed(placed.values()):
        _offer_answer(node)
    return placed


def _place(node: Node, placed: dict[str, Node]) -> None:
    """Place a node and its ancestors, or else cut the cycle that they run into."""
    path: dict[Node, None] = {}
    above: Node | None = node
    while above and above.depth < 0:
        if above in path:
            walked = list(path)
            cycle = walked[walked.index(above) :]
            min(cycle, key=lambda member: (member.span.start_unix_nano, member.span.span_id)).parent = None
            return
        path[above] = None
        above = above.parent
    depth = above.depth if above else -1
    for member in reversed(path):
        member.depth = depth = depth + 1
        placed[member.span.span_id] = member


def _offer_answer(node: Node) -> None:
    """The answer is the last model call to end. A tool's, guard's or judge's is the last resort."""
    parent, answer, rank = node.parent, node.answer_id, node.answer_rank
    if node.role == MODEL_CALL:
        # A call inside a call is the same one, recorded by a second library, unless a tool made it.
        node.answer_id = answer if rank and rank[0] else ""
        answer, rank = node.answer_id or node.span.span_id, (True, node.finish)
    elif answer and node.role in _NOT_THE_ANSWER:
        rank = (False, rank[1])
    if parent and answer and rank > parent.answer_rank:
        parent.answer_id, parent.answer_rank = answer, rank
