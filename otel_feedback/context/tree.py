"""A trace's spans as a forest. Nothing here recurses, since a trace may be thousands of spans deep."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from otel_feedback.context.conventions import read_role
from otel_feedback.context.libraries import MODEL_CALL, NOT_A_CALL, PLAIN, ROLE_OF_NAME
from otel_feedback.context.messages import Message
from otel_feedback.model.spans import Span

_MAX_HOSTS_TRIED = 64
_MAX_RECORDS = 8


class Node:
    """A span and its place. `present` is its attribute keys that the conventions know.

    Nodes point only upwards. With no cycle among them, a trace is freed as soon as it is dropped.
    """

    __slots__ = ("answer_id", "answer_rank", "depth", "finish", "parent", "present", "role", "said", "span")

    def __init__(self, span: Span, keys: frozenset[str]) -> None:
        attributes = span.attributes
        self.span = span
        self.present = keys.intersection(attributes)
        role = read_role(attributes, self.present) if self.present else PLAIN
        if role == PLAIN:
            role = ROLE_OF_NAME.get(span.name, PLAIN)
        elif role == MODEL_CALL and span.name.endswith(NOT_A_CALL):
            role = PLAIN
        self.role = role
        # Orders spans by when they ended. One that is still running will end after the rest.
        self.finish = (span.end_unix_nano or 2**64, span.start_unix_nano, span.span_id)
        self.parent: Node | None = None
        self.depth = -1
        self.answer_id = ""  # the model call below it that gave its answer
        self.answer_rank: tuple[object, ...] = ()
        self.said: dict[str, list[Message]] | None = None  # by side, once they have been read

    @property
    def is_adopted(self) -> bool:
        """Whether `parent` stands in for a span that is missing."""
        return self.parent is not None and self.parent.span.span_id != self.span.parent_id


def build_tree(spans: Iterable[Span], keys: frozenset[str]) -> dict[str, Node]:
    """The nodes by span id, each after its parent."""
    nodes = {span.span_id: Node(span, keys) for span in spans}
    for node in nodes.values():
        node.parent = nodes.get(node.span.parent_id or "")
    placed = _in_order(nodes)
    tops = [node for node in placed.values() if node.parent is None]
    if len(tops) > 1 and _adopt_orphans(placed, tops):
        for node in nodes.values():
            node.depth = -1
        placed = _in_order(nodes)
    return placed


def ancestry(node: Node | None) -> Iterator[Node]:
    """The node, then each one above it."""
    while node:
        yield node
        node = node.parent


def records_of(call: Node) -> list[Node]:
    """A model call's span, and those around it in which other libraries recorded the same call."""
    return list(takewhile(lambda node: node.role == MODEL_CALL, islice(ancestry(call), _MAX_RECORDS)))


def is_entry(span: Span) -> bool:
    """Whether no ancestor is to be expected from the span's own process."""
    return span.parent_id is None or span.has_remote_parent


def _in_order(nodes: dict[str, Node]) -> dict[str, Node]:
    placed: dict[str, Node] = {}
    for span_id, node in nodes.items():
        if node.depth < 0 and (parent := node.parent) and parent.depth >= 0:
            node.depth, placed[span_id] = parent.depth + 1, node
        while node.depth < 0:
            _place(node, placed)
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


def _adopt_orphans(nodes: dict[str, Node], tops: list[Node]) -> bool:
    """Hang each span whose parent is missing below the span that was running when it started.

    A gateway between two services often takes part in a trace and exports nothing.
    """
    entries = [top for top in tops if is_entry(top.span)]
    if not entries:
        return False
    root = min(entries, key=lambda top: (top.span.parent_id is not None, _start(top), top.finish))
    rooted = {root}
    for node in nodes.values():
        if node.parent in rooted:
            rooted.add(node)
    hosts = sorted(rooted, key=lambda node: (_start(node), node.depth, node.finish))
    for top in tops:
        if top is not root and top.span.parent_id is not None and top.span.parent_id not in nodes:
            latest = hosts[max(bisect_right(hosts, _start(top), key=_start) - 1, 0)]
            running = (
                host
                for host in islice(ancestry(latest), _MAX_HOSTS_TRIED)
                if _start(host) <= _start(top) < host.finish[0]
                # Only a span that lies wholly inside a model call is that call, as a proxy recorded it.
                if host.role != MODEL_CALL or top.finish[0] <= host.finish[0]
            )
            top.parent = next(running, root if root.span.parent_id is None else None)
    return any(top.parent for top in tops)


def _start(node: Node) -> int:
    return node.span.start_unix_nano
