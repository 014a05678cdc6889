"""The index as the table that queries are built on."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import duckdb
import msgspec
import numpy as np

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import text_of
from otel_feedback.model.limits import MAX_QUERY_S
from otel_feedback.model.record import LIST_FIELDS, Feedback, as_text
from otel_feedback.store.base import Dialect, Dimension
from otel_feedback.store.embedded.index.codes import UNSET
from otel_feedback.store.embedded.index.collections import COLLECTIONS, LIST_KEY
from otel_feedback.store.embedded.index.database import Index
from otel_feedback.store.embedded.reader import Row, SqliteReader
from otel_feedback.store.sql import check_label_size

T = TypeVar("T")
_MOST_LITERALS = 200


class IndexTable:
    """The index holds no text, so a label that is not in memory is read from one of its group's records."""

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
        self._lists: list[str] = []

    def equals(self, field: str, texts: Collection[str | None]) -> str:
        codes, column = [self._book.find(field, text) for text in texts], self._column(field)
        if len(codes) > _MOST_LITERALS:
            return f"{column} IN {self._list(codes)}"
        return f"{column} = {codes[0]}" if len(codes) == 1 else f"{column} IN ({','.join(map(str, codes))})"

    def number(self, field: str) -> str:
        return field if field in self._index.columns else "NULL::DOUBLE"

    def contains(self, field: str, text: str | None) -> str:
        return self._holds(Dimension(field), text)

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

    def witness(self, dimensions: Sequence[Dimension]) -> str:
        known = all(field not in COLLECTIONS and self._book.knows_all(field) for field, _ in dimensions)
        return "NULL" if known else "any_value(ref)"

    def labels(self, dimension: Dimension, keys: Sequence[Any], witnesses: Sequence[Any]) -> list[str | None]:
        if None in witnesses[:1]:
            return self._book.texts(dimension.field, keys)
        keys_of_slot: dict[int, list[Any]] = {}
        for key, slot in zip(keys, witnesses, strict=True):
            keys_of_slot.setdefault(slot, []).append(key)
        texts, chars = {}, 0
        for row in self.reader.by_slots(list(keys_of_slot)):
            record = row.entry.record() if dimension.field == "link_status" else row.entry.filled()
            for key in keys_of_slot[row.slot]:
                text = texts[key] = self._label(dimension, key, record)
                chars += len(text or "")
            check_label_size(chars)
        if dimension.field not in COLLECTIONS:
            self._book.remember(dimension.field, texts)
        return [texts[key] for key in keys]

    def keys(self, field: str, texts: Sequence[str]) -> Sequence[Any]:
        return self._book.find_all(field, texts)

    def number_range(self, feedback_type: str) -> tuple[float, float] | None:
        return self._index.number_range(self._tenant, self._book.find("feedback_type", feedback_type))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql, duckdb.DuckDBPyConnection.fetchall)

    def arrays(self, sql: str) -> list[Any]:
        return list(self._run(sql, duckdb.DuckDBPyConnection.fetchnumpy).values())

    def code(self, key: str) -> str:
        return f"coalesce({key}, {UNSET})"

    def _run(self, sql: str, fetch: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        try:
            return fetch(self._db.execute(sql))
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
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

    def _list(self, numbers: Sequence[int]) -> str:
        """What follows IN, for more numbers than SQL text should hold."""
        self._lists.append(name := f"list_{len(self._lists)}")
        self._db.register(name, {"member": np.array(numbers, np.int64)})
        return f"(SELECT member FROM {name})"

    def _column(self, field: str) -> str:
        return field if field in self._index.columns else f"{UNSET}::BIGINT"

    def _label(self, dimension: Dimension, key: int | None, record: Feedback) -> str | None:
        if dimension.field in LIST_FIELDS:
            return next((text for text in getattr(record, dimension.field) or () if self._book.hash(text) == key), None)
        if dimension.key is not None:
            return as_text((record.metadata or {}).get(dimension.key))
        return text_of(record, dimension.field)

    def _holds(self, dimension: Dimension, text: str | None) -> str:
        value = "" if text is None else f"AND code = {self._book.hash(text)}"
        return f"{self._column(dimension.field)} IN (SELECT collection FROM {self._members(dimension)} {value})"

    def _members(self, dimension: Dimension) -> str:
        key = self._book.hash(LIST_KEY if dimension.key is None else dimension.key)
        return f"members WHERE kind = {COLLECTIONS.index(dimension.field)} AND key = {key}"
