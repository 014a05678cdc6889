"""Keyed hashes of ids. Both stores use the same ones, so that a migration can copy them."""

from collections.abc import Iterable
from functools import cache
from itertools import repeat
from typing import NamedTuple

from xxhash import xxh3_64_intdigest


class KeyHasher:
    """Turns one kind of one tenant's ids into 63-bit keys. Keys can collide, so check what they find."""

    def __init__(self, secret: bytes, *names: str) -> None:
        self.seed = xxh3_64_intdigest(secret + "\0".join(names).encode())

    def __call__(self, text: str) -> int:
        return xxh3_64_intdigest(text.encode(), self.seed) >> 1

    def many(self, texts: Iterable[str]) -> list[int]:
        return [digest >> 1 for digest in map(xxh3_64_intdigest, map(str.encode, texts), repeat(self.seed))]


class Hashers(NamedTuple):
    id: KeyHasher
    trace: KeyHasher
    message: KeyHasher
    thread: KeyHasher
    alias: KeyHasher


@cache
def hashers_for(secret: bytes, tenant: str) -> Hashers:
    return Hashers(*(KeyHasher(secret, tenant, kind) for kind in Hashers._fields))
