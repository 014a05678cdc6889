"""Finishing what writers left half done, and removing from disk what is only hidden.

Every server runs it. All its steps can be repeated, so it needs no leader.
"""

import math
from collections.abc import Callable

from otel_feedback.store.base import OWN_TENANT, Recheck
from otel_feedback.store.clickhouse import deletions, replaced, rows
from otel_feedback.store.clickhouse.commit import commit, retry_deletion
from otel_feedback.store.clickhouse.database import STAMP_SHIFT, Database, listed
from otel_feedback.store.clickhouse.schema import OWN_PARTS
from otel_feedback.store.clickhouse.transaction import BufferedTransaction

PERIOD_S = 15
OWN_SPACE = "store"

_GRACE_S = 10  # a writer this recent is taken to be still at work
_OVERLAP_S = 300  # a row carries the time when its insert began
_OWNERS_AT_ONCE = 2000
_STATES_A_MUTATION = 10_000  # its text must fit in a Keeper node
_TIMES = _PURGED, _CHECKED, _CLEAN = "purged", "checked", "clean"


class Reconciler:
    def __init__(self, db: Database, begin: Callable[[str], BufferedTransaction], recheck: Recheck) -> None:
        self._db, self._begin, self._recheck = db, begin, recheck
        self._swept_s = 0
        self.clean_s = _read_times(begin(OWN_TENANT))[_CLEAN]
        """Of the query table's rows written before this, none replaces a live one."""

    def tick(self, grace_s: int = _GRACE_S) -> None:
        now_ms, own = self._db.now_ms(), self._begin(OWN_TENANT)
        now_s, times = now_ms // 1000, _read_times(own)
        purged_s, self.clean_s = times[_PURGED], times[_CLEAN]
        for tenant, stamp, body in deletions.unapplied(self._db, (now_ms + 1 - grace_s * 1000) << STAMP_SHIFT):
            retry_deletion(self._begin(tenant), stamp, body, self._recheck)
        if self._sweep(max(self._swept_s, purged_s, _OVERLAP_S) - _OVERLAP_S, now_s - grace_s):
            self._swept_s = now_s
            is_due = now_s - purged_s >= self._db.address.options.purge_s
            is_unchecked = times[_CHECKED] < purged_s
            if not (is_due or is_unchecked) or self._is_purging():
                return
            if is_unchecked:
                self._check_purge(own, purged_s)
            if is_due:
                self._purge(max(purged_s - _OVERLAP_S, 0), now_s)
                _save_time(own, _PURGED, now_s)

    def _check_purge(self, own: BufferedTransaction, purged_s: int) -> None:
        """Move `clean_s` up to a purge that has finished, if it left no replaced row behind."""
        _save_time(own, _CHECKED, purged_s)  # first, so that a check which times out is not repeated
        if replaced.can_advance(self._db, self.clean_s, purged_s - _OVERLAP_S):
            self.clean_s = purged_s - _OVERLAP_S
            _save_time(own, _CLEAN, self.clean_s)

    def _sweep(self, since_s: int, until_s: int) -> bool:
        """Finish the ids with a state that no completion accounts for. False if there may be more."""
        found = self._db.rows(
            f"SELECT tenant, owner FROM entries WHERE written >= toDateTime({since_s}) AND key = owner "
            f"GROUP BY tenant, owner HAVING max(written) <= toDateTime({until_s}) AND (max(seq) = 0 "
            "OR NOT hasAll(argMax(arrayPushBack(covers, digest), seq), groupArray(digest))) "
            f"LIMIT {_OWNERS_AT_ONCE}"
        )
        for tenant in {tenant for tenant, _ in found}:
            tx = self._begin(tenant)
            tx.load(owner for own, owner in found if own == tenant)
            # An obsolete state can land again after its purge. A fresh completion puts it in the next one.
            finished = (history for history in tx.known.values() if history.is_finished)
            rows.save_completions(tx, [(history, history.completion) for history in finished if history.completion])
            commit(tx, self._recheck)
        return len(found) < _OWNERS_AT_ONCE

    def _is_purging(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"))

    def _purge(self, since_s: int, until_s: int) -> None:
        """Mutations are durable, so ClickHouse finishes them whatever becomes of this server."""
        db = self._db
        recent = f"FROM entries WHERE written >= toDateTime({since_s})"
        slices = math.ceil(db.value(f"SELECT sum(length(covers)) {recent}") / _STATES_A_MUTATION)
        for own in range(slices):
            if states := db.rows(f"SELECT DISTINCT owner, arrayJoin(covers) {recent} AND owner % {slices} = {own}"):
                owners, digests = (listed(set(column)) for column in zip(*states, strict=True))
                for table in "feedback", "changes", "entries":
                    db.run(f"ALTER TABLE {table} DELETE WHERE owner IN {owners} AND digest IN {digests}")
        for (table,) in db.rows(f"SELECT DISTINCT table {OWN_PARTS} AND has_lightweight_delete"):
            db.run(f"ALTER TABLE {table} APPLY DELETED MASK")
        # An erasure's note names the person until it is dropped.
        if db.rows("SELECT 1 FROM notes WHERE dropped LIMIT 1"):
            db.run("OPTIMIZE TABLE notes FINAL SETTINGS optimize_throw_if_noop = 1")
            db.run(f"ALTER TABLE notes DELETE WHERE dropped AND written < toDateTime({until_s - _OVERLAP_S})")


def _read_times(own: BufferedTransaction) -> dict[str, int]:
    notes = own.notes(OWN_SPACE, _TIMES)
    return {name: int(notes.get(name, 0)) for name in _TIMES}


def _save_time(own: BufferedTransaction, name: str, unix_s: int) -> None:
    rows.save_notes(own, {OWN_SPACE: {name: b"%d" % unix_s}})
