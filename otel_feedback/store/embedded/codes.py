"""Text as integers, so that the index holds no user's words and groups by small numbers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_feedback.store.embedded.lookup import KeyHasher

Codes = NDArray[np.int64]

UNSET = 0
LARGE = 1 << 62
"""Set in every code that is not small."""

_SMALL_CODES = 1023
_REMEMBERED_CHARS = 128


class CodeBook:
    """A column's first texts get the codes 1, 2, 3...; later ones are known by their keyed hash."""

    def __init__(self, secret: bytes, stored: Iterable[tuple[str, int, int]]) -> None:
        self.hash = KeyHasher(secret, "index")
        self._small: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._full: dict[str, Codes] = {}  # the hashes, sorted, and codes of columns that have none left
        self._texts: defaultdict[str, dict[int, str]] = defaultdict(dict)  # of small codes; only ever in memory
        self.unsaved: list[tuple[str, int, int]] = []
        for column, hashed, code in stored:
            self._small[column][hashed] = code

    def find(self, column: str, text: str | None) -> int:
        """The code that rows with this text have, if there are any."""
        if text is None:
            return UNSET
        hashed = self.hash(text)
        return self._small[column].get(hashed, hashed | LARGE)

    def assign(self, column: str, texts: Sequence[str | None]) -> Codes:
        """The code of each text, giving out small ones while they last."""
        if texts[0] == texts[-1] and texts.count(texts[0]) == len(texts):
            return np.full(len(texts), self._assign_one(column, texts[0]))
        if len(self._small[column]) < _SMALL_CODES:
            code_of = {text: self._assign_one(column, text) for text in dict.fromkeys(texts)}
            return np.fromiter(map(code_of.__getitem__, texts), np.int64, len(texts))
        # Such a column mostly holds ids, which are quicker to hash in bulk than to remember.
        present: Any = texts if all(texts) else [text for text in texts if text is not None]
        hashes = self.hashes(present)
        if column not in self._full:
            self._full[column] = np.array(sorted(self._small[column].items())).T.copy()
        known, small = self._full[column]
        at = np.searchsorted(known, hashes) % len(known)
        codes = np.full(len(texts), UNSET, np.int64)
        is_set = slice(None) if len(present) == len(texts) else np.array([text is not None for text in texts])
        codes[is_set] = np.where(known[at] == hashes, small[at], hashes | LARGE)
        return codes

    def hashes(self, texts: Sequence[str]) -> Codes:
        return (np.fromiter(self.hash.digests(texts), np.uint64, len(texts)) >> 1).astype(np.int64)

    def knows_all(self, column: str) -> bool:
        return len(self._texts[column]) == len(self._small[column]) < _SMALL_CODES

    def texts(self, column: str, codes: Sequence[int]) -> list[str | None]:
        return list(map(self._texts[column].get, codes))

    def remember(self, column: str, texts: Mapping[int, str | None]) -> None:
        for code, text in texts.items():
            if code < LARGE and text is not None and len(text) <= _REMEMBERED_CHARS:
                self._texts[column][code] = text

    def _assign_one(self, column: str, text: str | None) -> int:
        code, small = self.find(column, text), self._small[column]
        if text is not None and code >= LARGE and len(small) < _SMALL_CODES:
            code = small[self.hash(text)] = len(small) + 1
            self.unsaved.append((column, self.hash(text), code))
            self.remember(column, {code: text})
        return code
