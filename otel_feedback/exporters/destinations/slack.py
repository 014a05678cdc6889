"""A Slack channel: feedback as it comes, and a digest when it comes faster than anyone reads."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

from otel_feedback.context.conversation import Turn, read_turn
from otel_feedback.errors import NotFound
from otel_feedback.exporters.destinations.base import (
    Digest,
    Exporter,
    ExporterConfig,
    Item,
    Mapped,
    Memo,
    Reply,
    encode_sorted,
)
from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.model.links import fill_trace_url
from otel_feedback.model.record import Feedback, as_text
from otel_feedback.model.times import NS_PER_MS, iso
from otel_feedback.otlp.destination import Destination
from otel_feedback.service.core import Core
from otel_feedback.service.notify import slack
from otel_feedback.service.notify.config import SlackHook
from otel_feedback.service.query.traces import get_trace
from otel_feedback.service.review.addresses import inbox_address, page_link

_MOST_IN_FULL = 5  # records in one message; more make a digest
_DIGEST_ROWS = 5
_REST_MS = 1100  # Slack takes one message a second
_REST_AFTER_DIGEST_MS = 5000
_TEXT_CHARS, _DIGEST_TEXT_CHARS = 1200, 300


class SlackConfig(ExporterConfig, kw_only=True):
    url: str
    conversation: bool = True

    is_for_people: ClassVar[bool] = True

    def destination(self) -> Destination:
        return SlackHook(self.url).destination(self.timeout_s, ca_file=self.ca_file)

    def open(self, core: Core, digest: Digest) -> Exporter:
        return SlackExporter(self, core)


class SlackExporter(Exporter):
    """A message cannot be changed or deleted, so only a new value or comment is news."""

    max_request_bytes = 1024 * MIB  # a batch is one message, however much it holds
    sends_each_version = False
    sender: slack.SlackSender

    def __init__(self, config: SlackConfig, core: Core) -> None:
        self.sender, self._config, self._core = slack.SlackSender(config.destination()), config, core

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = entry.record()
        news = encode_sorted((record.feedback_type, as_text(record.value), record.label, record.comment))
        return Mapped([Item("message", "messages", news, record)])

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        records: list[Feedback] = [item.ref for item in items]
        summary = "New feedback" if len(records) == 1 else f"{len(records):,} new pieces of feedback"
        if len(records) > _MOST_IN_FULL:
            blocks, rest_ms = [slack.header(summary), *self._digest(records)], _REST_AFTER_DIGEST_MS
        else:
            blocks = [block for record in records for block in (slack.DIVIDER, *self._in_full(record))][1:]
            rest_ms = _REST_MS
        outcome = self.sender.post_message(summary, blocks)
        self.rests_until_ms = self._core.now_ns() // NS_PER_MS + rest_ms
        return [outcome] * len(items)  # for each, because halving a refused message would break the rate

    def _in_full(self, record: Feedback) -> list[slack.Block]:
        turn, core = self._turn(record), self._core
        texts = {"Text": _text(record), "Comment": record.comment, "Question": turn.input, "Answer": turn.output}
        context = record.entity_name, record.model, record.environment, record.feedback_source
        links = {
            "Review": page_link(core, inbox_address({"feedbackId": record.feedback_id})),
            "Trace": fill_trace_url(core.trace_url, record.trace_id, record.span_id),
        }
        return [
            slack.header(_verdict(record)),
            *(slack.section(f"{name}: {text}", _TEXT_CHARS) for name, text in texts.items() if text),
            slack.small_print(" · ".join(filter(None, (*context, f"{record.timestamp:%Y-%m-%d %H:%M} UTC")))),
            *slack.links(links),
        ]

    def _digest(self, records: list[Feedback]) -> list[slack.Block]:
        remarks = [(record, text) for record in records if (text := record.comment or _text(record))]
        times = [record.timestamp for record in records]
        period = {"timestamp": {"start": iso(min(times)), "end": iso(max(times))}}
        agents = _tally(record.entity_name for record in records if record.entity_name)
        return [
            slack.section(_tally(map(_verdict, records))),
            *([slack.section(f"Agents\n{agents}")] if agents else []),
            *(slack.section(f"{_verdict(r)} — {text}", _DIGEST_TEXT_CHARS) for r, text in remarks[-_DIGEST_ROWS:]),
            *slack.links({"Review": page_link(self._core, inbox_address(self._config.filters() | period))}),
        ]

    def _turn(self, record: Feedback) -> Turn:
        if not (self._config.conversation and record.trace_id):
            return Turn()
        try:
            return read_turn(get_trace(self._core, self._config.tenant, record.trace_id), record.span_id)
        except NotFound:
            return Turn()


def _verdict(record: Feedback) -> str:
    if isinstance(record.value, str):
        return record.feedback_type
    return f"{record.feedback_type}: {as_text(record.value)}" + (f" ({record.label})" if record.label else "")


def _text(record: Feedback) -> str | None:
    return record.value if isinstance(record.value, str) and record.value != record.comment else None


def _tally(names: Iterable[str]) -> str:
    counts = Counter(names)
    rows = counts.most_common(_DIGEST_ROWS)
    if others := counts.total() - sum(count for _, count in rows):
        rows.append(("others", others))
    return "\n".join(f"{count:,} \N{MULTIPLICATION SIGN} {name[:100]}" for name, count in rows)
