"""Which model call gave a span's answer."""

import re
from itertools import islice

from otel_feedback.context.content import INPUT, OUTPUT, SYSTEM, Side
from otel_feedback.context.conventions import USAGE
from otel_feedback.context.libraries import ASIDE, MODEL_CALL, MODEL_CALL_KEYS, PLAIN, RETRIEVER
from otel_feedback.context.messages import Message, last_text, readable
from otel_feedback.context.recorded import as_recorded, said
from otel_feedback.context.tree import Node, ancestry, records_of
from otel_feedback.model.span_attributes import MESSAGE_ID

NOT_THE_ANSWER = frozenset((ASIDE, RETRIEVER, "tool", "scorer", "memory"))
"""Roles whose model calls serve the answer, and do not give it."""

_LAST_CALLS = 4  # only these are checked for being side calls, since that reads their content
_NEAREST = 32  # and only so many of their ancestors
_SIDE_NAME = re.compile(r"(?<![a-z])(titles?|titler|follow.?ups?)(?![a-z])", re.IGNORECASE)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ASKS_FOR_TITLE = re.compile(
    r"\b(title|titel|titre|t[ií]tulo|titolo|headline)\b|\bname this\b"
    r"|\b(name|label|summari[sz]e) (this|the)( following| above)? (chat|conversation|thread)\b"
    r"|タイトル|标题|標題|제목|заголов",
    re.IGNORECASE,
)
_ASKS_FOR_NOTES = re.compile(
    r"\b(suggest|generate|write|propose)\b[^.\n]{0,40}\b(follow.?up|(related|next) questions)"
    r"|\b(summari[sz]e|(write|create|update|extend) (a|the)( \w+)? summary)\b[^.\n]{0,30}\b(chat|conversation)\b"
    r"|\bextract\b[^.\n]{0,40}\bmemor(y|ies)\b",
    re.IGNORECASE,
)
_ASKS_FOR_VERDICT = re.compile(
    r"\b(safe|polic(y|ies)|moderat|guardrail|evaluat|grade|rate\b|score|judge|complian|hallucinat|grounded)",
    re.IGNORECASE,
)
_GUARDS_VERDICT = re.compile(r'(un)?safe[\s.,S\d]*$|\{\s*"(is_?)?((un)?safe|flagged|harmful|toxic)"', re.IGNORECASE)
_VERDICT = re.compile(
    r"(pass(ed)?|fail(ed)?|ok|yes|no|true|false|approved|rejected|[\d./]{1,5})\W*$"
    r'|\{.*"(is_?)?(score|verdict|grade|rating|pass(ed)?|approved|safe|flagged)"\s*:',
    re.IGNORECASE | re.DOTALL,
)
_INSTRUCTION_CHARS = 300
_TITLE_CHARS, _TITLE_TOKENS, _LABEL_CHARS = 100, 20, 15


def choose_answers(nodes: dict[str, Node]) -> list[Node]:
    """Set each node's `answer_id`. Returns the calls that could have given the whole trace's, in order of ending.

    The answer is the last call to end. A marked message outranks the others, and an agent's call one that the
    application made beside the agent. A tool's, guard's or judge's is the last resort, as is a title.
    """
    calls = _offer_all(nodes, set())
    if len(calls) > 1 and (side_calls := _side_calls(nodes, calls)):
        for node in nodes.values():
            node.answer_id, node.answer_rank = "", ()
        calls = _offer_all(nodes, side_calls)
    return calls


def _offer_all(nodes: dict[str, Node], side_calls: set[Node]) -> list[Node]:
    """A rank is: it could be the answer, it is marked, an agent made it, and when it ended."""
    calls, has_aside = [], False
    for node in reversed(nodes.values()):
        answer, rank, role = node.answer_id, node.answer_rank, node.role
        if role == MODEL_CALL:
            # A call inside a call is the same one, recorded by a second library, unless a tool made it,
            # or it is an attempt that failed before this call fell back to another model.
            is_same = answer and (rank[0] or nodes[answer] in side_calls)
            if not is_same or (nodes[answer].span.failed and not node.span.failed):
                node.answer_id, answer = "", node.span.span_id
                calls.append(node)
            # One that failed gives way to any that ended after it began.
            finish = (node.finish[1], *node.finish[1:]) if node.span.failed else node.finish
            rank = (nodes[answer] not in side_calls, False, False, finish)
        elif not answer:
            continue
        elif role in NOT_THE_ANSWER:
            rank, has_aside = (False, *rank[1:]), True
        if parent := node.parent:
            by_agent = parent.role == PLAIN and (role == "agent" or rank[2])
            rank = (rank[0], rank[1] or MESSAGE_ID in node.present, by_agent, rank[3])
            if rank > parent.answer_rank:
                parent.answer_id, parent.answer_rank = answer, rank
    if has_aside:
        aside: set[Node] = set()
        for node in nodes.values():
            if node.role in NOT_THE_ANSWER or node.parent in aside:
                aside.add(node)
        calls = [call for call in calls if call not in aside]
    return sorted(calls, key=lambda call: call.finish)


