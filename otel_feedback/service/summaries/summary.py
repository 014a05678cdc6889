"""A trace reduced to what counting, erasure and pruning need. It holds no message text, and people only as hashes."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, reduce
from importlib.resources import files
from itertools import groupby
from operator import attrgetter, itemgetter

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from otel_feedback.context.rehydrate import Answer
from otel_feedback.model.entry import Entry
from otel_feedback.model.span_attributes import attribute_text
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.core import Core
from otel_feedback.service.write.readings import StoredTrace, trace_parts
from otel_feedback.store.base import Reader
from otel_feedback.store.summaries import POINTERS, SUMMARIES, Pointed, summary_key

DIMENSIONS = ("entity_name", "model", "entity_version_id", "environment")

_VERSION = 1  # raise it to have every trace read again
_PERSON, _VOTE = "p", "v"
_NOTES_AT_ONCE = 1000


class Served(msgspec.Struct, array_like=True):
    """One answer."""

    start_ms: int
    dimensions: tuple[str | None, ...]
    is_rated: bool = False
    span_id: str | None = None  # only where the trace has other answers too
    names: Sequence[tuple[str, str | None]] = ()  # likewise: by what feedback can mean it; ("span", None) is the trace


class Summary(Pointed, omit_defaults=True):
    trace_id: str
    rules: str
    size: int  # of the trace as stored, which tells whether it has grown
    start_ns: int
    answers: Sequence[Served] = ()
    thread_ids: Sequence[str] = ()
    message_ids: Sequence[str] = ()


decode_summary = msgspec.json.Decoder(Summary).decode


def rules_of(core: Core) -> str:
    """Changes whenever the same spans and feedback could give another summary."""
    settings = (
        _VERSION,
        _conventions_source(),
        core.conventions.mapping,
        sorted(core.evaluators),
    )
    return xxh3_64_hexdigest(msgspec.json.encode(settings, order="sorted"))


@cache
def _conventions_source() -> str:
    """The built-in conventions are code as much as tables, and a version number for them would be forgotten."""
    modules = sorted(files("otel_feedback.context").iterdir(), key=str)
    return xxh3_64_hexdigest(b"".join(module.read_bytes() for module in modules if module.is_file()))


def load_summaries(reader: Reader, trace_ids: Collection[str]) -> dict[str, Summary]:
    notes = reader.notes(SUMMARIES, [summary_key(trace_id) for trace_id in trace_ids]) if trace_ids else {}
    return {summary.trace_id: summary for summary in map(decode_summary, notes.values())}


def outdated(core: Core, summaries: Mapping[str, Summary], sizes: Mapping[str, int]) -> dict[str, int]:
    """The sizes of the traces that have no summary, or one of fewer spans or by other rules."""
    rules = rules_of(core)
    current = {key: summary.size for key, summary in summaries.items() if summary.rules == rules}
    return {key: size for key, size in sizes.items() if current.get(key) != size}


def summarize(core: Core, reader: Reader, sizes: Mapping[str, int]) -> Iterator[tuple[str, Summary]]:
    """Decode these traces. Their answers are not yet marked as rated."""
    rules = rules_of(core)
    for trace_id, parts in groupby(trace_parts(reader, core.conventions, sizes), itemgetter(0)):
        summaries = (_summary(core, part, trace_id, rules, sizes[trace_id]) for _, part in parts)
        yield trace_id, reduce(_joined, summaries)


def _summary(core: Core, trace: StoredTrace, trace_id: str, rules: str, size: int) -> Summary:
    core.check_running()
    nodes, answers = trace.nodes.values(), trace.answers()
    keys = trace.present.intersection(core.conventions.thread_keys)
    texts = {attribute_text(key, node.span.attributes[key]) for key in keys for node in nodes if key in node.present}
    texts.update(answer.context.get(field) for answer in answers for field in ("thread_id", "session_id"))
    return Summary(
        pointers=sorted({_pointer(core, _PERSON, user) + trace_id for user, _ in trace.people()}),
        trace_id=trace_id,
        rules=rules,
        size=size,
        start_ns=min([node.span.start_unix_nano for node in nodes], default=0),
        answers=[_served(trace, answer, is_alone=len(answers) == 1) for answer in answers],
        thread_ids=sorted(filter(None, texts)),
        message_ids=sorted(trace.message_ids()),
    )


def _joined(earlier: Summary, later: Summary) -> Summary:
    """Of two parts of a trace. Where each has a lone answer, it is the trace's; its root tends to come last."""
    marked = {answer.span_id: answer for answer in (*earlier.answers, *later.answers) if answer.span_id}
    return replace(
        later,
        pointers=sorted({*earlier.pointers, *later.pointers}),
        start_ns=min(filter(None, (earlier.start_ns, later.start_ns)), default=0),
        answers=[*marked.values()] or later.answers or earlier.answers,
        thread_ids=sorted({*earlier.thread_ids, *later.thread_ids}),
        message_ids=sorted({*earlier.message_ids, *later.message_ids}),
    )


