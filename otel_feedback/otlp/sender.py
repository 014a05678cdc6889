"""One attempt at sending an export request, and what its reply means.

The stock exporters report success for a partial success and for a redirect, so they cannot confirm delivery.
"""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple, Self

from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.request import Signal
from otel_feedback.otlp.views import view

Status = Literal[
    "accepted",  # all of it; the message may hold a warning
    "partial",  # `rejected` items were refused and the rest kept; never send it again
    "retryable",  # a temporary failure, or no answer
    "too_large",  # smaller requests may pass
    "unauthorized",  # the credentials are missing, wrong or not enough
    "misdirected",  # what answered is not an OTLP receiver for this signal: a redirect, a 404, a web page
    "refused",  # this data will never be accepted
    "deferred",  # this data is to be sent again later, but other data may pass now; never from an OTLP receiver
    "early",  # likewise, because what the data refers to has not arrived
]
MAX_REPLY_BYTES = 4 * 1024 * 1024
_MAX_MESSAGE_CHARS = 1000
_SHORTEST_SECRET = 4  # hiding a header value such as "1" would only garble the message

# The replies for logs and traces share these field numbers.
view("PartialSuccess", rejected=(1, "int64"), message=(2, "string"))
_Reply = view("ExportReply", partial=(1, "PartialSuccess"))


class Outcome(NamedTuple):
    status: Status
    message: str = ""  # one line, safe to log
    rejected: int = 0
    retry_after_s: float | None = None
    code: str = ""  # the HTTP status or gRPC code of a failure, for callers that read some otherwise than OTLP does
    connected: bool = True  # if not, nothing can have arrived


class Sender(ABC):
    """A connection to one destination, for one thread at a time. It does not survive a fork."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._secrets = sorted((s for s in destination.secrets() if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def send(self, signal: Signal, request: bytes) -> Outcome:
        """Send a serialized export request once. Trouble with the network or the receiver never raises."""
        return self.safe(self._attempt(signal, request))

    def safe(self, outcome: Outcome) -> Outcome:
        """The outcome with its message as one short line without credentials."""
        message = outcome.message
        for secret in self._secrets:
            message = message.replace(secret, "[hidden]")
        printable = "".join(c if c.isprintable() else " " for c in message[:_MAX_MESSAGE_CHARS])
        return outcome._replace(message=printable.strip())

    @abstractmethod
    def _attempt(self, signal: Signal, request: bytes) -> Outcome: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def acknowledgement(rejected: int, message: str) -> Outcome:
    if rejected > 0:
        return Outcome("partial", message or "no reason given", rejected)
    return Outcome("accepted", message)


def read_reply(body: bytes) -> Outcome:
    """The meaning of a serialized export response. Raises DecodeError if it is none."""
    partial = _Reply.FromString(body).partial
    return acknowledgement(partial.rejected, partial.message)
