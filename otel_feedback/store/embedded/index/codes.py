"""Text as integers, so that the index holds no user's words and groups by small numbers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_feedback.store.keys import KeyHasher

Codes = NDArray[np.int64]

UNSET = 0
LARGE = 1 << 62
"""Set in every code that is not small."""
WHOLE = "L"
"""Of the 64-bit types that `array` has, the one that it fills three times as quickly."""

_SMALL_CODES = 1023


class CodeBook:
    """A column's first texts get the codes 1, 2, 3...; later ones are known by their keyed hash."""

    def __init__(self, secret: bytes, stored: Iterable[tuple[str, int, int]]) -> None:
        self.hasher = KeyHasher(secret, "index")
        self._small: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by hash
        self.unsaved: list[tuple[str, int, int]] = []
        for column, digest, code in stored:
            self._small[column][digest] = code

    def hash(self, text: str) -> int:
        return self.hasher(text) | LARGE

    def hashes(self, texts: Iterable[str]) -> list[int]:
        return [key | LARGE for key in self.hasher.many(texts)]

    def find(self, column: str, text: str | None) -> int:
        """The code that rows with this text have, if there are any."""
        if text is None:
            return UNSET
        return self._small[column].get(hashed := self.hash(text), hashed)

    def find_all(self, column: str, texts: Iterable[str]) -> list[int]:
        hashes = self.hashes(texts)
        return list(map(self._small[column].get, hashes, hashes))

    def assign(self, column: str, texts: Sequence[str | None]) -> list[int]:
        """The code of each text, giving out small codes while they last."""
        if self.has_many(column) and all(texts):  # mostly ids: quicker to hash than to compare
            return self._assign_each(column, texts)
        distinct = set(texts) - {None}
        code_of = dict(zip(distinct, self._assign_each(column, distinct), strict=True)) | {None: UNSET}
        return list(map(code_of.__getitem__, texts))

    def count(self, column: str) -> int:
        """How many small codes it has given out."""
        return len(self._small[column])

    def has_many(self, column: str) -> bool:
        """Whether its small codes have run out."""
        return len(self._small.get(column, ())) == _SMALL_CODES

    def _assign_each(self, column: str, texts: Collection[Any]) -> list[int]:
        digests, small = self.hashes(texts), self._small[column]
        if len(small) < _SMALL_CODES:
            for digest in digests:
                if digest not in small and (code := len(small) + 1) <= _SMALL_CODES:
                    small[digest] = code
                    self.unsaved.append((column, digest, code))
        return list(map(small.get, digests, digests))
