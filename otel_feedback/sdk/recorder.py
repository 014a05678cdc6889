"""The application's one object for feedback."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import msgspec
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.model import validation
from otel_feedback.model.entry import Action, Entry
from otel_feedback.model.ids import dashed, own_vote_id, random_id
from otel_feedback.model.record import Feedback, Value, conversation_of
from otel_feedback.model.times import EPOCH, NS_PER_MS, from_ms
from otel_feedback.model.validation import TypeRule
from otel_feedback.otlp import wire
from otel_feedback.otlp.decode import relay_context
from otel_feedback.otlp.destination import destination_from_env
from otel_feedback.sdk.context import FeedbackContext, read_context
from otel_feedback.sdk.delivery import EXIT_TIMEOUT_S, Delivery
from otel_feedback.sdk.fields import Fields, Id, Target, next_version, read_record
from otel_feedback.sdk.outbox import DeliveryStats
from otel_feedback.sdk.processor import FeedbackSpanProcessor

if TYPE_CHECKING:
    from otel_feedback.tokens import SigningKey

_THUMBS = TypeRule(values=(-1, 1))
_TOKEN_LIFETIME_S = 24 * 3600


class FeedbackRecorder:
    """Records feedback and sends it over OTLP in the background. Make one; threads and forks can share it.

    Recording does no I/O, and raises only for the caller's own mistakes. Delivery trouble goes to the
    `otel_feedback` logger, to `stats` and to the result of `flush`.
    """

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        *,
        endpoint: str | None = None,
        protocol: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        attributes: Mapping[str, str | Sequence[str]] | None = None,
        types: Mapping[str, Mapping[str, Any]] | None = None,
        signing_key: str | None = None,
        max_queue_size: int = 100_000,
    ) -> None:
        try:
            self._types = {name: msgspec.convert(rule, TypeRule) for name, rule in (types or {}).items()}
        except msgspec.ValidationError as error:
            raise ConfigError(f"types: {error}") from None
        self._conventions = Conventions(attributes or {})
        self._signing_key: SigningKey | None = None
        if signing_key is not None:
            from otel_feedback import tokens  # cryptography loads only where tokens are used

            self._signing_key = tokens.SigningKey(signing_key)
        credential = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        destination = destination_from_env(endpoint, protocol, {**(headers or {}), **credential})
        self._delivery = Delivery(destination, max_queue_size)
        self._capture: Callable[[Entry], None] | None = None

        provider = tracer_provider or trace.get_tracer_provider()
        self._processor = FeedbackSpanProcessor()
        if isinstance(provider, TracerProvider):
            # Not a subclass's method: Phoenix's would remove the application's exporter.
            TracerProvider.add_span_processor(provider, self._processor)
        elif hasattr(provider, "add_span_processor"):  # with tracing off there is none
            provider.add_span_processor(self._processor)
        resource = getattr(provider, "resource", None) or Resource.create()
        self._relay = relay_context(dict(resource.attributes))

    def current_context(self, span: trace.Span | None = None) -> FeedbackContext:
        """The ids and context of the active span, or of `span`, as they are now. Empty with tracing off."""
        return read_context(span or trace.get_current_span(), self._processor, self._conventions)

    def add(
        self,
        feedback_type: str,
        value: Value | bool,
        *,
        author: Id | None = None,
        feedback_id: Id | None = None,
        **fields: Unpack[Fields],
    ) -> str:
        """Queue a new piece of feedback and return its id. The first record with a given id stands."""
        record = read_record(feedback_type, value, {**fields, "author": author, "feedback_id": feedback_id})
        if feedback_id is None:
            record.feedback_id = random_id()
        return self._record("create", record)

    def vote(self, feedback_type: str, value: Value | bool, *, author: Id, **fields: Unpack[Fields]) -> str:
        """Queue the author's vote, which replaces their earlier one on this answer. Returns its id."""
        return self._record("replace", _read_vote(feedback_type, value, author, fields))

    def retract(self, feedback_type: str, *, author: Id, **target: Unpack[Target]) -> str:
        """Queue the withdrawal of the author's vote, and return its id. They can vote again."""
        vote = _read_vote(feedback_type, 0, author, target)
        size_bytes = validation.normalize(vote)
        self._put(Entry(vote.feedback_id, next_version(), "delete", retracts_on=vote.trace_id), size_bytes)
        return vote.feedback_id

    def message_metadata(
        self,
        message_id: Id | None = None,
        *,
        author: Id | None = None,
        feedback_type: str = "thumbs",
        reasons: Sequence[str] = (),
        span: trace.Span | None = None,
    ) -> dict[str, str]:
        """Mark the active span, or `span`, as this message's, and return what to store with the message.

        The result is safe to show to the user and serves as `context=` later: `messageId` (made up if not
        given), `traceId` and `spanId` unless tracing is off, and for an `author` their `feedbackToken`.
        """
        message_id = random_id() if message_id is None else str(message_id)
        validation.check_id(message_id, "messageId")
        span = span or trace.get_current_span()
        if span.is_recording():
            span.set_attribute(wire.MESSAGE_ID, message_id)
        elif span.get_span_context().is_valid:
            self._processor.note_message(span, message_id)
        context = self.current_context(span) | {"messageId": message_id}
        metadata: dict[str, str] = {key: context[key] for key in ("messageId", "traceId", "spanId") if key in context}
        if author is not None:
            metadata["feedbackToken"] = self.token(feedback_type, author=author, reasons=reasons, context=context)
        return metadata

    def stream_start(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """The `start` part of a Vercel AI SDK UI message stream, for the result of `message_metadata`."""
        return {"type": "start", "messageId": metadata["messageId"], "messageMetadata": dict(metadata)}

    def token(
        self,
        feedback_type: str,
        *,
        author: Id,
        values: Sequence[Value] | None = None,
        reasons: Sequence[str] = (),
        expires_in_s: float = _TOKEN_LIFETIME_S,
        **target: Unpack[Target],
    ) -> str:
        """Sign a token with which a browser can cast, read and retract this one vote.

        It allows `values`, else what `types` declares, else -1 and 1. The context in it is encrypted.
        The buttons offer `reasons` after a thumbs-down, and those picked are stored as tags.
        """
        if self._signing_key is None:
            raise ConfigError("tokens need FeedbackRecorder(signing_key=...), with a key that the server has")
        from otel_feedback.tokens import Grant

        vote = _read_vote(feedback_type, 0, author, target)
        dashed_trace_id = dashed(vote.trace_id)
        validation.normalize(vote)
        rule = self._types.get(feedback_type, _THUMBS)
        if values is not None:
            rule = TypeRule(values=tuple(map(validation.normal_value, values)))
            for value in rule.values or ():
                validation.check_declared(msgspec.structs.replace(vote, value=value), self._types)
        elif rule.values is None and rule.scale() is None:
            raise InvalidInput(f"type {feedback_type!r} is open-ended, so its token needs values=", "values")
        if isinstance(reasons, str):
            raise InvalidInput("reasons must be a list of texts", "reasons")
        grant = Grant(vote, rule, tuple(dict.fromkeys(reasons)), dashed_trace_id)
        return self._signing_key.sign(grant, int(time.time() + expires_in_s))

    def flush(self, timeout_s: float = 5.0) -> bool:
        """Wait for what is queued. True only if all feedback since the last flush was acknowledged."""
        return self._capture is not None or self._delivery.outbox.flush(timeout_s)

    def shutdown(self, timeout_s: float = EXIT_TIMEOUT_S) -> bool:
        """Flush and stop. It runs by itself when the process exits normally."""
        return self._delivery.close(timeout_s)

    @property
    def stats(self) -> DeliveryStats:
        return self._delivery.outbox.stats

    def _record(self, action: Action, record: Feedback) -> str:
        version, dashed_trace_id = next_version(), dashed(record.trace_id)
        if record.timestamp is EPOCH:
            record.timestamp = from_ms(version // NS_PER_MS)
        size_bytes = validation.normalize(record)
        validation.check_declared(record, self._types)
        entry = Entry(record.feedback_id, version, action, record, relay=self._relay, dashed_trace_id=dashed_trace_id)
        self._put(entry, size_bytes)
        return entry.id

    def _put(self, entry: Entry, size_bytes: int) -> None:
        if self._capture:
            self._capture(entry)
        else:
            self._delivery.outbox.put(entry, size_bytes)


def _read_vote(feedback_type: str, value: object, author: Id, fields: Mapping[str, Any]) -> Feedback:
    if "feedback_id" in fields:
        raise InvalidInput("a vote's id is derived from its type, author and target", "feedbackId")
    vote = read_record(feedback_type, value, {**fields, "author": author})
    vote.feedback_source = vote.feedback_source or "user"
    try:
        vote.feedback_id = own_vote_id(
            vote.feedback_type,
            vote.feedback_user_id or "",
            message_id=vote.message_id,
            trace_id=vote.trace_id,
            span_id=vote.span_id,
            thread_id=conversation_of(vote),
        )
    except UnicodeEncodeError:
        raise InvalidInput("text holds a lone surrogate, which is not Unicode") from None
    return vote
