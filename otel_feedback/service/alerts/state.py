"""What a rule keeps in the store. An alert and the messages about it are one note, and so one write."""

from datetime import datetime

import msgspec
from msgspec import field

from otel_feedback.model.alerts import Alert, Alerts, RuleStatus
from otel_feedback.model.times import to_ms
from otel_feedback.service.core import Core
from otel_feedback.store.base import Reader, Transaction

CHECK = "check"

_SPACE = "alerts"
_MOST_RESOLVED = 100


class Message(msgspec.Struct):
    """It names its alert, and so holds no comment that could outlive a deletion."""

    alert_id: str
    is_resolution: bool
    hook: str


class Lateness(msgspec.Struct):
    """Old votes that have arrived with no long pause between them."""

    count: int = 0
    arrived_ms: int = 0  # the last of them
    until_ms: int = 0  # the latest of those that came in bulk; nothing up to it raises an alert


class State(msgspec.Struct):
    watching: str = ""  # a digest of the settings under which its alerts fired
    position: int = 0  # in the change feed, as of the last check
    late: Lateness = field(default_factory=Lateness)
    alerts: list[Alert] = field(default_factory=list)  # oldest first
    outbox: list[Message] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by hook or CHECK, until that next succeeds

    @property
    def firing(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.resolved_at is None]


def unix_ms(instant: str) -> int:
    """One of an alert's times."""
    return to_ms(datetime.fromisoformat(instant))


def load(reader: Reader, name: str) -> State:
    note = reader.notes(_SPACE, [name]).get(name)
    return msgspec.json.decode(note, type=State) if note else State()


def save(tx: Transaction, name: str, state: State) -> None:
    needed = {message.alert_id for message in state.outbox} | {alert.id for alert in state.alerts[-_MOST_RESOLVED:]}
    state.alerts = [alert for alert in state.alerts if alert.id in needed or alert.resolved_at is None]
    tx.put_notes(_SPACE, {name: msgspec.json.encode(state)})


def statuses(core: Core, tenant: str) -> Alerts:
    answer = Alerts([], [])
    with core.store.read(tenant) as reader:
        for name, rule in core.alerts.items():
            if rule.tenant == tenant:
                state = load(reader, name)
                error = "; ".join(f"{hook}: {text}" for hook, text in state.errors.items()) or None
                answer.rules.append(
                    RuleStatus(
                        name, rule.type, rule.source, "firing" if state.firing else "ok", len(state.outbox), error
                    )
                )
                answer.alerts += state.alerts
    answer.alerts.sort(key=lambda alert: alert.fired_at, reverse=True)
    return answer
