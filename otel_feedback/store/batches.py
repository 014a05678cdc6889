"""Cutting work into batches by size, since one trace may be a million times as large as another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

from xxhash import xxh3_128_digest

from otel_feedback.model.limits import MIB

T = TypeVar("T")

READ_BYTES = 4 * MIB
WHOLE = 2**63


def in_batches(items: Iterable[T], size_of: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Each within the limit, unless it is a single item."""
    batch: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if batch and total + size > limit:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch


def by_size(sizes: Mapping[T, int], limit: int) -> Iterator[list[T]]:
    return in_batches(sizes, sizes.__getitem__, limit)


def joined(chunks: Iterable[tuple[str, bytes]], part_bytes: int) -> Iterator[tuple[str, bytes]]:
    """`Reader.traces`, given the chunks with each trace's together."""
    for trace_id, own in groupby(chunks, itemgetter(0)):
        for part in in_batches(_distinct(data for _, data in own), len, part_bytes):
            data = b"".join(part)
            part.clear()  # or the trace is held twice while the caller works
            yield trace_id, data


def _distinct(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A resent request repeats its chunks byte for byte."""
    seen = set()
    for data in chunks:
        if (digest := xxh3_128_digest(data)) not in seen:
            seen.add(digest)
            yield data
