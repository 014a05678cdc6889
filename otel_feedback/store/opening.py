"""Choosing a store."""

from pathlib import Path

from otel_feedback.errors import ConfigError
from otel_feedback.store.base import Store
from otel_feedback.store.embedded import EmbeddedStore


def open_store(url: str | None, data: Path) -> Store:
    """The store at `url`, or without one the embedded store in the folder `data`."""
    if url is None:
        return EmbeddedStore(data)
    raise ConfigError("unknown kind of store")