def _side_calls(nodes: dict[str, Node], calls: list[Node]) -> set[Node]:
    """The last calls, as far as they only wrote a title, a verdict or the like for an answer that was already given."""
    found, last = set(), calls[-_LAST_CALLS:]
    while len(last) > 1:
        call = last.pop()
        if _continues(nodes, last[-1], call) or not _is_side_call(call, last):
            break
        found.add(call)
    return found


def _continues(nodes: dict[str, Node], before: Node, call: Node) -> bool:
    """Whether this is the usual loop: the same model again, after a tool."""
    if not _same_model(call, before):
        return False
    start, end = before.span.start_unix_nano, call.span.start_unix_nano
    return any(node.role == "tool" and start <= node.finish[1] <= end for node in reversed(nodes.values()))


def _is_side_call(call: Node, earlier: list[Node]) -> bool:
    earlier = [other for other in earlier if not other.span.failed]
    if not earlier:
        return False
    shared = set(islice(ancestry(earlier[-1]), _NEAREST))
    above = list(islice(ancestry(call), _NEAREST))
    own = [node for node in above if node not in shared]
    text, answers = _answer(call), map(_answer, reversed(earlier))
    given = [answer] if (answer := next(filter(None, answers), None)) else []
    # What the application itself returned decides.
    for returned in filter(None, map(_answer, reversed(above[len(own) :]))):
        if returned not in given:
            given += filter(None, answers)
        if returned in given:
            return returned != text
        if text and (returned in text or text in returned):
            return False
    given += filter(None, answers)
    if any(_SIDE_NAME.search(_WORD_START.sub(" ", node.span.name[:200])) for node in own):
        return True
    if not given:  # structured output is often a tool's arguments
        given = [
            use.arguments for reply in messages_of(earlier[-1], OUTPUT) for use in reply.tool_calls if use.arguments
        ]
    if not given:
        return not text and _is_much_shorter(call, earlier[-1])
    reply = text or readable(as_recorded(call.span, OUTPUT)) or ""
    if _GUARDS_VERDICT.match(reply):
        return True
    # The earlier calls' prompts are read last, since they are long.
    is_short, quotes = len(text or "") <= min(_TITLE_CHARS, 2 * max(map(len, given))), _quotes(call, given)
    instruction = _instruction(call, earlier) if is_short or quotes else ""
    if is_short and _ASKS_FOR_TITLE.search(instruction):
        return True
    judges = _ASKS_FOR_VERDICT.search(instruction) and _VERDICT.match(reply)
    return quotes and bool(judges or _ASKS_FOR_NOTES.search(instruction))


def _same_model(call: Node, other: Node) -> bool:
    keys = MODEL_CALL_KEYS & call.present & other.present
    return all(call.span.attributes[key] == other.span.attributes[key] for key in keys)


def _answer(node: Node) -> str | None:
    return (last_text(messages_of(node, OUTPUT), "assistant") or "").strip() or None


def messages_of(node: Node, side: Side) -> list[Message]:
    """A provider's client may add a span of its own, with no content, inside the one that has it."""
    known = node.said = node.said or {}
    if side.role not in known:
        found = (said(record.span, side).messages for record in records_of(node) or [node])
        known[side.role] = next(filter(None, found), [])
    return known[side.role]


def _instruction(call: Node, earlier: list[Node]) -> str:
    """How the call's prompts begin, less what the earlier calls were told too: that is the user's, not an order."""
    prompt = messages_of(call, SYSTEM) + messages_of(call, INPUT)
    question = last_text(messages_of(earlier[0], INPUT), "user") or ""

    def is_new(text: str) -> bool:
        return not any(text in (message.text or "") for other in earlier for message in messages_of(other, INPUT))

    texts = filter(None, (last_text(prompt, role) for role in ("system", "user")))
    return "\n".join(text.replace(question, "")[:_INSTRUCTION_CHARS] for text in texts if is_new(text))


def _quotes(call: Node, answers: list[str]) -> bool:
    """A router's word or two may be in any prompt."""
    long = (answer for answer in answers if len(answer) > _LABEL_CHARS)
    return any(answer in (message.text or "") for answer in long for message in messages_of(call, INPUT))


def _is_much_shorter(call: Node, before: Node) -> bool:
    """With no content to read: whether another model wrote only a few words, after a far longer reply."""
    if _same_model(call, before):
        return False
    short, long = (USAGE.read(node.span.attributes, node.present).get("output_tokens", 0) for node in (call, before))
    return bool(0 < short <= _TITLE_TOKENS and long >= 3 * short)
