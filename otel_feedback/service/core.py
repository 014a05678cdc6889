"""What the service's functions share."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from otel_feedback.context.conventions import Conventions
from otel_feedback.model.validation import TypeRule
from otel_feedback.service.activity import Activity
from otel_feedback.store.base import Store


@dataclass
class Core:
    store: Store
    conventions: Conventions = field(default_factory=Conventions)
    types: Mapping[str, TypeRule] = field(default_factory=dict)
    now_ns: Callable[[], int] = time.time_ns
    activity: Activity = field(default_factory=Activity)
    exporters: Mapping[str, str] = field(default_factory=dict)  # the tenant of each configured one, by name
