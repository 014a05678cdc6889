"""The steps of `otel-feedback doctor`: the path of one vote, checked at each stage."""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_feedback.client.clients import FeedbackClient
from otel_feedback.errors import FeedbackError, NotFound
from otel_feedback.model.entry import Entry, deletion
from otel_feedback.model.ids import vote_id
from otel_feedback.model.record import Feedback
from otel_feedback.model.times import NS_PER_MS, from_ms
from otel_feedback.otlp import wire
from otel_feedback.otlp.destination import Destination, destination_from_env
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.otlp.request import Signal
from otel_feedback.otlp.sender import Sender
from otel_feedback.otlp.transports import open_sender

NAME = "otel-feedback-doctor"
_POLL_S = 0.1
_REFUSALS_SHOWN = 10
_RECORDS_SAMPLED = 20
_ADVICE = {
    "retryable": "Is it running, and are the host, port and protocol right?",
    "unauthorized": "Check --key, or with --via, OTEL_EXPORTER_OTLP_HEADERS.",
    "misdirected": "Is this an OTLP port, and does a Collector there have a pipeline for {signal}?",
}
_LOST_ON_THE_WAY = "Check the Collector's log, and that its exporter's key is of the same tenant as --key."


def check_up(
    url: str, key: str | None, ca_file: Path | None, via: str | None, protocol: str | None, timeout_s: float
) -> bool:
    """Print each step's result. True if a vote gets through."""
    headers = {"authorization": f"Bearer {key}"} if key else {}
    direct = Destination(endpoint=url, headers=headers, ca_file=str(ca_file) if ca_file else None)
    destination = replace(destination_from_env(via, protocol) if via else direct, timeout_s=timeout_s)
    with (
        FeedbackClient(url, key, ca_file=ca_file, timeout_s=timeout_s, retries=0) as api,
        open_sender(destination) as sender,
    ):
        healthy = _Checkup(api, sender, timeout_s).run()
    print("\nFeedback gets through." if healthy else "\nFeedback does not get through in full.")
    return healthy


class _Checkup:
    def __init__(self, api: FeedbackClient, sender: Sender, timeout_s: float) -> None:
        self._api, self._sender, self._timeout_s = api, sender, timeout_s
        self._trace_id = secrets.token_hex(16)
        self._message_id = f"{NAME}-{self._trace_id}"
        self._vote_id = vote_id(NAME, NAME, message_id=self._message_id)
        self._version = time.time_ns()

    def run(self) -> bool:
        if not _step("the server answers, and lets us read", self._api.capabilities):
            return False
        to = self._sender.destination
        try:
            spans = _step(f"a span is accepted by {to}", self._send_span)
            spans = spans and _step("the span is stored", self._await_span)
            votes = _step(f"a vote is accepted by {to}", self._send_vote)
            votes = votes and _step("the vote is stored", self._await_vote)
            linked = spans and votes and _step("the vote is linked to its trace", self._await_link)
            retracted = votes and _step("a retraction removes the vote", self._retract)
        finally:
            _step(f"the test data is deleted (trace {self._trace_id})", self._clean_up, failure="warn")
        _step("recently rated traces hold their conversations", self._check_content, failure="warn")
        self._list_refusals()
        return linked and retracted

    def _send_span(self) -> None:
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = NAME
        span = group.scope_spans.add().spans.add(
            trace_id=bytes.fromhex(self._trace_id),
            span_id=secrets.token_bytes(8),
            name=NAME,
            start_time_unix_nano=self._version,
            end_time_unix_nano=self._version + NS_PER_MS,
        )
        span.attributes.add(key=wire.MESSAGE_ID).value.string_value = self._message_id
        self._send("traces", request.SerializeToString())

    def _await_span(self) -> None:
        def stored() -> bool:
            try:
                return bool(self._api.get_trace(self._trace_id))
            except NotFound:
                return False

        self._await(stored, f"A traces pipeline must export to this server, unsampled. {_LOST_ON_THE_WAY}")

    def _send_vote(self) -> None:
        vote = Feedback(
            feedback_id=self._vote_id,
            timestamp=from_ms(self._version // NS_PER_MS),
            feedback_type=NAME,
            value=1,
            feedback_source=NAME,
            feedback_user_id=NAME,
            message_id=self._message_id,
        )
        self._send("logs", encode_logs([Entry(self._vote_id, self._version, "replace", vote)]))

    def _await_vote(self) -> None:
        advice = f"A logs pipeline must export {wire.FEEDBACK_EVENT} events to this server. {_LOST_ON_THE_WAY}"
        self._await(self._stored_vote, advice)

    def _await_link(self) -> None:
        advice = f"No processor may remove the attribute {wire.MESSAGE_ID} from spans or log records."
        self._await(lambda: (vote := self._stored_vote()) and vote.trace_id == self._trace_id, advice)

    def _retract(self) -> None:
        self._send("logs", encode_logs([deletion(self._vote_id, self._version + 1)]))
        self._await(lambda: not self._stored_vote(), f"A filter must also keep {wire.DELETION_EVENT} events.")

    def _clean_up(self) -> None:
        """The markers that these leave also discard whatever is still in a Collector's queue."""
        self._api.delete([self._vote_id])
        self._api.delete_traces([self._trace_id])

    def _check_content(self) -> None:
        votes = {"perPage": _RECORDS_SAMPLED, "evaluator": "false", "linkStatus": "linked"}
        latest = self._api.request("GET", "/feedback", params=votes)["feedback"]
        hints: set[str | None] = set()
        for trace_id in {record["traceId"] for record in latest if record.get("traceId")}:
            with suppress(NotFound):
                hints.add(
                    self._api.request("GET", f"/review/conversation/{quote(trace_id, '')}")["turn"]["contentHint"]
                )
        if advice := sorted(filter(None, hints)):
            raise FeedbackError("\n".join(advice))

    def _list_refusals(self) -> None:
        counts: Counter[tuple[str, str]] = Counter()
        latest: dict[tuple[str, str], str] = {}
        for refusal in self._api.request("GET", "/refusals")["refusals"]:  # newest first
            cause = refusal["kind"], refusal["reason"]
            counts[cause] += refusal["count"]
            latest.setdefault(cause, refusal["at"])
        print("\nThe server recently refused:" if counts else "\nThe server has refused nothing since it started.")
        for (kind, reason), at in list(latest.items())[:_REFUSALS_SHOWN]:
            print(f"  {at}  {counts[kind, reason]} × {kind}: {reason}")

    def _stored_vote(self) -> Feedback | None:
        return self._api.get(self._vote_id)

    def _send(self, signal: Signal, request: bytes) -> None:
        outcome = self._sender.send(signal, request)
        if outcome.status != "accepted":
            raise FeedbackError(f"{outcome.message}\n{_ADVICE.get(outcome.status, '').format(signal=signal)}")

    def _await(self, arrived: Callable[[], object], advice: str) -> None:
        deadline = time.monotonic() + self._timeout_s
        while not arrived():
            if time.monotonic() > deadline:
                raise FeedbackError(f"Not within {self._timeout_s:g} s.\n{advice}")
            time.sleep(_POLL_S)


def _step(promise: str, check: Callable[[], object], failure: str = "FAIL") -> bool:
    try:
        check()
    except FeedbackError as error:
        print(f"{failure:<6}{promise}", *str(error).strip().splitlines(), sep="\n        ", flush=True)
        return False
    print(f"{'ok':<6}{promise}", flush=True)
    return True
