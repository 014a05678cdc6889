"""Remembers the spans of running traces, so that feedback can carry its context with no stored trace."""

import weakref
from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

_PRUNE_AT = 256
_RECENT_KEPT = 64
_ANCESTORS_KEPT = 1000


class SpanSnapshot(NamedTuple):
    """A span of this process, as rehydration reads it."""

    span_id: str
    parent_id: str | None
    name: str
    start_unix_nano: int
    end_unix_nano: int
    attributes: Mapping[str, Any]
    resource: Mapping[str, Any]
    has_remote_parent: bool
    failed: bool


class LiveTrace:
    """One trace's spans. Only those spans hold it, so it goes with the last of them, ended or not.

    It takes no lock: each change is one dict operation, and readers work on copies.
    """

    __slots__ = ("__weakref__", "ended", "message_ids", "prune_at", "pruned", "started")

    def __init__(self) -> None:
        self.started: dict[int, weakref.ref[Span]] = {}
        self.ended: dict[int, ReadableSpan] = {}  # the SDK's read-only copies, which do not hold this trace
        self.message_ids: dict[int, str] = {}  # of spans that could not take the attribute
        self.prune_at = _PRUNE_AT
        self.pruned = False

    def spans(self) -> dict[int, ReadableSpan]:
        return self.ended | self._held()

    def _held(self) -> dict[int, Span]:
        return {key: span for key, ref in self.started.copy().items() if (span := ref()) is not None}

    def prune(self) -> None:
        """Keep the spans that the app still holds, the latest to end, and their ancestors."""
        known, ended, held = list(self.started), self.ended.copy(), self._held()
        spans = ended | held
        kept = {*held, *islice(reversed(ended), _RECENT_KEPT)}
        most = len(kept) + _ANCESTORS_KEPT
        for key in list(kept):
            while (parent := spans[key].parent) and len(kept) < most:
                key = parent.span_id
                if key in kept or key not in spans:
                    break
                kept.add(key)
        for key in {*known, *ended} - kept:
            self.pruned = True
            for table in self.started, self.ended, self.message_ids:
                table.pop(key, None)
        self.prune_at = max(_PRUNE_AT, 2 * len(kept))


class FeedbackSpanProcessor(SpanProcessor):
    """Its hooks only keep references. Attributes are read when a context is asked for."""

    def __init__(self) -> None:
        # A WeakValueDictionary would run Python code for each trace, and double the cost of a short one.
        self._traces: dict[int, weakref.ref[LiveTrace]] = {}
        self._holder = f"_otel_feedback_{id(self)}"

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        ids = span.context
        live = self._join(span, ids.trace_id)
        live.started[ids.span_id] = weakref.ref(span)
        if len(live.started) > live.prune_at:
            live.prune()

    def on_end(self, span: ReadableSpan) -> None:
        ids = span.context
        if live := self._find(ids.trace_id):
            live.ended[ids.span_id] = span

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True  # The base class returns None, which stops a provider's flush of later processors.

    def _find(self, trace_id: int) -> LiveTrace | None:
        ref = self._traces.get(trace_id)
        return ref() if ref else None

    def _join(self, span: trace.Span, trace_id: int) -> LiveTrace:
        live = self._find(trace_id)
        if live is None:
            live = LiveTrace()
            self._traces[trace_id] = weakref.ref(live, partial(self._traces.pop, trace_id))
        setattr(span, self._holder, live)
        return live

    def snapshot(self, span: trace.Span) -> list[SpanSnapshot]:
        """What is known now of this span's trace. Nothing if it was sampled out."""
        ids = span.get_span_context()
        live = self._find(ids.trace_id)
        spans = live.spans() if live else {}
        if isinstance(span, ReadableSpan):  # also one that started before this processor was added
            spans[ids.span_id] = span
        return [_snapshot(key, known) for key, known in spans.items()]

    def has_all_spans(self, span: trace.Span) -> bool:
        """Whether `snapshot` has each span that began below this one, so that sums over them are right."""
        ids = span.get_span_context()
        live = self._find(ids.trace_id)
        return live is not None and not live.pruned and ids.span_id in live.started

    def note_message(self, span: trace.Span, message_id: str) -> None:
        """Remember the message id of a span that is sampled out or has ended."""
        ids = span.get_span_context()
        noted = self._join(span, ids.trace_id).message_ids
        noted[ids.span_id] = message_id
        for oldest in list(noted)[:-_PRUNE_AT]:
            noted.pop(oldest, None)

    def noted_message(self, span: trace.Span) -> str | None:
        ids = span.get_span_context()
        live = self._find(ids.trace_id)
        noted = live.message_ids.copy() if live else {}
        if len(noted) == 1 and not isinstance(span, ReadableSpan):
            return noted.popitem()[1]  # Sampled-out spans have no parent links, but there is only one answer.
        return noted.get(ids.span_id)


def _snapshot(span_id: int, span: ReadableSpan) -> SpanSnapshot:
    parent = span.parent
    return SpanSnapshot(
        f"{span_id:016x}",
        f"{parent.span_id:016x}" if parent else None,
        span.name,
        span.start_time or 0,
        span.end_time or 0,
        span.attributes or {},
        span.resource.attributes,
        bool(parent and parent.is_remote),
        span.status.status_code is trace.StatusCode.ERROR,
    )
