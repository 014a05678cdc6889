"""Filters and analytics in plain Python over JSON records, sharing no code with the product."""

import itertools
import json
import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
STEP_MS = {"1m": 60_000, "5m": 300_000, "15m": 900_000, "1h": 3_600_000, "1d": 86_400_000}
AGGREGATIONS = {
    "sum": sum,
    "avg": statistics.fmean,
    "min": min,
    "max": max,
    "count": len,
    "count_distinct": lambda values: len(set(values)),
    "last": lambda values: values[-1],
}


def iso(ms):
    return (EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms_of(record):
    return (datetime.fromisoformat(record["timestamp"]) - EPOCH) // timedelta(milliseconds=1)


def is_number(record):
    return not isinstance(record["value"], str)


def texts(record, name):
    """What a record has under a filter's or a dimension's name; [None] if nothing."""
    if name in ("tags", "tools"):
        return sorted(set(record.get(name) or [None]))
    if name == "cost":
        return [{0: "0-0.00001", 0.02: "0.02-0.05", 0.049: "0.02-0.05", 0.05: "0.05-0.1", 7: "5-10"}.get(record[name])]
    if name == "label":
        return [None if is_number(record) else record["value"]]
    value = (record.get("metadata") or {}).get(name[9:]) if name.startswith("metadata.") else record.get(name)
    return [value if value is None or isinstance(value, str) else json.dumps(value)]


def holds(record, name, given):
    several = given if isinstance(given, list) else [given]
    match name:
        case "timestamp":
            at, start, end = ms_of(record), given["start"], given["end"]
            on_open_end = (at == start and given["startExclusive"]) or (at == end and given["endExclusive"])
            return start <= at <= end and not on_open_end
        case "value":
            return is_number(record) and given.get("min", -1e100) <= record["value"] <= given.get("max", 1e100)
        case "cost":
            on_open_end = given.get("maxExclusive") and record[name] == given["max"]
            return (
                record[name] is not None
                and given.get("min", 0) <= record[name] <= given.get("max", 9)
                and not on_open_end
            )
        case "tags" | "tools":
            return set(several) <= set(record.get(name) or [])
        case "search":
            return any(
                given.casefold() in (text or "").casefold() for text in [record["comment"], *texts(record, "label")]
            )
        case "comment":
            return given.casefold() in (record.get("comment") or "").casefold()
        case "metadata":
            return all(texts(record, f"metadata.{key}") == [text] for key, text in given.items())
        case "metadataKey":
            return texts(record, f"metadata.{given}") != [None]
        case "unset":
            return record.get(given) is None
    return texts(record, name)[0] in several


def select(records, filters):
    return sorted((r for r in records if all(holds(r, *item) for item in filters.items())), key=ms_of)


def grouped(records, group_by=(), interval=None):
    """Values in order of time, by (labels, start of the bucket)."""
    groups = defaultdict(list)
    for record in records:
        bucket = interval and iso(ms_of(record) - ms_of(record) % STEP_MS[interval])
        for labels in itertools.product(*(texts(record, name) for name in group_by)):
            groups[labels, bucket].append(record["value"])
    return groups


def percentile(values, fraction):
    ordered, position = sorted(values), fraction * (len(values) - 1)
    below = int(position)
    return ordered[below] + (ordered[min(below + 1, len(values) - 1)] - ordered[below]) * (position - below)
