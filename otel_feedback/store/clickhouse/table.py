"""The table that queries are built on."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from otel_feedback.errors import InvalidInput
from otel_feedback.model.limits import MAX_QUERY_S, MIB
from otel_feedback.model.record import LIST_FIELDS
from otel_feedback.store.base import Change, Dialect, Dimension
from otel_feedback.store.clickhouse import ranges, replaced
from otel_feedback.store.clickhouse.database import STAMP_SHIFT, Refused
from otel_feedback.store.clickhouse.reader import MINE, ClickHouseReader
from otel_feedback.store.scan import Rows, Scan

_LIMITS = {"max_execution_time": MAX_QUERY_S, "max_result_bytes": 256 * MIB}
_PAST_LIMITS = ("TIMEOUT_EXCEEDED", "TOO_SLOW", "TOO_MANY_ROWS_OR_BYTES")


class Outdated(Exception):
    """A state that the query found was purged before it could be fetched."""


class ClickHouseTable:
    """It holds every acknowledged write, and so also changes that are past the reader's head."""

    dialect = Dialect(
        divide="intDiv({0}, {1})",
        last="argMax(number, ts)",
        quantiles="quantilesExactInclusive({0})(number)",
    )
    scope = f"{MINE} AND live"

    def __init__(self, reader: ClickHouseReader, bounds: dict[str, ranges.Bounds], clean_s: int) -> None:
        """`bounds` is kept by tenant from one query to the next."""
        self.reader, self._bounds = reader, bounds
        self.source = replaced.source(MINE, clean_s)
        self._texts = reader.parameters()
        self._ranges: dict[str, tuple[float, float] | None] = {}
        self._own_bounds: ranges.Bounds | None = None
        self._metadata_keys: dict[str, str] = {}

    def equals(self, field: str, texts: Collection[str | None]) -> str:
        given = self._texts.one_of(field, [text for text in texts if text is not None])
        return f"({field} IS NULL OR {given})" if None in texts else given

    def number(self, field: str) -> str:
        return field

    def contains(self, field: str, text: str | None) -> str:
        return f"notEmpty({field})" if text is None else f"has({field}, {self._texts.text(text)})"

    def has_metadata(self, key: str, text: str | None) -> str:
        value = self._metadata(key)
        return f"{value} IS NOT NULL" if text is None else f"{value} = {self._texts.text(text)}"

    def search(self, folded: str, in_values: bool) -> str:
        """Python folded the stored text too: ClickHouse's own rules differ."""
        text, columns = self._texts.text(folded), ["folded", *["folded_value"] * in_values]
        tests = (f"position({column}, {text}) > 0" if folded else f"{column} != ''" for column in columns)
        return f"({' OR '.join(tests)})"

    def group_key(self, dimension: Dimension, alias: str) -> tuple[str, str]:
        if dimension.field in LIST_FIELDS:
            return alias, f"LEFT ARRAY JOIN {dimension.field} AS {alias}"
        return dimension.field if dimension.key is None else self._metadata(dimension.key), ""

    def labels(self, dimension: Dimension, keys: Sequence[Any]) -> list[str | None]:
        return list(keys)

    def keys(self, field: str, texts: Sequence[str]) -> Sequence[Any]:
        return texts

    def number_range(self, feedback_type: str) -> tuple[float, float] | None:
        if feedback_type not in self._ranges:
            bounds = self._own_bounds or ranges.widened(self, self._bounds.get(self.reader.tenant, ranges.Bounds()))
            self._own_bounds = self._bounds[self.reader.tenant] = ranges.tightened(self, bounds, feedback_type)
            found = self._own_bounds.of_type.get(feedback_type)
            self._ranges[feedback_type] = found and (found.low[0], found.high[0])
        return self._ranges[feedback_type]

    def groups(self, scan: Scan) -> Rows:
        return self.rows(scan.sql())

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql, self.reader.db.rows)

    def arrays(self, sql: str) -> list[Any]:
        return self._run(sql, self.reader.db.arrays)

    def code(self, key: str) -> str:
        return f"toInt64(coalesce(cityHash64({key}), 0))"

    def digest(self, field: str) -> str:
        return self.code(field)

    def _run(self, sql: str, fetch: Callable[..., list[Any]]) -> list[Any]:
        try:
            return fetch(sql, self._texts, **_LIMITS)
        except Refused as error:
            if error.name not in _PAST_LIMITS:
                raise
            message = f"the query needs more than {MAX_QUERY_S} s or too much memory; narrow it"
            raise InvalidInput(message, "filters") from None

    def fetch(self, refs: Sequence[Any]) -> list[Change]:
        """Each in the state that the query saw."""
        histories = self.reader.histories(owner for owner, _, _ in refs).values()
        entries = {(h.owner, digest): state.entry for h in histories for digest, state in h.states.items()}
        if any((owner, digest) not in entries for owner, digest, _ in refs):
            raise Outdated
        return [Change(seq, seq >> STAMP_SHIFT, entries[owner, digest]) for owner, digest, seq in refs]

    def _metadata(self, key: str) -> str:
        if key not in self._metadata_keys:
            self._metadata_keys[key] = self._texts.text(key)
        return f"metadata[{self._metadata_keys[key]}]"
