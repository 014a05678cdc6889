"""What a destination provides: its settings, and an exporter that maps records to items, sends some, and says what
the reply means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta, field

from otel_feedback.edge.access import DEFAULT_TENANT, Name
from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import Filter, parse_filter
from otel_feedback.model.limits import MIB
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.sender import Outcome, Sender
from otel_feedback.service.core import Core

SPANS = "spans"
"""The part of every item that holds a piece of a trace, and the lane of those that hold spans."""

Token = Annotated[str, Meta(pattern=r"^\s*[!-~]+\s*\Z")]
Digest = Callable[[bytes], int]
"""Keyed by the store's secret, so it may stand for users' text in what is stored."""
Memo = dict[str, Any]
"""What an exporter remembers of a record. It is stored, so it holds no text of users'."""
Reply = Outcome | list[Outcome]
"""One outcome for the request, or one for each of its items."""

MASTRAS_CONTEXT = (
    "tags",
    *(f"{of}entity_{part}" for of in ("", "parent_", "root_") for part in ("type", "id", "name", "version_id")),
    *("user_id", "organization_id", "resource_id", "run_id", "session_id", "thread_id", "request_id", "environment"),
    *("service_name", "execution_source", "experiment_id"),
)
"""Listed by name, so that a new field reaches nobody unasked, and in an order that stored digests depend on."""

encode_sorted = msgspec.json.Encoder(order="sorted").encode
_SOURCE_FILTERS = ("feedbackSource", "source", "evaluator")


class ExporterConfig(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    tenant: Name = DEFAULT_TENANT
    filter: dict[str, Any] = field(default_factory=dict)
    omit: list[str] = field(default_factory=list)
    backfill: bool = False
    wait_for_trace_s: Annotated[float, Meta(ge=0, le=86_400)] = 30
    timeout_s: Annotated[float, Meta(gt=0, le=300)] = 10
    ca_file: str | None = None

    address_setting: ClassVar[str] = "endpoint"
    is_for_people: ClassVar[bool] = False  # it would pass a program's scores off as people's feedback

    @property
    def sends_spans(self) -> bool:
        return getattr(self, "rated_traces", False)

    def filters(self) -> dict[str, Any]:
        filters: dict[str, Any] = msgspec.to_builtins(self.filter)  # YAML reads a bare date as a date
        if self.is_for_people and all(filters.get(name) is None for name in _SOURCE_FILTERS):
            filters["evaluator"] = False
        return filters

    def conditions(self) -> Filter:
        """Some may be unresolved."""
        return parse_filter(self.filters())

    def destination(self) -> Destination:
        raise NotImplementedError

    def open(self, core: Core, digest: Digest) -> "Exporter":
        raise NotImplementedError

    def _destination(self, endpoint: str, **options: Any) -> Destination:
        return Destination(endpoint=endpoint, timeout_s=self.timeout_s, ca_file=self.ca_file, **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"  # it holds secrets


class Item(msgspec.Struct, gc=False):
    """The least that a destination takes or refuses."""

    part: str  # of its record; a part is sent again only when its body changes
    lane: str  # items share a request only with others of their lane
    body: bytes  # its digest is stored, so the same content must always give the same bytes
    ref: Any = None  # whatever else `send` needs; for a piece of a trace, the ids of what it holds
    once: bool = False  # not sent again for a change of context
    alone: bool = False  # needs a request of its own


class Mapped(NamedTuple):
    items: Sequence[Item] = ()
    memo: Memo | None = None  # stored before the items leave, and handed back with the record's later changes
    final_memo: Memo | None = None  # takes its place once all are accepted; it outlasts even a deletion


class NeedsLink(Exception):
    """The record can leave only once its trace is known."""


class IdentityChanged(Exception):
    """This version may have left already, under an identity that it can no longer be given."""


class Exporter(ABC):
    """Used by one thread. Entries come without their omitted fields."""

    max_request_items = 1000
    max_request_bytes = 3 * MIB  # below the 4 MiB that gRPC servers take by default
    sends_each_version = True  # if not, a new version with the same items is not sent
    rests_until_ms = 0  # no batch starts before this, by the core's clock
    sender: Sender

    def takes(self, entry: Entry) -> bool:
        """False if the destination has no place for the record, which is then treated as one filtered out."""
        return True

    @abstractmethod
    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        """The items of a live entry. May raise NeedsLink, or IdentityChanged unless the record is `replayed`."""

    def retract(self, deletion: Entry, memo: Memo) -> Mapped:
        """The items that tell of a deletion; none if the destination cannot be told."""
        return Mapped()

    def former_body(self, item: Item) -> bytes | None:
        """The body that an earlier release gave the same item, where that differs. Its digests are still stored."""
        return None

    def spans(self, trace_id: str, data: bytes, sent: Collection[str]) -> Iterable[Item]:
        """The items of a stored trace, but for what has its id in `sent`."""
        return ()

    @abstractmethod
    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        """One attempt. Trouble with the network or the destination never raises."""


def json_list(items: Sequence[Item]) -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % b",".join([item.body for item in items]))


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token.strip()}"}


def without_unset(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def each_refused(outcome: Outcome, items: Sequence[Item]) -> Reply:
    """A partial success that refuses as many as were sent does say which."""
    if outcome.status == "partial" and outcome.rejected >= len(items):
        return [outcome._replace(status="refused")] * len(items)
    return outcome
