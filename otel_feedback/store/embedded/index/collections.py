"""Lists and metadata in the index. Each is one code in a record's row; table `members` says what a code holds.

Records with the same list or metadata share a small code. Once those run out, a record's code is its slot.
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from otel_feedback.model.record import LIST_FIELDS, as_text
from otel_feedback.store.embedded.index.codes import LARGE, WHOLE, CodeBook, Codes

COLLECTIONS = (*LIST_FIELDS, "metadata")
MEMBER_COLUMNS = ("kind", "collection", "key", "code")
LIST_KEY = ""

_encode = msgspec.json.Encoder().encode


class BufferedCollections:
    """The members of buffered rows' collections in one field."""

    def __init__(self, name: str, book: CodeBook) -> None:
        self._name, self._book = name, book
        self._rows, self._sizes = array(WHOLE), array(WHOLE)  # of the collections whose members the index lacks
        self._keys, self._texts = array(WHOLE), array(WHOLE)  # the hashes of those members

    @property
    def member_count(self) -> int:
        return len(self._keys)

    def add(self, first_row: int, collections: Sequence[Any]) -> list[int]:
        last_known = self._book.count(self._name)
        texts = [_encode(collection).decode() if collection else None for collection in collections]
        codes = self._book.assign(self._name, texts)
        new = [at for at, own in enumerate(codes) if own > last_known]
        sizes, keys, members = (_metadata if self._name == "metadata" else _lists)([collections[at] for at in new])
        self._rows.fromlist([first_row + at for at in new])
        self._sizes.fromlist(sizes)
        self._keys.fromlist(self._book.hashes(keys))
        self._texts.fromlist(self._book.hashes(members))
        return codes

    def columns(self, codes: Codes, slots: Codes, is_latest: NDArray[np.bool_]) -> tuple[Codes, Codes]:
        """The buffered rows' final codes, and the MEMBER_COLUMNS."""
        codes = np.where(codes < LARGE, codes, slots | LARGE)
        rows, sizes = np.array(self._rows, np.int64), np.array(self._sizes, np.int64)
        collections, is_first = codes[rows], np.zeros(len(rows), bool)
        is_first[np.unique(collections, return_index=True)[1]] = True
        # A small code outlives the row that brought it, and is listed once.
        kept = np.repeat(np.where(collections < LARGE, is_first, is_latest[rows]), sizes)
        kinds = np.full(len(kept), COLLECTIONS.index(self._name))
        members = np.array([kinds, np.repeat(collections, sizes), self._keys, self._texts], np.int64)
        return codes, members[:, kept]


_Members = tuple[list[int], Iterable[str], Iterable[Any]]
"""How many each collection has, then all their keys and all their texts."""


def _lists(collections: list[list[str]]) -> _Members:
    distinct = list(map(set, collections))
    sizes = list(map(len, distinct))
    return sizes, repeat(LIST_KEY, sum(sizes)), chain(*distinct)


def _metadata(collections: list[dict[str, Any]]) -> _Members:
    collections = [
        {k: v for k, v in collection.items() if v is not None} if None in collection.values() else collection
        for collection in collections
    ]
    return list(map(len, collections)), chain(*collections), map(as_text, chain(*map(dict.values, collections)))
