"""What an edge is handed, and how it treats an error that nobody foresaw."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from otel_feedback.concurrency import describe
from otel_feedback.edge.access import Access
from otel_feedback.edge.gate import Gate
from otel_feedback.errors import FeedbackError
from otel_feedback.service.core import Core

_log = logging.getLogger(__name__)


@dataclass
class Edge:
    core: Core
    access: Access
    gate: Gate = field(default_factory=Gate)

    @contextmanager
    def counting_refusal(self, tenant: str, kind: str | None) -> Iterator[None]:
        """Count and log an error that refuses a whole export request. Calls to the API have no kind."""
        try:
            yield
        except Exception as error:
            if kind:
                reason = str(error).partition(":")[0] if isinstance(error, FeedbackError) else "internal error"
                self.core.activity.refuse(tenant, kind, f"a whole request: {reason}")
            raise


def reportable(error: Exception, unforeseen: type[FeedbackError] = FeedbackError) -> FeedbackError:
    """The error to tell the caller. An unforeseen one is logged without its message, which may quote users."""
    if isinstance(error, FeedbackError):
        return error
    _log.error("%s", describe(error))
    return unforeseen("internal error; the server's log has the details")