def _served(trace: StoredTrace, answer: Answer, is_alone: bool) -> Served:
    served = Served(answer.start_unix_nano // NS_PER_MS, tuple(map(answer.context.get, DIMENSIONS)))
    if is_alone or (names := trace.names(answer.span_id)) is None:
        return served
    span_ids = [*sorted(names.span_ids), *[None] * names.is_whole_trace]
    own = [*(("span", key) for key in span_ids), *(("message", key) for key in sorted(names.message_ids))]
    return replace(served, span_id=answer.span_id, names=own)


def with_feedback(core: Core, summary: Summary, feedback: Sequence[Entry]) -> Summary:
    """Given all of people's feedback on the trace. One record keeps an answer rated, so only that gets a pointer."""
    if len(summary.answers) == 1:
        witnesses = [min(feedback, key=attrgetter("id"), default=None)]
    else:
        named = {name: e for e in feedback for name in (("span", e.record().span_id), ("message", e.message_id))}
        witnesses = [next((named[name] for name in answer.names if name in named), None) for answer in summary.answers]
    pointers = {key for key in summary.pointers if key.startswith(_PERSON)}
    pointers.update(_pointer(core, _VOTE, entry.id) for entry in witnesses if entry)
    answers = [replace(answer, is_rated=bool(entry)) for answer, entry in zip(summary.answers, witnesses, strict=True)]
    return replace(summary, pointers=sorted(pointers), answers=answers)


def peoples_feedback(
    core: Core, reader: Reader, trace_ids: Collection[str], message_ids: Collection[str] = ()
) -> list[Entry]:
    """`Reader.feedback_on`, without evaluators' records."""
    found = reader.feedback_on(trace_ids=trace_ids, message_ids=message_ids) if trace_ids else []
    return [entry for entry in found if entry.sent and entry.sent.feedback_source not in core.evaluators]


def traces_rated_by(core: Core, reader: Reader, feedback_ids: Collection[str]) -> set[str]:
    """A deletion no longer says what it was on."""
    found = reader.notes(POINTERS, [_pointer(core, _VOTE, key) for key in feedback_ids]) if feedback_ids else {}
    return {trace_id.decode() for trace_id in found.values()}


def traces_naming(core: Core, tenant: str, user: str) -> Iterator[list[str]]:
    """The traces whose summaries name the user, some at a time."""
    after = prefix = _pointer(core, _PERSON, user)
    while True:
        with core.store.read(tenant) as reader:
            page = reader.scan_notes(POINTERS, after, _NOTES_AT_ONCE)
        keys = [key for key in page if key.startswith(prefix)]
        yield [page[key].decode() for key in keys]
        if len(keys) < _NOTES_AT_ONCE:
            return
        after = max(keys)


def _pointer(core: Core, kind: str, text: str) -> str:
    digest = hashlib.blake2b(text.encode(), key=core.store.secret, digest_size=8, person=kind.encode())
    return kind + digest.hexdigest()
