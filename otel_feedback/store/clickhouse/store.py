"""A ClickHouse database, shared by any number of servers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from otel_feedback.concurrency import GroupCommit, run_periodically
from otel_feedback.errors import ConfigError, Unavailable
from otel_feedback.model.limits import MIB
from otel_feedback.model.spans import TraceChunk
from otel_feedback.model.storage import Storage
from otel_feedback.store import restores
from otel_feedback.store.base import OWN_TENANT, RESTORED, Recheck, Table, Transaction
from otel_feedback.store.clickhouse import rows, schema
from otel_feedback.store.clickhouse.address import Address
from otel_feedback.store.clickhouse.commit import commit
from otel_feedback.store.clickhouse.database import Database, Parameters, Refused
from otel_feedback.store.clickhouse.expiry import set_ttls
from otel_feedback.store.clickhouse.migration_progress import load_progress
from otel_feedback.store.clickhouse.ranges import Bounds
from otel_feedback.store.clickhouse.reader import ClickHouseReader
from otel_feedback.store.clickhouse.reconciler import PERIOD_S, Reconciler
from otel_feedback.store.clickhouse.table import ClickHouseTable, Outdated
from otel_feedback.store.clickhouse.transaction import BufferedTransaction
from otel_feedback.store.forecast import Forecast

T = TypeVar("T")

_QUERY_ATTEMPTS = 3
_DELETION_BYTES = 1024 * MIB  # each step is a mutation, and reads its traces a few at a time


class ClickHouseStore:
    traces_a_deletion = 16_384  # each is a mutation

    def __init__(self, address: Address) -> None:
        with ExitStack() as opened:
            self.db = Database(address)
            opened.callback(self.db.close)
            self.secret = schema.prepare(self.db)
            migration = load_progress(self._begin(OWN_TENANT))
            if migration and not migration.finished:
                raise ConfigError(f"a migration into {address} is unfinished; run otel-feedback migrate again")
            self.db.shifts = migration.shifts if migration else []
            opened.pop_all()
        self.settle_s = address.options.settle_ms / 1000
        self._recheck: Recheck = lambda tx, entries, chunks: None
        self._commits = GroupCommit(self._commit_together, address.options.batch_ms / 1000)
        self.reconciler = Reconciler(self.db, self._begin, lambda *step: self._recheck(*step))
        self._bounds: dict[str, Bounds] = {}
        self._forecast = Forecast()
        self._closing = threading.Event()
        period_s = min(PERIOD_S, address.options.purge_s)
        self._thread = run_periodically("reconciling", self.reconciler.tick, period_s, self._closing)

    def recheck_with(self, recheck: Recheck) -> None:
        self._recheck = recheck

    def prepare(self, chunks: Sequence[TraceChunk]) -> None:
        """ClickHouse compresses them."""

    @contextmanager
    def read(self, tenant: str) -> Iterator[ClickHouseReader]:
        yield ClickHouseReader(self.db, self.secret, tenant)

    def query(self, tenant: str, work: Callable[[Table], T]) -> T:
        for _ in range(_QUERY_ATTEMPTS):
            try:
                reader = ClickHouseReader(self.db, self.secret, tenant)
                return work(ClickHouseTable(reader, self._bounds, self.reconciler.clean_s))
            except Outdated:
                continue
        raise Unavailable("the feedback kept changing during the query; try again")

    def write(self, tenant: str, work: Callable[[Transaction], T]) -> T:
        """Work runs side by side even within one server: the recheck covers that race like any other."""
        tx = self._begin(tenant)
        result = work(tx)
        if tx.doomed_traces:  # a lightweight delete may be slow, and votes must not wait for it
            commit(tx, self._recheck)
        elif tx.has_writes():
            self._commits.join(tx, tenant)
        return result

    def expire_after(self, feedback_s: int | None, traces_s: int | None, *, pruned_at_s: int | None) -> None:
        set_ttls(self.db, feedback_s, traces_s, pruned_at_s)

    def make_room(self) -> int:
        return _DELETION_BYTES

    def tenants(self, space: str | None = None) -> list[str]:
        bound = Parameters()
        if space is None:
            sql = " UNION ALL ".join(f"SELECT DISTINCT tenant FROM {table}" for table in ("changes", "spans", "notes"))
        else:
            sql = f"SELECT DISTINCT tenant FROM notes FINAL WHERE space = {bound.text(space)} AND NOT dropped"
        return sorted({tenant for (tenant,) in self.db.rows(sql, bound)} - {OWN_TENANT})

    def space(self) -> Storage:
        disks = f"FROM system.disks WHERE NOT is_remote AND name IN (SELECT disk_name {schema.OWN_PARTS})"
        try:
            free: int | None = self.db.value(f"SELECT sumOrNull(unreserved_space) {disks}")
        except Refused as error:
            if error.name != "ACCESS_DENIED":
                raise
            free = None
        return Storage() if free is None else Storage(free, self._forecast.days_left(self.size_bytes(), free))

    def size_bytes(self) -> int:
        return int(self.db.value(f"SELECT sum(bytes_on_disk) {schema.OWN_PARTS}"))

    def check(self) -> None:
        address = self.db.address
        self.db.value("SELECT version FROM origin")
        if address.options.cluster:
            needed = "total_replicas" if address.options.quorum == "all" else "intDiv(total_replicas, 2) + 1"
            ours = "FROM system.replicas WHERE database = currentDatabase() AND table = 'entries'"
            if self.db.rows(f"SELECT 1 {ours} AND (is_readonly OR active_replicas < {needed})"):
                raise Unavailable(f"{address} is read-only or lacks its quorum")

    def mark_restored(self) -> None:
        """After ClickHouse's own RESTORE, before any server starts. Stamps follow the clock, so they have jumped."""
        last_changes = self.db.rows("SELECT tenant, max(seq) FROM changes GROUP BY tenant")
        heads = dict.fromkeys(self.tenants(), 0) | dict(last_changes)
        for tenant, notes in restores.marks(heads, self.db.stamps(1)[0]).items():
            rows.save_notes(self._begin(tenant), {RESTORED: notes})

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.db.close()

    def _commit_together(self, transactions: list[BufferedTransaction]) -> list[None]:
        """Each insert makes a part that ClickHouse must merge, so writes that wait together share theirs."""
        first, *others = transactions
        for other in others:
            first.absorb(other)
        commit(first, self._recheck)
        return [None] * len(transactions)

    def _begin(self, tenant: str) -> BufferedTransaction:
        return BufferedTransaction(self.db, self.secret, tenant)
