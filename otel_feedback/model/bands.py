"""The bands in which numbers are grouped: from 0, then 1, 2 and 5 times each power of ten."""

from itertools import pairwise
from typing import Any

EDGES = (0.0, *(float(f"{digit}e{power}") for power in range(-5, 9) for digit in (1, 2, 5)))
"""Where each band begins. It ends just before the next."""


def _text(edge: float) -> str:
    return f"{edge:.5f}".rstrip("0").rstrip(".")


LABELS = (*(f"{_text(low)}-{_text(high)}" for low, high in pairwise(EDGES)), f"{_text(EDGES[-1])}+")


def band_filter(label: str) -> dict[str, Any]:
    """The range that selects exactly the records of a band."""
    at = LABELS.index(label)
    return {"min": EDGES[at]} | ({"max": EDGES[at + 1], "maxExclusive": True} if at + 1 < len(EDGES) else {})
