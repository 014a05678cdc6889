"""Retention as the tables' TTLs, which remove the rows of what the pruner has expired.

They follow a day or two behind it. Each also names the day that the pruner has reached, and takes nothing that falls
due later, so a jump of ClickHouse's own clock removes nothing.
"""

import math
import re

from otel_feedback.store.clickhouse.database import STAMP_SHIFT, Database
from otel_feedback.store.clickhouse.schema import on_cluster

_DAY_S = 86_400
_LONGEST_S = 50 * 365 * _DAY_S  # a DateTime wraps round in 2106


def set_ttls(db: Database, feedback_s: int | None, traces_s: int | None, pruned_at_s: int | None) -> None:
    """Change only those that differ, since ClickHouse then goes over the whole table."""
    everything_s = feedback_s and traces_s and feedback_s + traces_s  # a rated trace can live for both
    # Each has a condition: without one, ClickHouse drops whole parts by what an earlier TTL said of them.
    rules = {
        "changes": ("toDateTime(intDiv(changed_ms, 1000))", feedback_s, 1, "NOT lasting"),
        # A row goes after those that it replaces or that point to it, however the merges fall.
        "feedback": (f"written + if(live, 0, {_DAY_S})", feedback_s, 1, "true"),
        "entries": ("written", feedback_s, 2, "NOT lasting"),
        "deletions": (f"toDateTime(intDiv(bitShiftRight(request, {STAMP_SHIFT}), 1000))", everything_s, 3, "applied"),
    }
    engines = dict(db.rows("SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()"))
    for table, (since, age_s, margin_days, condition) in rules.items():
        alter = f"ALTER TABLE `{db.address.database}`.{table} {on_cluster(db.address)}"
        old_s = int(found[1]) if (found := re.search(r"toIntervalSecond\((\d+)", engines[table])) else math.inf
        new_s = age_s + margin_days * _DAY_S if age_s and age_s < _LONGEST_S else math.inf
        old_end_s = int(found[1]) if (found := re.search(r"< toDateTime\((\d+)", engines[table])) else 0
        end_s = max(old_end_s, (pruned_at_s // _DAY_S + 1) * _DAY_S) if pruned_at_s else old_end_s
        if new_s == math.inf:
            if old_s != math.inf:
                db.run(f"{alter} REMOVE TTL")
        elif new_s > old_s or (pruned_at_s and (new_s, end_s) != (old_s, old_end_s)):
            due = f"{since} + toIntervalSecond({new_s})"
            db.run(
                f"{alter} MODIFY TTL {due} WHERE {condition} AND {due} < toDateTime({end_s}) SETTINGS alter_sync = 0"
            )
