"""Cutting work into batches by size, since one trace may be a million times as large as another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from otel_feedback.model.limits import MIB

T = TypeVar("T")

READ_BYTES = 4 * MIB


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
