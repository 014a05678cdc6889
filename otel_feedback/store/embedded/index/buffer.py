"""Changes on their way into the index. DuckDB is quick only with many, so they wait here, already as numbers."""

from array import array
from collections import defaultdict
from datetime import datetime
from functools import reduce
from itertools import compress
from operator import iadd
from typing import Any

import numpy as np
from msgspec.structs import astuple

from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import LABEL
from otel_feedback.model.record import FIELDS, NUMBER_FIELDS, TEXT_FIELDS
from otel_feedback.store.embedded.index.codes import UNSET, WHOLE, CodeBook
from otel_feedback.store.embedded.index.collections import COLLECTIONS, MEMBER_COLUMNS, BufferedCollections
from otel_feedback.store.embedded.reader import Row

Columns = dict[str, Any]

_ROWS_AT_ONCE = 500
_MOST_ROWS, _MOST_MEMBERS = 32_768, 131_072


class Buffer:
    """Adding makes no NumPy call, since each would give up the GIL and wait for it again."""

    def __init__(self, book: CodeBook) -> None:
        self._book = book
        self.stale_slots: dict[int, list[int]] = {}  # for each tenant here, those that the index may have rows for
        self._slots, self._is_live = array(WHOLE), bytearray()  # of every change; the rest is of live ones only
        self._tenants, self._seqs, self._seconds, self._numbers = array(WHOLE), array(WHOLE), array("d"), array("d")
        self._codes: defaultdict[str, array[int]] = defaultdict(lambda: array(WHOLE))
        self._amounts: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._collections = {name: BufferedCollections(name, book) for name in COLLECTIONS}

    @property
    def is_full(self) -> bool:
        return len(self._slots) >= _MOST_ROWS or any(
            own.member_count >= _MOST_MEMBERS for own in self._collections.values()
        )

    def add(self, tenant: int, rows: list[Row], last_slot: int) -> int:
        """`last_slot` is the tenant's highest so far; returns the new one."""
        stale = self.stale_slots.setdefault(tenant, [])
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            seqs, _, entries, slots = zip(*map(astuple, rows[start : start + _ROWS_AT_ONCE]), strict=True)
            is_live = bytes([entry.sent is not None for entry in entries])
            self._slots.fromlist(list(slots))
            self._is_live += is_live
            self._add_live(tenant, list(compress(entries, is_live)), list(compress(seqs, is_live)))
            stale += [slot for slot in slots if slot <= last_slot]
            last_slot = max(last_slot, *slots)
        return last_slot

    def columns(self) -> tuple[Columns, Columns]:
        """For the tables `feedback` and `members`, from each slot's latest change. Unset columns are left out."""
        if not self._seqs:
            return {}, {}
        slots, is_live = np.array(self._slots, np.int64), np.array(self._is_live, bool)
        is_latest = np.zeros(len(slots), bool)
        is_latest[-1 - np.unique(slots[::-1], return_index=True)[1]] = True
        slots, is_latest = slots[is_live], is_latest[is_live]
        codes = np.array([*map(self._padded, self._codes)], np.int64)
        members = np.empty((len(MEMBER_COLUMNS), 0), np.int64)
        for at, name in enumerate(self._codes):
            if name in COLLECTIONS:
                codes[at], own = self._collections[name].columns(codes[at], slots, is_latest)
                members = np.hstack([members, own])
        plain = {
            "tenant": np.array(self._tenants, np.int64),
            "ref": slots,
            "seq": np.array(self._seqs, np.int64),
            "ts": np.rint(np.array(self._seconds) * 1000).astype(np.int64),
            "number": np.array(self._numbers),
            **{name: np.array(self._padded_amounts(name)) for name in self._amounts},
        }
        # Nearly every query names a type, and scans runs of one type faster than a mix.
        order = np.lexsort((codes[[*self._codes].index("feedback_type")], plain["tenant"]))
        order = order[is_latest[order]]
        coded = dict(zip(self._codes, codes.take(order, axis=1), strict=True))
        return (
            {name: column[order] for name, column in plain.items()} | coded,
            dict(zip(MEMBER_COLUMNS, np.ascontiguousarray(members), strict=True)) if members.size else {},
        )

    def _add_live(self, tenant: int, entries: list[Entry], seqs: list[int]) -> None:
        values: list[Any] = reduce(iadd, [astuple(entry.filled()) for entry in entries], [])
        fields = {name: values[at :: len(FIELDS)] for at, name in enumerate(FIELDS)}
        fields["link_status"] = [entry.link_status for entry in entries]
        pairs = zip(fields["value"], fields[LABEL], strict=True)
        fields[LABEL] = [value if type(value) is str else label for value, label in pairs]
        unset = [None] * len(entries)
        for name in TEXT_FIELDS:
            if fields[name] != unset:
                self._add_codes(name, self._book.assign(name, fields[name]))
        for name in NUMBER_FIELDS:
            if fields[name] != unset:
                self._padded_amounts(name).fromlist([np.nan if amount is None else amount for amount in fields[name]])
        for name, collections in self._collections.items():
            if any(fields[name]):
                self._add_codes(name, collections.add(len(self._seqs), fields[name]))
        self._tenants += array(WHOLE, [tenant]) * len(entries)
        self._seqs.fromlist(seqs)
        self._seconds.fromlist(list(map(datetime.timestamp, fields["timestamp"])))
        self._numbers.fromlist([np.nan if type(value) is str else value for value in fields["value"]])  # read as null

    def _add_codes(self, name: str, codes: list[int]) -> None:
        self._padded(name).fromlist(codes)

    def _padded(self, name: str) -> "array[int]":
        """A column's codes, unset for the rows that came without it."""
        codes = self._codes[name]
        codes += array(WHOLE, [UNSET]) * (len(self._seqs) - len(codes))
        return codes

    def _padded_amounts(self, name: str) -> "array[float]":
        amounts = self._amounts[name]
        amounts += array("d", [np.nan]) * (len(self._seqs) - len(amounts))
        return amounts
