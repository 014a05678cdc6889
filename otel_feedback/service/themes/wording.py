"""A theme's name, from its comments."""

import re
from collections import Counter
from collections.abc import Sequence

_NAME_CHARS = 70
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_WORD = re.compile(r"\w+")


def name_from(texts: Sequence[str]) -> str:
    """The sentence of the first text that has most in common with the others."""
    if not texts:
        return ""
    shared = Counter(word for text in texts[1:] for word in _words(text))
    # Long words say more than "the" and "is", in any language.
    best = max(
        _SENTENCE_END.split(texts[0]),
        key=lambda sentence: sum(len(word) * (1 + 2 * shared[word]) for word in _words(sentence[:_NAME_CHARS])),
    )
    name = shortened(best.rstrip(".!。") or best or texts[0], _NAME_CHARS)
    return name[:1].upper() + name[1:]


def shortened(text: str, most_chars: int) -> str:
    """Cut at a space, if there is one."""
    return text if len(text) <= most_chars else text[:most_chars].rsplit(" ", 1)[0][: most_chars - 1] + "…"


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
