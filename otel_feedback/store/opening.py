"""Choosing a store."""

from importlib.util import find_spec
from pathlib import Path

from otel_feedback.errors import ConfigError
from otel_feedback.store.base import Store
from otel_feedback.store.clickhouse.address import Address, parse_address
from otel_feedback.store.embedded import EmbeddedStore


def open_store(url: str | None, data: Path) -> Store:
    """The store at `url`, or without one the embedded store in the folder `data`."""
    if url is None:
        return EmbeddedStore(data)
    address = clickhouse_address(url)
    from otel_feedback.store.clickhouse.store import ClickHouseStore

    return ClickHouseStore(address)


def clickhouse_address(url: str) -> Address:
    """Also checks that what it needs is installed."""
    address = parse_address(url)
    module, extra = ("chdb", "chdb") if address.folder else ("clickhouse_connect", "clickhouse")
    if not (find_spec(module) and find_spec("clickhouse_connect")):
        raise ConfigError(f"this store needs the extra `{extra}`: in a checkout, run pip install '.[{extra}]'")
    return address
