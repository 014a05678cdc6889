"""Text as integers, so that the index holds no user's words and groups by small numbers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from otel_feedback.store.embedded.lookup import KeyHasher

UNSET = 0
LARGE = 1 << 62
"""Set in every code that is not small."""

_SMALL_CODES = 1023


class CodeBook:
    """A column's first texts get the codes 1, 2, 3...; later ones are known by their keyed hash."""

    def __init__(self, secret: bytes, stored: Iterable[tuple[str, int, int]]) -> None:
        self.hash = KeyHasher(secret, "index")
        self._small: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self.unsaved: list[tuple[str, int, int]] = []
        for column, hashed, code in stored:
            self._small[column][hashed] = code

    def find(self, column: str, text: str | None) -> int:
        """The code that rows with this text have, if there are any."""
        if text is None:
            return UNSET
        hashed = self.hash(text)
        return self._small[column].get(hashed, hashed | LARGE)

    def assign(self, column: str, texts: Sequence[str | None]) -> dict[str | None, int]:
        """The code of each distinct text, giving out small ones while they last."""
        distinct = [text for text in set(texts) if text is not None]
        small, hashes = self._small[column], self.hash.many(distinct)
        for hashed in hashes:
            if len(small) == _SMALL_CODES:
                break
            if hashed not in small:
                small[hashed] = len(small) + 1
                self.unsaved.append((column, hashed, len(small)))
        known = small.get
        codes: dict[str | None, int] = dict(zip(distinct, [known(h) or h | LARGE for h in hashes], strict=True))
        codes[None] = UNSET
        return codes
