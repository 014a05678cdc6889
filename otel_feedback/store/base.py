"""What a store provides. Every view of it is bound to one tenant."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.storage import Storage
from otel_feedback.store.batches import WHOLE
from otel_feedback.store.scan import Rows, Scan

T = TypeVar("T")

MARKERS = "markers"
"""The space of notes whose values are whole numbers that only rise: of two that race, the higher stays."""

RESTORED = "restored"
"""The space in which a restore leaves each tenant a note, which holds its exporters until someone resumes them."""

OWN_TENANT = ""
"""Has the notes that concern the whole store. `Store.tenants` leaves it out."""


class Change(msgspec.Struct, array_like=True, gc=False):
    """A place in the change feed. The feed holds each id once, at its latest change."""

    seq: int  # rises within a tenant, from 1
    changed_ms: int
    entry: Entry


def arrival_place(cursor: str) -> tuple[int, int]:
    """Of a cursor from `Reader.arrivals`: the store's time in Unix milliseconds, and the chunk's number."""
    arrived_ms, chunk = map(int, (cursor or "0 0").split())
    return arrived_ms, chunk


Shifts = list[tuple[int, int]]
"""Each time that the system's clock was put back: the time that it then showed, and how far arrivals lead it since."""


def arrival_time(shifts: Shifts, system_ms: int) -> int:
    return system_ms + next((lead for since, lead in reversed(shifts) if since <= system_ms), 0)


class Reader(Protocol):
    """Lookups by key."""

    def head(self) -> int:
        """The feed's end: every later change will have a higher `seq`."""

    def changes(self, after: int, limit: int) -> Sequence[Change]:
        """The next changes in order. Large records shorten the list; only an empty one means the end."""

    def deletions(self, after: int, limit: int) -> Sequence[Change]:
        """The next changes that are deletions, in order. Like a `Table`, it may show some past the head."""

    def backlog(self, after: int) -> int:
        """How many changes follow."""

    def get(self, ids: Collection[str]) -> dict[str, Entry]:
        """The stored entries, deletions included."""

    def feedback_on(self, *, trace_ids: Collection[str] = (), message_ids: Collection[str] = ()) -> list[Entry]:
        """Live entries whose `trace_id` or `message_id` is one of these, each once."""

    def votes_with_alias(self, ids: Collection[str]) -> list[Entry]:
        """Live entries that have one of these among their `aliases`, each once."""

    def existing_traces(self, trace_ids: Collection[str]) -> set[str]:
        """Those that are stored. Cheaper than their sizes."""

    def trace_sizes(self, trace_ids: Collection[str]) -> dict[str, int]:
        """For each stored trace, the bytes that it takes as stored, which grow with each chunk. Reads no spans."""

    def traces(self, trace_ids: Collection[str], part_bytes: int = WHOLE) -> Iterator[tuple[str, bytes]]:
        """Each stored trace's id and the data of its chunks joined, holding a few MB plus one trace at a time.

        A trace of over `part_bytes` comes in several parts, one after another, of whole chunks.
        """

    def traces_with(self, key: Literal["message", "thread"], ids: Collection[str]) -> dict[str, dict[str, int]]:
        """For each id that a chunk carries, the traces that carry it and their start in Unix nanoseconds."""

    def arrivals(self, after: str, before_ms: int, limit: int) -> tuple[list[str], str]:
        """The traces of the next chunks to have arrived before `before_ms`, by the store's clock, oldest first.

        Also gives the cursor to go on from, which stays good across deletions and restarts; "" is the start.
        A trace may come again with a later chunk. Only an empty list means the end; its cursor is `after`.
        """

    def last_arrival(self) -> str:
        """The cursor after the latest chunk, or "" without one. Compare cursors by `arrival_place`."""

    def notes(self, space: str, keys: Collection[str]) -> dict[str, bytes]:
        """Small values kept beside the data, such as deletion markers and exporters' positions."""

    def scan_notes(self, space: str, after: str, limit: int) -> dict[str, bytes]:
        """The next notes in key order."""


class Transaction(Reader, Protocol):
    """Reads see the transaction's own writes."""

    def put(self, entries: Sequence[Entry]) -> None:
        """Store changed entries. Of several with one id, the last stands."""

    def purge(self, deletions: Sequence[Change]) -> None:
        """Forget old deletions, as read from the feed in this transaction: their ids are unknown again.

        The change at the head is never among them. A store may leave this to an expiry of its own.
        """

    def add_spans(self, chunks: Sequence[TraceChunk]) -> None:
        """Raises Unavailable when space is short, so that what is left goes to feedback."""

    def delete_spans(self, trace_ids: Collection[str]) -> None:
        """With the traces' summaries."""

    def put_notes(self, space: str, notes: Mapping[str, bytes]) -> None: ...

    def drop_notes(self, space: str, keys: Collection[str]) -> None: ...


