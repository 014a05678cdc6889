"""The ClickHouse store at size: granules read by lookups, the time of each dashboard query, and pruning.

    python -m benchmarks.clickhouse_scale --records 10000000 --spans 10000000

The rows are generated in SQL, straight into the real schema and with the real keys, so this says nothing about
ingest. Queries go through a server's HTTP API, after changes to old records that no merge has yet folded in.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from otel_feedback.otlp.spans import split_traces
from otel_feedback.service.opening import open_core
from otel_feedback.service.privacy import retention
from otel_feedback.service.privacy.policy import Retention
from otel_feedback.store.clickhouse import schema
from otel_feedback.store.clickhouse.address import parse_address
from otel_feedback.store.clickhouse.database import STAMP_SHIFT
from otel_feedback.store.clickhouse.store import ClickHouseStore
from tests.support import wire
from tests.support.server import Api, Server

TENANT = "default"
DAY_MS = 86_400_000
DAYS = 90
SPANS_A_TRACE = 5
CHANGES = 200
PRUNED_DAYS = 4
TARGET_MS = 500
_AT_ONCE = 250_000

_TRACE = "lower(leftPad(hex(trace + 1), 32, '0'))"
_MESSAGE = "concat('m', leftPad(toString(trace), 12, '0'))"
_SENT = {  # by column: the name in JSON, and its SQL
    "feedback_id": ("feedbackId", "concat('f', toString(n))"),
    "trace_id": ("traceId", _TRACE),
    "feedback_type": ("feedbackType", "if(n % 4 = 0, 'rating', 'thumbs')"),
    "feedback_source": ("feedbackSource", "'user'"),
    "feedback_user_id": ("feedbackUserId", "concat('user-', toString(cityHash64(n, 1) % 500000))"),
    "entity_name": ("entityName", "concat('agent-', toString(cityHash64(n, 2) % 20))"),
    "model": ("model", "concat('model-', toString(cityHash64(n, 3) % 6))"),
    "environment": ("environment", "if(n % 10 = 1, 'staging', 'production')"),
    "organization_id": ("organizationId", "concat('org-', toString(cityHash64(n, 4) % 2000))"),
    "comment": ("comment", "if(n % 10 = 0, concat('the answer missed point ', toString(n % 9973)), NULL)"),
}


def trace_id(trace: int) -> str:
    return f"{trace + 1:032x}"


def message_id(trace: int) -> str:
    return f"m{trace:012}"


def rated(record: int, traces: int) -> int:
    """Of the traces that will be pruned, one in 20 has feedback. The others share the rest."""
    old = traces * PRUNED_DAYS // DAYS
    return 20 * record if 20 * record < old else old + record % (traces - old)


def stage(store: ClickHouseStore, total: int, row: Callable[[int], tuple[int, int, int]]) -> Iterator[None]:
    """Fills table `staged` a slice at a time with what SQL cannot work out: the keyed hashes."""
    columns = dict.fromkeys(("n", "trace", "own_key", "trace_key"), "UInt64")
    store.db.run(f"CREATE TABLE staged ({', '.join(f'{name} UInt64' for name in columns)}) ENGINE = Memory")
    for start in range(0, total, _AT_ONCE):
        store.db.insert("staged", columns, [(n, *row(n)) for n in range(start, min(start + _AT_ONCE, total))])
        yield
        store.db.run("TRUNCATE TABLE staged")
    store.db.run("DROP TABLE staged")


def fill_feedback(store: ClickHouseStore, records: int, traces: int, start_ms: int) -> None:
    with store.read(TENANT) as reader:
        keys = reader.keys
    members = ", ".join(
        f"',\"{name}\":', ifNull(toJSONString({column}), 'null')" for column, (name, _) in _SENT.items()
    )
    source = f"""(
        SELECT '{TENANT}' AS tenant, own_key AS owner, trace_key, cityHash64(n) AS digest,
            toInt64({start_ms} + intDiv(n * {DAYS * DAY_MS}, {records})) AS ts,
            bitShiftLeft(toUInt64(ts), {STAMP_SHIFT}) + n % 4096 AS seq,
            {", ".join(f"{sql} AS {column}" for column, (_, sql) in _SENT.items())},
            if(n % 4 = 0, toInt64(1 + cityHash64(n, 5) % 5), if(cityHash64(n, 5) % 5 = 0, -1, 1)) AS number,
            [concat('tag-', toString(n % 12))] AS tags, map('plan', concat('plan-', toString(n % 3))) AS metadata,
            concat(
                '{{"id":"', feedback_id, '","version":', toString(ts), '000000,"derived":{{"context":{{}}}},"sent":{{',
                '"timestamp":"', replaceOne(toString(fromUnixTimestamp64Milli(ts, 'UTC')), ' ', 'T'), 'Z"',
                ',"value":', toString(number), ',"tags":', toJSONString(tags), ',"metadata":', toJSONString(metadata),
                {members}, '}}}}'
            ) AS body
        FROM staged
    )"""
    shared = f"tenant, ts, owner, seq, digest, number, tags, metadata, {', '.join(_SENT)}"
    statements = [
        f"feedback ({shared}, live, folded, review_status, link_status, written) "
        f"SELECT {shared}, true, ifNull(comment, ''), 'needs-review', 'linked', intDiv(ts, 1000)",
        "changes SELECT tenant, seq, ts, owner, digest, false, length(body), false",
        "entries SELECT tenant, owner, owner, digest, 0, body, seq, [], false, toDateTime(0)",
        "entries SELECT tenant, trace_key, owner, digest, 0, '', 0, [], false, toDateTime(0)",
    ]
    for _ in stage(store, records, lambda n: (t := rated(n, traces), keys.id(f"f{n}"), keys.trace(trace_id(t)))):
        for statement in statements:
            store.db.run(f"INSERT INTO {statement} FROM {source}")


def fill_spans(store: ClickHouseStore, traces: int, start_ms: int) -> None:
    """Every trace is a copy of one, with ids of its own; so spans compress far better than real ones."""
    with store.read(TENANT) as reader:
        keys = reader.keys
    marker = "m" + "x" * 12
    tools = [wire.span(f"{n + 1:016x}", parent=wire.ROOT_SPAN) for n in range(SPANS_A_TRACE - 2)]
    [chunk], _ = split_traces(wire.traces(*wire.agent_run(message_id=marker), *tools), (), ("gen_ai.response.id",))
    data = f"replaceAll(unhex('{chunk.data.hex()}'), unhex('{wire.TRACE}'), unhex({_TRACE}))"
    arrived = f"toUInt64({start_ms} + intDiv(n * {DAYS * DAY_MS}, {traces}))"
    shared = f"n + 1, {arrived}, {_TRACE}, {arrived} * 1000000"
    selections = [
        f"'chunk', trace_key, {shared}, [own_key], [{_MESSAGE}], replaceAll({data}, '{marker}', {_MESSAGE})",
        f"'pointer', own_key, {shared}, [], [], ''",
        f"'arrival', {arrived}, {shared}, [], [], ''",
    ]
    for _ in stage(store, traces, lambda n: (n, keys.message(message_id(n)), keys.trace(trace_id(n)))):
        for selection in selections:
            store.db.run(f"INSERT INTO spans SELECT '{TENANT}', {selection} FROM staged")


def report_tables(store: ClickHouseStore) -> None:
    print(f"\n{'table':<10}{'rows':>14}{'parts':>7}{'granules':>10}{'MB':>8}")
    sizes = f"SELECT table, sum(rows), count(), sum(marks), sum(bytes_on_disk) {schema.OWN_PARTS} GROUP BY 1 ORDER BY 1"
    for table, rows, parts, marks, size in store.db.rows(sizes):
        print(f"{table:<10}{rows:>14,}{parts:>7}{marks:>10,}{size / 1e6:>8.0f}")


def report_granules(store: ClickHouseStore, records: int, traces: int) -> None:
    lookups: dict[str, Callable[[Any, int], Any]] = {
        "feedback by id": lambda reader, n: reader.get([f"f{n}"]),
        "feedback by trace": lambda reader, n: reader.feedback_on(trace_ids=[trace_id(rated(n, traces))]),
        "spans by trace": lambda reader, n: dict(reader.traces([trace_id(n % traces)])),
        "trace by message": lambda reader, n: reader.traces_with("message", [message_id(n % traces)]),
    }
    print(f"\n{'lookup':<22}granules read, most of 20 (EXPLAIN ESTIMATE)")
    for name, lookup in lookups.items():
        print(f"{name:<22}{max(granules(store, lookup, n) for n in random.sample(range(records), 20))}")


def granules(store: ClickHouseStore, lookup: Callable[[Any, int], Any], number: int) -> int:
    with store.read(TENANT) as reader:
        select, marks = reader.select, []

        def explained(sql: str) -> list[Any]:
            # Skip indexes are otherwise applied while reading, where the estimate does not see them.
            plan = select(f"EXPLAIN ESTIMATE {sql} SETTINGS use_skip_indexes_on_data_read = 0")
            marks.extend(row[-1] for row in plan)
            return select(sql)

        vars(reader)["select"] = explained
        if not lookup(reader, number):
            raise LookupError(f"row {number} was not found")
    return sum(marks)


def queries(api: Api, end_ms: int, days: int) -> dict[str, Callable[[], Any]]:
    """Over the last `days`, with as many before them wherever there is a previous period."""
    edges = ",".join(str(end_ms + DAY_MS * day) for day in range(-2 * days, 1))
    period = {"timestamp": {"start": end_ms - days * DAY_MS, "end": end_ms}}
    since = {"timestamp.start": end_ms - days * DAY_MS}
    get = partial(partial, api.call, "GET")

    def analytics(name: str, **body: Any) -> Callable[[], Any]:
        return partial(api.call, "POST", f"/feedback/{name}", {"feedbackType": "thumbs", "filters": period} | body)

    return {
        "types": get("/discovery/feedback-types", **since),
        "page: overview": get("/review/overview", type="thumbs", edges=edges),
        **{
            f"page: by {by}": get("/review/groups", type="thumbs", edges=edges, by=by)
            for by in ("entityName", "organizationId", "tags", "metadata.plan")
        },
        "page: inbox": get("/review/inbox", reviewStatus="needs-review", **since),
        "page: inbox summary": get("/review/summary", reviewStatus="needs-review", **since),
        "mean and previous": analytics("aggregate", aggregation="avg", comparePeriod="previous_period"),
        "breakdown": analytics("breakdown", aggregation="avg", groupBy=["entityName", "model"]),
        "hourly series": analytics("timeseries", aggregation="avg", interval="1h"),
        "daily percentiles": analytics("percentiles", interval="1d", percentiles=[0.5, 0.95]),
        "list": get("/feedback", perPage=100, **since),
        "comment search": get("/feedback", comment="POINT 42", **since),
    }


def median_ms(query: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        query()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[1:])


def report_queries(api: Api, records: int, end_ms: int, repeats: int) -> None:
    for n in random.sample(range(records), CHANGES):
        api.call("PATCH", f"/feedback/f{n}/review-status", {"reviewStatus": "reviewed"})
    if (api.total(), api.total(reviewStatus="reviewed")) != (records, CHANGES):
        raise LookupError("the store does not count each record once")
    periods = {days: queries(api, end_ms, days) for days in (7, 30, DAYS)}
    print(f"\n{f'median ms of {repeats}':<26}" + "".join(f"{f'{days} days':>10}" for days in periods))
    for name in periods[DAYS]:
        times = [median_ms(own[name], repeats) for own in periods.values()]
        print(f"{name:<26}" + "".join(f"{ms:>9.0f}{'*' if ms >= TARGET_MS else ' '}" for ms in times), flush=True)
    print(f"* {TARGET_MS} ms or more. {DAYS} days is all the data.")


def report_pruning(store: ClickHouseStore, end_ms: int) -> None:
    def stored() -> int:
        return int(store.db.value("SELECT count() FROM spans WHERE kind = 'chunk'"))

    before, began = stored(), time.perf_counter()
    ages = Retention(unrated_traces=f"{DAYS - PRUNED_DAYS}d")
    retention.prune(open_core(store, now_ns=lambda: end_ms * 10**6, retention=ages), TENANT)
    seconds, pruned = time.perf_counter() - began, before - stored()
    print(f"\nRetention pruned {pruned:,} traces in {seconds:.0f} s: {pruned / seconds:,.0f}/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--spans", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--store", help="a new database, which is left behind; by default chDB in a temporary folder")
    args = parser.parse_args()
    random.seed(1)
    traces, end_ms = args.spans // SPANS_A_TRACE, time.time_ns() // 10**6 // DAY_MS * DAY_MS
    with tempfile.TemporaryDirectory() as folder:
        url = args.store or f"chdb://{folder}/chdb"
        with closing(ClickHouseStore(parse_address(url))) as store:
            if store.tenants():
                parser.error("--store must name a new database")
            store.reconciler.tick()  # so that the next purge is an hour away
            began = time.perf_counter()
            fill_feedback(store, args.records, traces, end_ms - DAYS * DAY_MS)
            fill_spans(store, traces, end_ms - DAYS * DAY_MS)
            for table in "entries", "changes", "feedback", "spans":  # as background merges leave old data
                store.db.run(f"OPTIMIZE TABLE {table} FINAL")
            store.reconciler.tick()  # the check that follows a purge
            print(f"ClickHouse {store.db.value('SELECT version()')}: {args.records:,} records and", end=" ")
            print(f"{traces * SPANS_A_TRACE:,} spans, generated in SQL in {time.perf_counter() - began:.0f} s")
            report_tables(store)
            report_granules(store, args.records, traces)
        server = Server(Path(folder) / "server", url).start()
        try:
            report_queries(server.api(), args.records, end_ms, args.repeats)
        finally:
            server.stop()
        with closing(ClickHouseStore(parse_address(url))) as store:
            report_pruning(store, end_ms)


if __name__ == "__main__":
    main()
