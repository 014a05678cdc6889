"""Reading the query table without the rows that later ones have replaced.

FINAL does that, at four times the cost of the scan. So it is kept to the minutes that have been written to since
`clean_s`: a time before which, as the reconciler has checked, no row replaces a live one.
"""

from otel_feedback.store.clickhouse.database import Database

ALL_FINAL = "feedback FINAL"
WORTH_ROWS = 500_000  # with fewer, FINAL costs less than finding where it is needed

_MINUTE = "intDiv(ts, 60000)"


def source(scope: str, clean_s: int) -> str:
    """What follows FROM. A changed vote counts once in it, merged or not."""
    if not clean_s:
        return ALL_FINAL
    is_recent = _written_since(scope, clean_s)
    return (
        f"(SELECT *, ref FROM feedback WHERE NOT {is_recent} "
        f"UNION ALL SELECT *, ref FROM {ALL_FINAL} WHERE {is_recent})"
    )


def can_advance(db: Database, clean_s: int, until_s: int) -> bool:
    """Whether the rows written before `until_s` are clean too, and enough to make that worth knowing."""
    older = f"PREWHERE written < toDateTime({until_s}) WHERE live"  # PREWHERE comes before FINAL
    if db.value(f"SELECT count() FROM (SELECT 1 FROM feedback {older} LIMIT {WORTH_ROWS})") < WORTH_ROWS:
        return False
    unchecked = f"{older} AND {_written_since('true', clean_s)}"
    counts = (f"(SELECT count() FROM {table} {unchecked})" for table in ("feedback", ALL_FINAL))
    return bool(db.value(f"SELECT {' = '.join(counts)}"))


def _written_since(scope: str, since_s: int) -> str:
    return f"({_MINUTE} IN (SELECT {_MINUTE} FROM feedback WHERE {scope} AND written >= toDateTime({since_s})))"
