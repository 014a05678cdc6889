"""Records as a Parquet file with typed columns, written a row group at a time."""

import io
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from otel_feedback.model.limits import MIB
from otel_feedback.model.record import FIELDS, Feedback, as_text

_GROUP_BYTES = 16 * MIB
_TYPES = {"text": pa.string(), "list": pa.list_(pa.string()), "number": pa.float64()}
_TIME = pa.timestamp("ms", "UTC")


def parquet(batches: Iterable[Sequence[Feedback]]) -> Iterator[bytes]:
    sink, empty = io.BytesIO(), _table([])
    group, size = [empty], 0
    with pq.ParquetWriter(sink, empty.schema, compression="zstd") as writer:
        for records in batches:
            group.append(_table(records))
            size += group[-1].nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [empty], 0
            yield _take(sink)
        writer.write_table(pa.concat_tables(group))
    yield _take(sink)


def _table(records: Sequence[Feedback]) -> Any:
    columns = {}
    for name, field in FIELDS.items():
        values = list(map(attrgetter(name), records))
        if name == "value":  # a column has one type
            columns["value"] = pa.array([None if isinstance(v, str) else v for v in values], pa.float64())
            columns["valueText"] = pa.array([v if isinstance(v, str) else None for v in values], pa.string())
        elif name in ("timestamp", "updated_at"):
            columns[field.json_name] = pa.array(values, _TIME)
        elif field.kind:
            columns[field.json_name] = pa.array(values, _TYPES[field.kind])
        elif name != "source":
            columns[field.json_name] = pa.array(list(map(as_text, values)), pa.string())
    return pa.table(columns)


def _take(sink: io.BytesIO) -> bytes:
    """The writer counts its own position, so what it wrote can go."""
    written = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return written
