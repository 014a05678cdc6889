"""What an exporter provides: it maps records to items, sends some, and says what the reply means."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.model.limits import MIB
from otel_feedback.otlp.sender import Outcome, Sender

SPANS = "spans"
"""The lane and the part of every item that holds spans."""

Memo = tuple[int, ...]
Reply = Outcome | list[Outcome]
"""One outcome for the request, or one for each of its items."""


class Item(msgspec.Struct, gc=False):
    """The least that a destination takes or refuses."""

    part: str  # of its record; a part is sent again only when its body changes
    lane: str  # items share a request only with others of their lane
    body: bytes
    ref: Any = None  # whatever else `send` needs; for spans, their ids
    once: bool = False  # not sent again for a change of context


class Mapped(NamedTuple):
    items: list[Item]
    memo: Memo = ()  # stored before the items leave, and handed back with the record's later changes


class NeedsLink(Exception):
    """The record can leave only once its trace is known."""


class IdentityChanged(Exception):
    """This version may have left already, under an identity that it can no longer be given."""


class Exporter(ABC):
    """Used by one thread."""

    max_request_bytes = 3 * MIB  # below the 4 MiB that gRPC servers take by default
    sender: Sender

    @abstractmethod
    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        """The items of a live entry. May raise NeedsLink, or IdentityChanged unless the record is `replayed`."""

    @abstractmethod
    def retract(self, deletion: Entry) -> list[Item]:
        """The items that tell of a deletion; none if the destination cannot be told."""

    def spans(self, trace_id: str, data: bytes, sent: Collection[str]) -> Iterable[Item]:
        """The items of a stored trace's spans, but for those whose ids are in `sent`."""
        return ()

    @abstractmethod
    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        """One attempt. Trouble with the network or the destination never raises."""


def json_list(items: Sequence[Item]) -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % b",".join([item.body for item in items]))
