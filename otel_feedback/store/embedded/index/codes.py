"""Text as integers, so that the index holds no user's words and groups by small numbers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_feedback.store.keys import KeyHasher

Codes = NDArray[np.int64]
Token = bytes
"""A small code or a digest, as big-endian bytes: joining those costs far less than packing numbers."""
TOKEN_BYTES = 8

UNSET = 0
LARGE = 1 << 62
"""Set in every code that is not small."""

_SMALL_CODES = 1023
_REMEMBERED_CHARS = 128


def token(number: int) -> Token:
    return number.to_bytes(TOKEN_BYTES)


def to_codes(tokens: bytes | bytearray) -> Codes:
    numbers = np.frombuffer(tokens, ">u8").astype(np.uint64)
    is_digest = numbers > _SMALL_CODES
    np.right_shift(numbers, 1, out=numbers, where=is_digest)
    np.bitwise_or(numbers, LARGE, out=numbers, where=is_digest)
    return numbers.view(np.int64)


class CodeBook:
    """A column's first texts get the codes 1, 2, 3...; later ones are known by their keyed hash."""

    def __init__(self, secret: bytes, stored: Iterable[tuple[str, int, int]]) -> None:
        self.hasher = KeyHasher(secret, "index")
        self._small: defaultdict[str, dict[Token, Token]] = defaultdict(dict)  # by digest
        self._texts: defaultdict[str, dict[int, str]] = defaultdict(dict)  # of small codes; only ever in memory
        self.unsaved: list[tuple[str, int, int]] = []
        for column, digest, code in stored:
            self._small[column][token(digest)] = token(code)

    def hash(self, text: str) -> int:
        """What `to_codes` makes of its digest."""
        return self.hasher(text) | LARGE

    def find(self, column: str, text: str | None) -> int:
        """The code that rows with this text have, if there are any."""
        if text is None:
            return UNSET
        [digest] = self.hasher.digests([text])
        return int.from_bytes(self._small[column].get(digest, b"")) or self.hash(text)

    def find_all(self, column: str, texts: Iterable[str]) -> list[int]:
        """As `find`, and much quicker for many."""
        digests = list(self.hasher.digests(texts))
        codes: list[int] = to_codes(b"".join(map(self._small[column].get, digests, digests))).tolist()
        return codes

    def assign(self, column: str, texts: Sequence[str | None]) -> Iterable[Token]:
        """The token of each text, giving out small codes while they last."""
        if self.count(column) == _SMALL_CODES and all(texts):  # mostly ids: quicker to hash than to compare
            return self._assign_each(column, texts)
        distinct = set(texts) - {None}
        token_of = dict(zip(distinct, self._assign_each(column, distinct), strict=True)) | {None: token(UNSET)}
        return [token_of[text] for text in texts]

    def count(self, column: str) -> int:
        """How many small codes it has given out."""
        return len(self._small[column])

    def knows_all(self, column: str) -> bool:
        return len(self._texts[column]) == self.count(column) < _SMALL_CODES

    def texts(self, column: str, codes: Sequence[int]) -> list[str | None]:
        return list(map(self._texts[column].get, codes))

    def remember(self, column: str, texts: Mapping[int, str | None]) -> None:
        for code, text in texts.items():
            if code < LARGE and text is not None and len(text) <= _REMEMBERED_CHARS:
                self._texts[column][code] = text

    def _assign_each(self, column: str, texts: Collection[Any]) -> Iterable[Token]:
        digests, small = list(self.hasher.digests(texts)), self._small[column]
        if len(small) < _SMALL_CODES:
            for text, digest in zip(texts, digests, strict=True):
                if digest not in small and (code := len(small) + 1) <= _SMALL_CODES:
                    small[digest] = token(code)
                    self.unsaved.append((column, int.from_bytes(digest), code))
                    self.remember(column, {code: text})
        return map(small.get, digests, digests)
