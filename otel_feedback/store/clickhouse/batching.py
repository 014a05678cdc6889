"""Writes that wait together share their inserts, since each insert makes a part that ClickHouse must merge."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from otel_feedback.store.clickhouse.transaction import BufferedTransaction


class Batcher:
    """The first caller for a tenant waits for its turn, and commits for all who have joined it by then."""

    def __init__(self, commit: Callable[[BufferedTransaction], None], interval_s: float) -> None:
        self._commit, self._interval_s = commit, interval_s
        self._joining, self._turn = threading.Lock(), threading.Lock()
        self._waiting: dict[str, tuple[BufferedTransaction, Future[None]]] = {}
        self._next_at = 0.0

    def commit(self, tx: BufferedTransaction) -> None:
        with self._joining:
            first, done = self._waiting.setdefault(tx.tenant, (tx, Future()))
            if first is not tx:
                first.absorb(tx)
        if first is tx:
            with self._turn:
                time.sleep(max(self._next_at - time.monotonic(), 0))
                self._next_at = time.monotonic() + self._interval_s
                with self._joining:
                    del self._waiting[tx.tenant]
                try:
                    self._commit(tx)
                    done.set_result(None)
                except BaseException as error:
                    done.set_exception(error)
        done.result()
