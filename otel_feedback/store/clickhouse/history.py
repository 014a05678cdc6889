"""The stored states of one feedback id.

Left to itself ClickHouse would keep one row, and no single version number can say which: one writer may hold the
later vote and another the later review. So every state is a row of its own, and readers merge them.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from otel_feedback.model.entry import Entry, merge

_encode = msgspec.json.Encoder().encode
decode_entry = msgspec.json.Decoder(Entry).decode


class State(msgspec.Struct, gc=False):
    entry: Entry
    body: bytes
    generation: int  # rises when derived context is worked out anew, which may also make it smaller
    digest: int
    saved: bool = False


class Completion(msgspec.Struct, frozen=True, order=True, gc=False):
    """A state reached the change feed and the query table, and was checked against racing writes."""

    seq: int
    digest: int
    covers: frozenset[int]  # the digests of the states that it made obsolete


def new_state(owner: int, entry: Entry, generation: int = 0) -> State:
    """The digest depends on the owner, so that equal records of two tenants never share one."""
    body = _encode(entry)
    return State(entry, body, generation, xxh3_64_intdigest(body, owner + generation))


class History:
    __slots__ = ("completion", "current", "owner", "states")

    def __init__(self, owner: int, states: Iterable[State], completion: Completion | None = None) -> None:
        self.owner, self.completion = owner, completion
        self.states = {state.digest: state for state in states}
        joined = _join(owner, [*self.states.values()])
        # Another version spells the same state in other bytes, so a stored one is known by its content.
        same = [
            s for s in self.states.values() if s.saved and (s.entry, s.generation) == (joined.entry, joined.generation)
        ]
        if same:
            joined = min(same, key=lambda state: (not completion or state.digest != completion.digest, state.digest))
        self.current = self.states.setdefault(joined.digest, joined)

    @classmethod
    def of(cls, owner: int, entry: Entry) -> "History":
        return cls(owner, [new_state(owner, entry)])

    @property
    def is_finished(self) -> bool:
        """If not, its writer is still at work or has died, and any other writer may finish the job."""
        completion = self.completion
        if completion is None or completion.digest != self.current.digest:
            return False
        return self.states.keys() - completion.covers == {completion.digest}

    def after(self, entry: Entry) -> "History":
        current = self.current
        state = new_state(self.owner, entry, current.generation + (_derivation(entry) != _derivation(current.entry)))
        return History(self.owner, [state, *(s for s in self.states.values() if s.saved)], self.completion)

    def union(self, other: "History") -> "History":
        completion = max(filter(None, (self.completion, other.completion)), default=None)
        return History(self.owner, [*self.states.values(), *other.states.values()], completion)

    def completion_at(self, seq: int) -> Completion:
        return Completion(seq, self.current.digest, frozenset(self.states.keys() - {self.current.digest}))


def read_histories(rows: Iterable[Any]) -> dict[str, History]:
    """From rows of (owner, digest, generation, body, seq, covers). Ids that share a key are told apart here."""
    states: dict[tuple[int, int], State] = {}
    found: dict[str, tuple[int, list[State], list[Completion]]] = {}
    for owner, digest, generation, body, seq, covers in rows:
        state = states.get((owner, digest)) or State(decode_entry(body), body, generation, digest, saved=True)
        states[owner, digest] = state
        _, own, completions = found.setdefault(state.entry.id, (owner, [], []))
        own.append(state)
        if seq:
            completions.append(Completion(seq, digest, frozenset(covers)))
    return {
        key: History(owner, own, max(completions, default=None)) for key, (owner, own, completions) in found.items()
    }


def _join(owner: int, states: list[State]) -> State:
    """`merge`, but for context derived here: there the later derivation stands, as it does in one process."""
    if len(states) == 1:
        return states[0]
    # Writes that differ only in the order of metadata keys tie, and all readers must pick the same one.
    states.sort(key=lambda state: state.digest)
    merged = reduce(merge, (state.entry for state in states))
    write = _as_sent(merged)
    linked = [s for s in states if _is_derived_here(s.entry) and _as_sent(s.entry) == write]
    if linked:
        latest = max(state.generation for state in linked)
        standing = reduce(merge, (s.entry for s in linked if s.generation == latest))
        merged = replace(merged, derived=standing.derived, aliases=standing.aliases)
    return new_state(owner, merged, max(state.generation for state in states))


def _derivation(entry: Entry) -> object:
    return entry.derived, entry.aliases


def _is_derived_here(entry: Entry) -> bool:
    return bool(entry.aliases or (entry.derived and not entry.derived.imported))


def _as_sent(entry: Entry) -> Entry:
    return replace(entry, derived=None, aliases=None, review=None, redated=None)
