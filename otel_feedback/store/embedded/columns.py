"""Changed records as the index's columns."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from otel_feedback.model.filters import LABEL
from otel_feedback.model.record import FIELDS, TEXT_FIELDS, as_text
from otel_feedback.model.times import to_ms
from otel_feedback.store.embedded.codes import LARGE, CodeBook, Codes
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
    flat: list[Any] = []
    for row in rows:
        flat += astuple(row.entry.record())
    fields = {name: flat[at :: len(FIELDS)] for at, name in enumerate(FIELDS)}
    slots, values, unset = np.array([row.slot for row in rows], np.int64), fields["value"], [None] * len(rows)
    fields[LABEL] = [value if type(value) is str else None for value in values]
    feedback: Columns = {
        "ref": slots,
        "seq": np.array([row.seq for row in rows], np.int64),
        "ts": np.fromiter(map(to_ms, fields["timestamp"]), np.int64, len(rows)),
        "number": np.array([np.nan if type(v) is str else v for v in values], np.float64),  # NaN reads as null
    }
    feedback |= {name: book.assign(name, fields[name]) for name in CODED_COLUMNS if fields[name] != unset}
    members: list[int] = []
    feedback |= {name: _bag_codes(name, fields[name], slots, book, members) for name in BAGS if any(fields[name])}
    # Nearly every query names a type, and scans runs of one type faster than a mix.
    order = np.argsort(feedback["feedback_type"], kind="stable")
    table = np.array(members, np.int64).reshape(-1, 4).T.copy()
    return (
        {name: column[order] for name, column in feedback.items()},
        dict(zip(("kind", "bag", "key", "code"), table, strict=True)) if members else {},
    )


def _bag_codes(name: str, bags: Sequence[Any], slots: Codes, book: CodeBook, members: list[int]) -> Codes:
    """Adds the rows that describe new codes to `members`, end to end."""
    encode, kind, known = msgspec.json.encode, BAGS.index(name), len(book.unsaved)
    codes = book.assign(name, [encode(bag).decode() if bag else None for bag in bags])
    codes = np.where(codes < LARGE, codes, slots | LARGE)
    is_new = (codes >= LARGE) | np.isin(codes, [code for _, _, code in book.unsaved[known:]])
    hashed = cache(book.hash)
    for code, at in dict(zip(codes[is_new].tolist(), np.flatnonzero(is_new).tolist(), strict=True)).items():
        if name == "tags":
            for tag in set(bags[at]):
                members += kind, code, TAG_KEY, hashed(tag)
        else:
            for key, value in bags[at].items():
                if value is not None:
                    members += kind, code, hashed(key), hashed(as_text(value))
    return codes
