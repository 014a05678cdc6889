"""The connection: statements, bound text, and ClickHouse's clock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import clickhouse_connect
import msgspec
from clickhouse_connect.driver import Client, httputil
from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError
from urllib3.exceptions import HTTPError

from otel_feedback.errors import ConfigError, Unavailable
from otel_feedback.model.limits import MAX_QUERY_S, MIB
from otel_feedback.retry import backoff_s
from otel_feedback.store.base import Shifts
from otel_feedback.store.batches import in_batches
from otel_feedback.store.clickhouse.address import Address

T = TypeVar("T")

STAMP_SHIFT = 22
"""A stamp is a Snowflake id: Unix milliseconds, then this many bits for the replica and a counter."""
NEVER = 2**63 - 1
MOST_PARTS = 1000
"""In one partition: where ClickHouse begins to delay inserts by default."""

_KEYS_AT_ONCE = 8192
_PARAMETER_CHARS = 16_000  # escaped and in UTF-8, this stays below the 128 KiB that ClickHouse allows a field
_WRITER_SHARE = 0.75  # of the settle window; the rest is for the clocks of replicas
_ATTEMPTS = 4
_PART_LIMITS = ("parts_to_delay_insert", "parts_to_throw_insert")
# With sequential consistency: an earlier insert still lacks its quorum, or this replica lacks an earlier insert.
_OUT_OF_TURN = ("UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE", "REPLICA_IS_NOT_IN_QUORUM")
_TURN_ATTEMPTS = 8
_BINARY = dict.fromkeys(("body", "data", "value"), "bytes")
_SETTINGS = {
    "async_insert": 0,  # writes are batched already, and would only wait again
    "enable_shared_storage_snapshot_in_query": 1,  # a query that reads a table twice sees one moment
    "max_query_size": 64 * MIB,
    "prefer_column_name_to_alias": 1,
}


class Refused(Unavailable):
    """Senders discard data on any status but a retryable one, so every fault is reported as temporary."""

    def __init__(self, address: Address, error: Exception) -> None:
        self.name: str | None = getattr(error, "name", None)
        # ClickHouse's own message quotes the query, and so users' text.
        super().__init__(f"{address} answered {self.name}" if self.name else f"{address} gave no answer")


class Parameters(dict[str, Any]):
    """Texts that travel beside a query. Each method gives the SQL that stands for them."""

    def text(self, text: str) -> str:
        pieces = [text[start : start + _PARAMETER_CHARS] for start in range(0, len(text), _PARAMETER_CHARS)]
        bound = [self._bind(piece, "String") for piece in pieces or [""]]
        return bound[0] if len(bound) == 1 else f"concat({', '.join(bound)})"

    def one_of(self, column: str, texts: Iterable[str]) -> str:
        lists = in_batches(texts, lambda text: len(text) + 4, _PARAMETER_CHARS)
        tests = [
            f"{column} = {self.text(own[0])}" if len(own) == 1 else f"{column} IN {self._bind(own, 'Array(String)')}"
            for own in lists
        ]
        return f"({' OR '.join(tests) or 'false'})"

    def _bind(self, value: object, kind: str) -> str:
        name = f"p{len(self)}"
        self[name] = value
        return f"{{{name}:{kind}}}"


class Database:
    """Thread-safe."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.settle_ms = address.options.settle_ms
        # ClickHouse would slow an insert past the settle window here, and its repeat would add more parts.
        self.insert_settings: dict[str, Any] = dict.fromkeys(_PART_LIMITS, MOST_PARTS)
        self.shifts: Shifts = []
        self._stamping = threading.Lock()
        self._client = self._call(_connect, address)

    def use(self) -> None:
        """Call once the database exists."""
        self._client.database = self.address.database

    def configure(self, settings: Mapping[str, Any]) -> None:
        """For every later statement."""
        for name, value in settings.items():
            self._call(self._client.set_client_setting, name, value)

    def rows(self, sql: str, parameters: Mapping[str, Any] | None = None, **settings: Any) -> list[Any]:
        used, query = _used(parameters, sql), self._client.query
        return self._call(lambda: list(query(sql, used, settings, column_formats=dict(_BINARY)).result_rows))

    def arrays(self, sql: str, parameters: Mapping[str, Any], **settings: Any) -> list[Any]:
        """Columns of numbers as NumPy arrays. A result without rows has no columns."""
        found = self._call(self._client.query_np, sql, _used(parameters, sql), settings)
        return [found[name] for name in found.dtype.names] if found.dtype.names else list(found.T)

    def value(self, sql: str, parameters: Mapping[str, Any] | None = None) -> Any:
        return self.rows(sql, parameters)[0][0]

    def run(self, sql: str, parameters: dict[str, Any] | None = None) -> None:
        self._call(self._client.command, sql, parameters)

    def insert(self, table: str, types: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> None:
        """One part, so all of it or none."""
        if rows:
            names, kinds, own = list(types), list(types.values()), list(rows)
            insert = partial(self._client.insert, column_type_names=kinds, settings=self.insert_settings)
            try:
                self._call(insert, table, own, names)
            finally:
                own.clear()  # the driver keeps the list in a reference cycle, long after it has sent it

    def insert_large(self, table: str, names: Iterable[str], rows: Sequence[Sequence[Any]]) -> None:
        """As `insert`, with enums as numbers. The driver's encoder reserves 64 times a value's size, or crashes."""
        block = b"".join(msgspec.msgpack.encode(value) for row in rows for value in row)
        self._call(lambda: self._client.raw_insert(table, list(names), block, self.insert_settings, "MsgPack"))

    def stamps(self, count: int) -> list[int]:
        """Unique, and higher than all that were given out before."""
        return sorted(self.value(f"SELECT groupArray(generateSnowflakeID(number)) FROM numbers({count})"))

    def now_ms(self) -> int:
        return int(self.value("SELECT generateSnowflakeID()")) >> STAMP_SHIFT

    def horizon(self) -> int:
        """Every acknowledged row with a stamp up to this is visible. Ask before reading those rows."""
        return (self.now_ms() - self.settle_ms) << STAMP_SHIFT if self.settle_ms else NEVER

    def in_window(self, count: int, write: Callable[[list[int]], T]) -> T:
        """Have `write` insert rows with fresh stamps, and again if readers may have passed them meanwhile."""
        for _ in range(_ATTEMPTS):
            with self._stamping:  # a lone server needs no window, because its stamps land in order
                stamps = self.stamps(count)
                result = write(stamps)
            if not self.settle_ms or self.now_ms() - (stamps[0] >> STAMP_SHIFT) < self.settle_ms * _WRITER_SHARE:
                return result
        raise Unavailable(f"inserts into {self.address} take longer than the settle window; raise settle_ms")

    def close(self) -> None:
        self._client.close()

    def _call(self, call: Callable[..., T], *arguments: Any) -> T:
        attempt = 0
        while True:
            try:
                return call(*arguments)
            except (ClickHouseError, StreamFailureError, HTTPError, OSError) as error:
                refusal, attempt = Refused(self.address, error), attempt + 1
                if refusal.name not in _OUT_OF_TURN or attempt == _TURN_ATTEMPTS:
                    raise refusal from error
            time.sleep(backoff_s(attempt, first_s=0.005))


def listed(numbers: Iterable[int]) -> str:
    """What follows IN. There must be at least one."""
    return f"({','.join(map(str, numbers))})"


def in_lists(keys: Iterable[int]) -> Iterator[str]:
    ordered = sorted(set(keys))
    return (listed(ordered[start : start + _KEYS_AT_ONCE]) for start in range(0, len(ordered), _KEYS_AT_ONCE))


def _used(parameters: Mapping[str, Any] | None, sql: str) -> dict[str, Any]:
    return {name: value for name, value in (parameters or {}).items() if f"{{{name}:" in sql}


def _connect(address: Address) -> Client:
    if address.folder:
        try:
            return clickhouse_connect.get_client(interface="chdb", path=address.folder, settings=_SETTINGS)
        except (ImportError, ClickHouseError) as error:
            raise ConfigError(f"cannot open {address}: {error}") from None
    return clickhouse_connect.get_client(
        interface="https" if address.secure else "http",
        host=address.host,
        port=address.port,
        username=address.user,
        password=address.password,
        settings=_SETTINGS,
        pool_mgr=httputil.get_pool_manager(maxsize=168, ca_cert=address.options.ca_file),  # one for each thread
        autogenerate_session_id=False,  # a session takes one query at a time
        connect_timeout=3,
        send_receive_timeout=MAX_QUERY_S + 15,
        client_name="otel-feedback",
    )
