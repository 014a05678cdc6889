"""What the service's functions share."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from otel_feedback.concurrency import GroupCommit
from otel_feedback.context.conventions import Conventions
from otel_feedback.errors import Unavailable
from otel_feedback.model.entry import Entry
from otel_feedback.model.validation import TypeRule
from otel_feedback.service.activity import Activity
from otel_feedback.service.privacy.policy import Retention
from otel_feedback.service.privacy.redaction import Redactor
from otel_feedback.store.base import Store


@dataclass
class Core:
    store: Store
    conventions: Conventions = field(default_factory=Conventions)
    types: Mapping[str, TypeRule] = field(default_factory=dict)
    now_ns: Callable[[], int] = time.time_ns
    activity: Activity = field(default_factory=Activity)
    exporters: Mapping[str, str] = field(default_factory=dict)  # the tenant of each configured one, by name
    retention: Retention = field(default_factory=Retention)
    redactor: Redactor | None = None
    stopping: threading.Event = field(default_factory=threading.Event)
    receiving: dict[str, GroupCommit[list[Entry], int]] = field(default_factory=dict, init=False)  # by tenant

    def __post_init__(self) -> None:
        from otel_feedback.service.write.recheck import recheck  # which imports this module

        self.store.recheck_with(partial(recheck, self))

    def check_running(self) -> None:
        """Long work calls this between its steps, so that it does not hold up a shutdown."""
        if self.stopping.is_set():
            raise Unavailable("the server is stopping")
