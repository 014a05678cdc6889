"""Reading stored traces."""

from otel_feedback.errors import NotFound
from otel_feedback.service.core import Core
from otel_feedback.service.linking import StoredTrace, stored_traces


def get_trace(core: Core, tenant: str, trace_id: str) -> StoredTrace:
    """`trace_id` is in its normal spelling."""
    with core.store.read(tenant) as reader:
        for _, trace in stored_traces(reader, core.conventions, [trace_id]):
            return trace
    raise NotFound("no stored trace has that id")
