"""Watching each rule on a thread of its own. Of several servers, the one with the rule's lease does."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from otel_feedback.concurrency import run_periodically
from otel_feedback.errors import FeedbackError, InvalidInput
from otel_feedback.retry import backoff_s
from otel_feedback.service.alerts.state import CHECK, Message, State, load, save
from otel_feedback.service.core import Core
from otel_feedback.service.leases import Lease
from otel_feedback.store.base import Transaction

_log = logging.getLogger(__name__)
_PERIOD_S = 5.0
_IDLE_CHECK_NS = 15 * 10**9  # time alone can end an alert or move a window, and a check renews the lease
_LEASE_S = 40.0  # longer than one attempt to send may take


@contextmanager
def alerting(core: Core) -> Iterator[None]:
    watchers = [Watcher(core, name) for name in core.alerts]
    threads = [run_periodically(f"alert {own.name}", own.step, _PERIOD_S, core.stopping) for own in watchers]
    try:
        yield
    finally:
        core.stopping.set()
        for watcher, thread in zip(watchers, threads, strict=True):
            thread.join()
            with suppress(FeedbackError):
                watcher.release()


class Watcher:
    """A message is stored with its alert before it is sent, and removed once it has been taken."""

    def __init__(self, core: Core, name: str) -> None:
        self.name, self._core, self._rule = name, core, core.alerts[name]
        self._lease = Lease(core, self._rule.tenant, f"alerts/{name}", _LEASE_S)
        self._checked_ns = 0
        self._retries: dict[str, tuple[int, float]] = {}  # by hook: its failures in a row, and when to try again
        self._sent: dict[str, Message] = {}  # the last to each hook, in case the store fails before it is removed

    def step(self) -> None:
        core = self._core
        if not self._lease.acquire():
            return
        with core.store.read(self._rule.tenant) as reader:
            state, head = load(reader, self.name), reader.head()
        if head != state.position or abs(core.now_ns() - self._checked_ns) > _IDLE_CHECK_NS:
            state = self._check(state)
            self._checked_ns = core.now_ns()
            self._save(state)
        for hook in self._rule.hooks:
            self._deliver(state, hook)

    def release(self) -> None:
        self._core.store.write(self._rule.tenant, self._lease.release)

    def _check(self, state: State) -> State:
        from otel_feedback.service.alerts.check import check  # here, to keep NumPy out of start-up

        try:
            return check(self._core, self.name, self._rule, state)
        except InvalidInput as error:  # such as a filter by theme, with themes off
            if CHECK not in state.errors:
                _log.warning("alert %s cannot be checked: %s", self.name, error)
            return replace(state, errors=state.errors | {CHECK: str(error)})

    def _deliver(self, state: State, hook: str) -> None:
        """The hook's oldest message. One a step keeps them in order, and within Slack's rate."""
        failures, retry_at = self._retries.get(hook, (0, 0.0))
        message = next((own for own in state.outbox if own.hook == hook), None)
        if message is None or self._core.now_ns() / 1e9 < retry_at or self._core.stopping.is_set():
            return
        if message != self._sent.get(hook):
            from otel_feedback.service.alerts.messages import awaits_themes, prepare, send

            alert = next(own for own in state.alerts if own.id == message.alert_id)
            if not message.is_resolution and awaits_themes(self._core, self._rule, alert):
                return
            notice = prepare(self._core, self._rule, alert, is_resolution=message.is_resolution)
            self._core.store.write(self._rule.tenant, self._lease.renew)
            outcome = send(self._rule.hooks[hook], notice)
            state.errors.pop(hook, None)
            if outcome.status != "accepted":
                state.errors[hook] = outcome.message
                if not failures:
                    _log.warning("alert %s did not reach its %s: %s", self.name, hook, outcome.message)
            if outcome.status not in ("accepted", "refused", "too_large"):
                wait_s = backoff_s(failures + 1, outcome.retry_after_s)
                self._retries[hook] = failures + 1, self._core.now_ns() / 1e9 + wait_s
                self._save(state)
                return
        self._sent[hook] = message
        self._retries.pop(hook, None)
        state.outbox.remove(message)
        self._save(state)

    def _save(self, state: State) -> None:
        def work(tx: Transaction) -> None:
            self._lease.renew(tx)
            save(tx, self.name, state)

        self._core.store.write(self._rule.tenant, work)
