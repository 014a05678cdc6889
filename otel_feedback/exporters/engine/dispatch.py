"""Sending a batch's items in requests, halving a refused one until the item at fault stands alone."""

import re
from collections.abc import Callable, Iterator, Sequence

import msgspec

from otel_feedback.exporters.destinations.base import SPANS, Exporter, Item
from otel_feedback.otlp.sender import Outcome

FINAL = frozenset(("accepted", "refused", "too_large", "partial"))
POSTPONING = frozenset(("deferred", "early"))
ANSWERED = FINAL | POSTPONING
"""What a destination that works says of an item."""
PAUSING = frozenset(("unauthorized", "misdirected"))
_SMALL_BYTES = 64 * 1024
# OTLP lets a sender drop its data on these. They say nothing about the data, and ours is not ours to drop.
_FAULT = re.compile(r"408|425|5\d\d|INTERNAL|UNKNOWN")


class Parcel(msgspec.Struct, gc=False):
    """An item on its way."""

    item: Item
    digest: int = 0
    alone: bool = False
    outcome: Outcome | None = None  # None until a request that holds it is answered


def dispatch(exporter: Exporter, parcels: Sequence[Parcel], go_on: Callable[[bool], bool]) -> Outcome | None:
    """Fill in outcomes. Returns the failure that ended the batch, if one did.

    Before each request but the first, `go_on` is told whether any parcel is answered, and may end the batch.
    """
    requests, answered = list(_requests(parcels, exporter))[::-1], False
    while requests:
        request = requests.pop()
        reply = exporter.send(request[0].item.lane, [parcel.item for parcel in request])
        if isinstance(reply, Outcome):
            reply = _reconsidered(reply, request)
        if isinstance(reply, Outcome) and reply.status in ("refused", "too_large") and len(request) > 1:
            half = len(request) // 2
            requests += request[half:], request[:half]
        else:
            outcomes = [reply] * len(request) if isinstance(reply, Outcome) else reply
            for parcel, outcome in zip(request, outcomes, strict=True):
                parcel.outcome = outcome
            failures = [outcome for outcome in outcomes if outcome.status not in ANSWERED]
            for outcome in failures:
                if outcome.status in PAUSING or outcome.retry_after_s or len(failures) == len(request):
                    return outcome
            answered = True
        if requests and not go_on(answered):
            break
    return None


def turned_away(outcome: Outcome | None) -> bool:
    """Whether it is certain that the destination kept nothing."""
    if outcome is None or not outcome.connected:
        return True
    return outcome.status in (*PAUSING, "early") or outcome.code in ("429", "RESOURCE_EXHAUSTED")


def _reconsidered(outcome: Outcome, request: list[Parcel]) -> Outcome:
    # gRPC has one code for "too large" and "over quota". For a single small item it can only be the latter.
    is_small = len(request) == 1 and len(request[0].item.body) < _SMALL_BYTES
    if outcome.code == "402" or (is_small and outcome.status == "too_large" and outcome.code == "RESOURCE_EXHAUSTED"):
        return outcome._replace(status="unauthorized")
    return outcome._replace(status="retryable") if _FAULT.fullmatch(outcome.code) else outcome


def _requests(parcels: Sequence[Parcel], exporter: Exporter) -> Iterator[list[Parcel]]:
    """Spans go first, so that feedback finds something to attach to."""
    for lane in sorted({parcel.item.lane for parcel in parcels}, key=lambda lane: (lane != SPANS, lane)):
        request: list[Parcel] = []
        size = 0
        for parcel in parcels:
            if parcel.item.lane != lane:
                continue
            if parcel.alone:
                yield [parcel]
                continue
            is_full = len(request) == exporter.max_request_items
            if request and (is_full or size + len(parcel.item.body) > exporter.max_request_bytes):
                yield request
                request, size = [], 0
            request.append(parcel)
            size += len(parcel.item.body)
        if request:
            yield request
