"""The index as the table that queries are built on."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import duckdb
import msgspec
import numpy as np
from xxhash import xxh3_128_hexdigest

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import Equals, text_of
from otel_feedback.model.limits import MAX_QUERY_S
from otel_feedback.model.record import LIST_FIELDS, Feedback, as_text
from otel_feedback.store.base import Dialect, Dimension
from otel_feedback.store.embedded.index.codes import UNSET
from otel_feedback.store.embedded.index.collections import COLLECTIONS, LIST_KEY
from otel_feedback.store.embedded.index.database import BOOKS, MOST_MEMORY_MB, Index
from otel_feedback.store.embedded.reader import Row, SqliteReader
from otel_feedback.store.scan import Rows, Scan
from otel_feedback.store.sql import aggregate, check_label_size

T = TypeVar("T")
_MOST_LITERALS = 200


class IndexTable:
    """The index holds no text, so a label that is not in memory is read from a record that has it."""

    dialect = Dialect(
        divide="{0} // {1}",
        last="arg_max(number, ts)",
        quantiles="quantile_cont(number, [{0}])",
    )
    source = "feedback"

    def __init__(self, index: Index, reader: SqliteReader) -> None:
        self.reader = reader
        self._index, self._tenant = index, index.tenant_code(reader.tenant)
        self.scope = f"tenant = {self._tenant}"
        self._db, self._book = index.db, index.book
        self._searches: dict[tuple[str, bool], str] = {}
        self._lists: set[str] = set()

    def equals(self, field: str, texts: Collection[str | None]) -> str:
        return self._among(self._column(field), [self._book.find(field, text) for text in texts])

    def number(self, field: str) -> str:
        return field if field in self._index.columns else "NULL::DOUBLE"

    def contains(self, field: str, text: str | None) -> str:
        return f"{self._column(field)} <> {UNSET}" if text is None else self._holds(Dimension(field), text)

    def has_metadata(self, key: str, text: str | None) -> str:
        return self._holds(Dimension("metadata", key), text)

    def search(self, folded: str, in_values: bool) -> str:
        if not (folded or in_values):
            return f"NOT {self.equals('comment', [None, ''])}"
        if (folded, in_values) not in self._searches:
            self._searches[folded, in_values] = self._list(msgspec.json.decode(self.reader.search(folded, in_values)))
        return f"ref IN {self._searches[folded, in_values]}"

    def group_key(self, dimension: Dimension, alias: str) -> tuple[str, str]:
        column = self._column(dimension.field)
        if dimension.field not in COLLECTIONS:
            return column, ""
        members = f"(SELECT collection, code FROM {self._members(dimension)})"
        return f"{alias}.code", f"LEFT JOIN {members} AS {alias} ON {alias}.collection = {column}"

    def labels(self, dimension: Dimension, keys: Sequence[Any]) -> list[str | None]:
        texts = list(map(self._index.labels.known(self._tenant, dimension).get, keys))
        if missing := {key for key, text in zip(keys, texts, strict=True) if text is None and key}:
            return list(map(self._read_labels(dimension, sorted(missing)).get, keys, texts))
        return texts

    def keys(self, field: str, texts: Sequence[str]) -> Sequence[Any]:
        return self._book.find_all(field, texts)

    def number_range(self, feedback_type: str) -> tuple[float, float] | None:
        low, high = aggregate(self, (Equals("feedback_type", (feedback_type,)),), ["min(number)", "max(number)"])
        return None if low is None else (low, high)

    def groups(self, scan: Scan) -> Rows:
        if any(map(self._book.has_many, scan.keys)):  # each day would have about as many groups as records
            return self.rows(scan.sql())
        return self._index.daily.answer(self._tenant, scan, self.rows)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql, duckdb.DuckDBPyConnection.fetchall)

    def arrays(self, sql: str) -> list[Any]:
        return list(self._run(sql, duckdb.DuckDBPyConnection.fetchnumpy).values())

    def code(self, key: str) -> str:
        return f"coalesce({key}, {UNSET})"

    def digest(self, field: str) -> str:
        column, own = self._column(field), f"codes WHERE book = {BOOKS.index(field)}"
        return f"coalesce((SELECT digest FROM {own} AND code = {column}), {column})"

    def _run(self, sql: str, fetch: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        try:
            return fetch(self._db.execute(sql))
        except (duckdb.InterruptException, duckdb.OutOfMemoryException) as error:
            if isinstance(error, duckdb.OutOfMemoryException) and self._index.memory_mb < MOST_MEMORY_MB:
                self._index.allow_memory(MOST_MEMORY_MB)
                return self._run(sql, fetch)
            message = f"the query needs more than {MAX_QUERY_S} s or too much memory; narrow it"
            raise InvalidInput(message, "filters") from None
        except (duckdb.BinderException, duckdb.ParserException, duckdb.DataError) as error:
            raise RuntimeError("the index refused a query") from error  # our mistake, and no reason to rebuild

    def fetch(self, refs: Sequence[Any]) -> list[Row]:
        rows = {row.slot: row for row in self.reader.by_slots(refs)}
        return [rows[slot] for slot in refs]

    def release(self) -> None:
        for name in self._lists:
            self._db.unregister(name)

    def _among(self, column: str, codes: Sequence[int]) -> str:
        if len(codes) > _MOST_LITERALS:
            return f"{column} IN {self._list(codes)}"
        return f"{column} = {codes[0]}" if len(codes) == 1 else f"{column} IN ({','.join(map(str, codes))})"

    def _list(self, numbers: Sequence[int]) -> str:
        """What follows IN, for more numbers than SQL text should hold. Named by content, as figures are kept by SQL."""
        members = np.array(numbers, np.int64)
        self._lists.add(name := f"list_{xxh3_128_hexdigest(members.data)}")
        self._db.register(name, {"member": members})
        return f"(SELECT member FROM {name})"

    def _column(self, field: str) -> str:
        return field if field in self._index.columns else f"{UNSET}::BIGINT"

    def _read_labels(self, dimension: Dimension, keys: Sequence[int]) -> dict[int, str]:
        key, join = self.group_key(dimension, "own")
        among = f"{self.scope} AND {self._among(key, keys)}"
        slots: dict[int, int] = dict(self.rows(f"SELECT {key}, max(ref) FROM feedback {join} WHERE {among} GROUP BY 1"))
        keys_of_slot: dict[int, list[int]] = {}
        for code, slot in slots.items():
            keys_of_slot.setdefault(slot, []).append(code)
        texts, chars = {}, 0
        for row in self.reader.by_slots(list(keys_of_slot)):
            record = row.entry.record() if dimension.field == "link_status" else row.entry.filled()
            for code in keys_of_slot[row.slot]:
                if (text := self._label(dimension, code, record)) is not None:
                    texts[code] = text
                    chars += len(text)
            check_label_size(chars)
        self._index.labels.remember(self._tenant, dimension, texts, slots)
        return texts

    def _label(self, dimension: Dimension, key: int, record: Feedback) -> str | None:
        if dimension.field in LIST_FIELDS:
            return next((text for text in getattr(record, dimension.field) or () if self._book.hash(text) == key), None)
        if dimension.key is not None:
            return as_text((record.metadata or {}).get(dimension.key))
        return text_of(record, dimension.field)

    def _holds(self, dimension: Dimension, text: str | None) -> str:
        if dimension.field not in self._index.columns:
            return "false"
        value = "" if text is None else f"AND code = {self._book.hash(text)}"
        return f"{dimension.field} IN (SELECT collection FROM {self._members(dimension)} {value})"

    def _members(self, dimension: Dimension) -> str:
        key = self._book.hash(LIST_KEY if dimension.key is None else dimension.key)
        return f"members WHERE kind = {COLLECTIONS.index(dimension.field)} AND key = {key}"
