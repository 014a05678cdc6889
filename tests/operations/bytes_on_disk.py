"""Searching a data folder as someone with the disk would."""

import re
from contextlib import suppress

import zstandard

_ZSTD_FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))
_MOST_FRAME_BYTES = 1 << 16


def found_in(folder, pattern):
    """What matches in any file, or in any zstd frame in one. Never use it on a store that this process has open:
    closing a file drops SQLite's locks on it."""
    found = set()
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            data = file.read_bytes()
            for content in data, *(_inflate(data, frame.start()) for frame in _ZSTD_FRAME.finditer(data)):
                found.update(re.findall(pattern, content))
    return found


def _inflate(data, start):
    with suppress(zstandard.ZstdError):
        return zstandard.ZstdDecompressor().decompressobj().decompress(data[start : start + _MOST_FRAME_BYTES])
    return b""