Recheck = Callable[[Transaction, Sequence[Entry], Sequence[TraceChunk]], None]
"""Checks stored entries and chunks against the spans, feedback and markers that are stored now."""


class Dimension(NamedTuple):
    """Something to group by: a field, or `metadata` with a key."""

    field: str
    key: str | None = None


class Dialect(NamedTuple):
    """The SQL that differs between stores, as format strings."""

    divide: str  # whole-number division of {0} by {1}
    last: str  # the number with the latest ts
    quantiles: str  # a list of exact, interpolated quantiles of number at the fractions in {0}


class Table(Protocol):
    """Live feedback as SQL, current as of `reader.head()` or later.

    Columns: `ref` (for `fetch`), `seq`, `ts` (Unix milliseconds) and `number` (null for text feedback).
    Text is reached only through the methods, which return SQL and keep users' text out of it.
    """

    @property
    def reader(self) -> Reader: ...
    @property
    def dialect(self) -> Dialect: ...
    @property
    def source(self) -> str:
        """What follows FROM."""

    @property
    def scope(self) -> str:
        """The condition that keeps a query to this tenant's live feedback."""

    def equals(self, field: str, texts: Collection[str | None]) -> str: ...

    def number(self, field: str) -> str:
        """The column of a number field."""

    def contains(self, field: str, text: str | None) -> str: ...

    def has_metadata(self, key: str, text: str | None) -> str: ...

    def search(self, folded: str, in_values: bool) -> str: ...

    def group_key(self, dimension: Dimension, alias: str) -> tuple[str, str]:
        """The expression to group by, and any join that it needs, which may use `alias`."""

    def labels(self, dimension: Dimension, keys: Sequence[Any]) -> list[str | None]:
        """The texts behind group keys."""

    def keys(self, field: str, texts: Sequence[str]) -> Sequence[Any]:
        """The group keys of a text field's records that hold these texts: `labels` in reverse."""

    def number_range(self, feedback_type: str) -> tuple[float, float] | None:
        """The lowest and highest number among the type's live records."""

    def groups(self, scan: Scan) -> Rows:
        """The rows of `scan.sql()`, by whatever way is quickest."""

    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def arrays(self, sql: str) -> list[Any]:
        """Columns of numbers, never null and each with its own name, as NumPy arrays. No rows may mean no columns."""

    def code(self, key: str) -> str:
        """A whole number that stands for a group key, and 0 for unset."""

    def digest(self, field: str) -> str:
        """Like `code`, but slower, and the same for one text in any text field."""

    def fetch(self, refs: Sequence[Any]) -> Sequence[Change]:
        """The records behind `ref` values, in that order."""


class Store(Protocol):
    """Thread-safe. A temporary failure raises Unavailable."""

    @property
    def secret(self) -> bytes:
        """Random, and fixed for the life of the data; it keys the hashes in deletion markers."""

    @property
    def settle_s(self) -> float:
        """How long an acknowledged write may take to come within `head`, `changes` and `arrivals`."""

    @property
    def traces_a_deletion(self) -> int:
        """How many traces it is best to delete in one transaction."""

    def expire_after(self, feedback_s: int | None, traces_s: int | None, *, pruned_at_s: int | None) -> None:
        """Retention's ages, for a store that removes old rows by itself. It takes none that the pruner has not passed.

        `pruned_at_s` is the time that the last whole pass went by. Without it, no row may go sooner than before.
        """

    def recheck_with(self, recheck: Recheck) -> None:
        """A store whose writers can race calls this after its inserts, until nothing more changes."""

    def prepare(self, chunks: Sequence[TraceChunk]) -> None:
        """Optional: do the part of adding them that needs no transaction, so that no other write waits for it."""

    def read(self, tenant: str) -> AbstractContextManager[Reader]: ...

    def query(self, tenant: str, work: Callable[[Table], T]) -> T:
        """Run `work`, perhaps more than once, on a table that holds every acknowledged write."""

    def write(self, tenant: str, work: Callable[[Transaction], T]) -> T:
        """Run `work` and return once its writes are on disk. If it raises, it writes nothing."""

    def make_room(self) -> int:
        """Call before each write that deletes, so that it succeeds on a full disk. Gives the bytes of spans to take."""

    def tenants(self, space: str | None = None) -> list[str]:
        """Every tenant that has data, or with `space` a note there, whether or not a key still names it."""

    def space(self) -> Storage:
        """Call it now and then: the days left follow from the growth between calls."""

    def size_bytes(self) -> int:
        """The space that all tenants' data takes on disk."""

    def check(self) -> None:
        """Raise Unavailable unless feedback could be stored now. Quick: readiness probes call it."""

    def close(self) -> None: ...
