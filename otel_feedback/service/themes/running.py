"""Keeping each tenant's themes up to date, behind ingest. With themes off, it only removes what they left."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from otel_feedback.concurrency import run_periodically
from otel_feedback.errors import ConfigError, FeedbackError
from otel_feedback.service.core import Core
from otel_feedback.service.leases import Lease
from otel_feedback.service.themes.state import EMBEDDINGS, STATE, THEMES, State, Theming, load_state
from otel_feedback.store.base import Transaction

if TYPE_CHECKING:
    from otel_feedback.service.themes.embedding import Model
    from otel_feedback.service.themes.follower import Follower

_log = logging.getLogger(__name__)
_PERIOD_S, _OFF_PERIOD_S = 2.0, 10.0
_LOAD_S = 40.0  # how long a slow download may hold up deletions
_LEASE_S = 30.0
_NOTES_AT_ONCE = 2000


@contextmanager
def theming(core: Core) -> Iterator[None]:
    worker = Worker(core)
    if core.themes:  # never joined, since a download cannot be interrupted
        threading.Thread(target=worker.load, args=[core.themes], name="loading the model", daemon=True).start()
    thread = run_periodically("themes", worker.run, _PERIOD_S if core.themes else _OFF_PERIOD_S, core.stopping)
    try:
        yield
    finally:
        core.stopping.set()
        thread.join()
        with suppress(FeedbackError):
            worker.release()


class Worker:
    def __init__(self, core: Core, model: "Model | None" = None) -> None:
        self._core, self._model = core, model
        self._followers: dict[str, Follower] = {}
        self._leases: dict[str, Lease] = {}
        self._loading_until_ns = core.now_ns() + _LOAD_S * 1e9 if core.themes else 0

    def load(self, themes: Theming) -> None:
        from otel_feedback.service.themes.embedding import Model

        try:
            self._model = Model(themes.config.model)
        except ConfigError as error:
            themes.problem = str(error)
            _log.warning("all but themes will work: %s", error)

    def run(self) -> None:
        """Tenants take turns until none has work left."""
        core, is_behind = self._core, True
        while is_behind:
            is_behind, failure = False, None
            for tenant in core.store.tenants(None if self._model else THEMES):
                core.check_running()
                try:
                    is_behind |= self._step(tenant)
                except Exception as error:  # one tenant's failure does not keep the others waiting
                    failure = error
            if failure:
                raise failure

    def release(self) -> None:
        for tenant in self._followers:
            self._core.store.write(tenant, self._leases[tenant].release)

    def _step(self, tenant: str) -> bool:
        core = self._core
        lease = self._leases.get(tenant) or self._leases.setdefault(tenant, Lease(core, tenant, THEMES, _LEASE_S))
        if core.themes and tenant in core.themes.views:  # so that it does not keep what has been deleted
            with core.store.read(tenant) as reader:
                core.themes.view(reader, tenant)
        if self._model is None:
            self._forget_if_outdated(tenant, lease)
            return False
        from otel_feedback.service.themes.follower import Follower

        follower = self._followers.pop(tenant, None)  # after a failure, what it has in memory may not be stored
        if not lease.acquire():
            return False
        if follower is None or not follower.is_current():
            with core.store.read(tenant) as reader:
                is_of_another_model = load_state(reader).model not in ("", self._model.fingerprint)
            if is_of_another_model:
                _forget(core, tenant, lease)
            follower = Follower(core, tenant, lease, self._model)
        has_worked = follower.step()
        self._followers[tenant] = follower
        return has_worked

    def _forget_if_outdated(self, tenant: str, lease: Lease) -> None:
        """If no server follows the feed, any change may be a deletion that the embeddings would outlive."""
        core = self._core
        if core.now_ns() < self._loading_until_ns:
            return
        with core.store.read(tenant) as reader:
            is_outdated = load_state(reader).position < reader.head()
        if is_outdated and lease.acquire():
            _forget(core, tenant, lease)
            core.store.write(tenant, lease.release)


def _forget(core: Core, tenant: str, lease: Lease) -> None:
    """Marked first and unmarked last, so that whoever finds it half done starts over."""

    def mark(tx: Transaction) -> None:
        lease.renew(tx)
        tx.put_notes(THEMES, {STATE: msgspec.msgpack.encode(State(model="none"))})

    def drop_some(tx: Transaction) -> bool:
        lease.renew(tx)
        for space in EMBEDDINGS, THEMES:  # the pages' keys sort before the state's
            if keys := tx.scan_notes(space, "", _NOTES_AT_ONCE):
                tx.drop_notes(space, keys)
                return True
        return False

    core.store.write(tenant, mark)
    while core.store.write(tenant, drop_some):
        core.check_running()
