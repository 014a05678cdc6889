"""Changed records as the index's columns."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from otel_feedback.model.filters import LABEL
from otel_feedback.model.record import FIELDS, TEXT_FIELDS, as_text
from otel_feedback.store.embedded.codes import LARGE, CodeBook, Codes
from otel_feedback.store.embedded.reader import Row

Columns = dict[str, Any]

CODED_COLUMNS = (*TEXT_FIELDS, LABEL)
BAGS = ("tags", "metadata")
"""Each is one code in a record's row, for the whole list or object; table `members` says what a code holds.

Records with the same tags or metadata share a small code. Once those run out, a record's code is its slot.
"""
TAG_KEY = 0

_ROWS_AT_ONCE = 256  # so few stay in the processor's cache while their fields are dealt out


def to_columns(rows: Sequence[Row], book: CodeBook) -> tuple[Columns, Columns]:
    """Columns for the tables `feedback` and `members`. Those that are unset throughout are left out."""
    fields = _fields(rows)
    slots, values = np.array(fields["slot"], np.int64), fields["value"]
    numbers = [np.nan if type(value) is str else value for value in values]  # NaN reads as null
    fields[LABEL] = [value if type(value) is str else None for value in values]
    seconds = np.fromiter(map(datetime.timestamp, fields["timestamp"]), np.float64, len(rows))
    feedback: Columns = {
        "ref": slots,
        "seq": np.array(fields["seq"], np.int64),
        "ts": np.rint(seconds * 1000).astype(np.int64),
        "number": np.array(numbers, np.float64),
    }
    feedback |= {name: book.assign(name, fields[name]) for name in CODED_COLUMNS if name in fields}
    members = []
    for name in BAGS:
        if any(fields.get(name, ())):
            feedback[name], own = _bag_codes(name, fields[name], slots, book)
            members.append(own)
    # Nearly every query names a type, and scans runs of one type faster than a mix.
    order = np.argsort(feedback["feedback_type"], kind="stable")
    return (
        {name: column[order] for name, column in feedback.items()},
        dict(zip(("kind", "bag", "key", "code"), np.hstack(members), strict=True)) if members else {},
    )


def _fields(rows: Sequence[Row]) -> dict[str, list[Any]]:
    """The values of each field that is set anywhere, and the rows' `slot` and `seq`."""
    fields: defaultdict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        seqs, _, entries, slots = zip(*map(astuple, rows[start : start + _ROWS_AT_ONCE]), strict=True)
        part = dict(zip(FIELDS, zip(*[astuple(entry.filled()) for entry in entries], strict=True), strict=True))
        part |= {"slot": slots, "seq": seqs, "link_status": tuple([entry.link_status for entry in entries])}
        unset = (None,) * len(entries)
        for name, values in part.items():
            if values != unset:
                fields[name][start : start + _ROWS_AT_ONCE] = values
    return fields


def _bag_codes(name: str, bags: Sequence[Any], slots: Codes, book: CodeBook) -> tuple[Codes, Codes]:
    """The rows' codes, and the four columns of `members` for those that are new."""
    encode, known = msgspec.json.encode, len(book.unsaved)
    codes = book.assign(name, [encode(bag).decode() if bag else None for bag in bags])
    codes = np.where(codes < LARGE, codes, slots | LARGE)
    is_new = (codes >= LARGE) | np.isin(codes, [code for _, _, code in book.unsaved[known:]])
    new_codes, first = np.unique(codes[is_new], return_index=True)
    new = [bags[at] for at in np.flatnonzero(is_new)[first].tolist()]
    if name == "tags":
        new = list(map(set, new))
        texts, keys = [*chain(*new)], np.full(sum(map(len, new)), TAG_KEY)
    else:
        texts, keys = [as_text(value) for bag in new for value in bag.values()], book.hashes([*chain(*new)])
    owners = np.repeat(new_codes, list(map(len, new)))
    is_set = np.array([text is not None for text in texts], bool)
    hashes = book.hashes([text for text in texts if text is not None])
    return codes, np.array([np.full(len(hashes), BAGS.index(name)), owners[is_set], keys[is_set], hashes])
