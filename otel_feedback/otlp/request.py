"""What reading any export request involves: its outline, its size and the items refused."""

from collections import Counter
from typing import Any, Literal

from google.protobuf.message import DecodeError

from otel_feedback.errors import InvalidInput, TooLarge
from otel_feedback.model.limits import MAX_REQUEST_ITEMS
from otel_feedback.otlp.views import ExportRequest

Signal = Literal["logs", "traces"]
_REASONS_SHOWN = 5


class Refusals:
    """The items of one request that were refused, by reason. Reasons never quote users' text."""

    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()

    def add(self, reason: object, count: int = 1) -> None:
        self.reasons[str(reason)] += count

    @property
    def count(self) -> int:
        return self.reasons.total()

    @property
    def message(self) -> str:
        shown = self.reasons.most_common(_REASONS_SHOWN)
        return "; ".join(reason if count == 1 else f"{reason} ({count} times)" for reason, count in shown)


def read_outline(body: bytes) -> Any:
    """The request as an `ExportRequest` view, its items still serialized."""
    try:
        request = ExportRequest.FromString(body)
    except DecodeError:
        raise InvalidInput("the body is not an OTLP export request") from None
    items = 0
    for resource in request.resources:
        items += sum(len(scope.items) or 1 for scope in resource.scopes) or 1
        if items > MAX_REQUEST_ITEMS:
            raise TooLarge(f"a request may hold at most {MAX_REQUEST_ITEMS} log records or spans")
    return request
