"""What the service's functions share."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from otel_feedback.concurrency import GroupCommit
from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import Unavailable
from otel_feedback.model.filters import Condition
from otel_feedback.model.ids import random_id
from otel_feedback.model.record import EVALUATOR
from otel_feedback.model.validation import TypeRule
from otel_feedback.service.activity import Activity
from otel_feedback.service.alerts.config import Rule
from otel_feedback.service.privacy.policy import Retention
from otel_feedback.service.privacy.redaction import Redactor
from otel_feedback.service.themes.state import Theming
from otel_feedback.store.base import Store


@dataclass
class Core:
    store: Store
    conventions: Conventions = field(default_factory=Conventions)
    types: Mapping[str, TypeRule] = field(default_factory=dict)
    now_ns: Callable[[], int] = time.time_ns
    doubted_ns: Callable[[], int] = int  # how much of a jump of the clock retention does not yet believe
    activity: Activity = field(default_factory=Activity)
    exporters: Mapping[str, str] = field(default_factory=dict)  # the tenant of each configured one, by name
    alerts: Mapping[str, Rule] = field(default_factory=dict)
    themes: Theming | None = None
    retention: Retention = field(default_factory=Retention)
    redactor: Redactor | None = None
    evaluators: frozenset[str] = frozenset([EVALUATOR])  # the sources that are programs
    resolvers: dict[str, Callable[["Core", str, Any], Condition]] = field(default_factory=dict)  # of more filters
    public_url: str | None = None  # of the page, without a last slash
    trace_url: str | None = None  # of a trace in the team's own tracing tool, with {traceId} and {spanId}
    server_id: str = field(default_factory=random_id)
    stopping: threading.Event = field(default_factory=threading.Event)
    receiving: dict[str, GroupCommit[Any, Any]] = field(default_factory=dict, init=False)  # of writes, by tenant

    def check_running(self) -> None:
        """Long work calls this between its steps, so that it does not hold up a shutdown."""
        if self.stopping.is_set():
            raise Unavailable("the server is stopping")
