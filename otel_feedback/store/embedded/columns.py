"""Changed records as the index's columns."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from otel_feedback.model.filters import LABEL
from otel_feedback.model.record import FIELDS, TEXT_FIELDS, as_text
from otel_feedback.model.times import to_ms
from otel_feedback.store.embedded.codes import LARGE, CodeBook
from otel_feedback.store.embedded.reader import Row

Columns = dict[str, Any]

CODED_COLUMNS = (*TEXT_FIELDS, LABEL)
BAGS = ("tags", "metadata")
"""Each is one code in a record's row, for the whole list or object; table `members` says what a code holds.

Records with the same tags or metadata share a small code. Once those run out, a record's code is its slot.
"""
TAG_KEY = 0


def to_columns(rows: Sequence[Row], book: CodeBook) -> tuple[Columns, Columns]:
    """Columns for the tables `feedback` and `members`. Those that are unset throughout are left out."""
    fields = dict(zip(FIELDS, zip(*[astuple(row.entry.record()) for row in rows], strict=True), strict=True))
    slots, values = [row.slot for row in rows], fields["value"]
    fields[LABEL] = tuple(value if type(value) is str else None for value in values)
    feedback: Columns = {
        "ref": slots,
        "seq": [row.seq for row in rows],
        "ts": list(map(to_ms, fields["timestamp"])),
    }
    for name in CODED_COLUMNS:
        if (texts := fields[name]).count(None) < len(texts):
            feedback[name] = list(map(book.assign(name, texts).__getitem__, texts))
    members: list[tuple[int, int, int, int]] = []
    for name in BAGS:
        if any(fields[name]):
            feedback[name] = _bag_codes(name, fields[name], slots, book, members)
    arrays: Columns = {name: np.array(column, np.int64) for name, column in feedback.items()}
    arrays["number"] = np.array([np.nan if type(v) is str else v for v in values], np.float64)  # NaN reads as null
    table = np.array(members, np.int64).T.copy()
    return arrays, dict(zip(("kind", "bag", "key", "code"), table, strict=True)) if members else {}


def _bag_codes(
    name: str, bags: Sequence[Any], slots: list[int], book: CodeBook, members: list[tuple[int, int, int, int]]
) -> list[int]:
    encode = msgspec.json.encode
    texts = [encode(bag).decode() if bag else None for bag in bags]
    unsaved = len(book.unsaved)
    shared = book.assign(name, texts)
    undescribed = {code for _, _, code in book.unsaved[unsaved:]}
    codes: list[int] = []
    described: list[tuple[int, int, str]] = []
    for text, bag, slot in zip(texts, bags, slots, strict=True):
        code = shared[text]
        if code >= LARGE:
            code = LARGE | slot
        codes.append(code)
        if code >= LARGE or code in undescribed:
            undescribed.discard(code)
            if name == "tags":
                described += [(code, TAG_KEY, tag) for tag in set(bag)]
            else:
                described += [(code, book.hash(k), t) for k, v in bag.items() if (t := as_text(v)) is not None]
    kind = BAGS.index(name)
    members += [(kind, code, key, book.hash(text)) for code, key, text in described]
    return codes
