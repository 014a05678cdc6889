"""Links for people: into the team's own tracing tool."""

from otel_feedback.model.links import fill_trace_url
from otel_feedback.service.core import Core


def trace_link(core: Core, trace_id: str | None, span_id: str | None = None) -> str | None:
    """None without `trace_url` in the configuration, or without a trace."""
    return fill_trace_url(core.trace_url, trace_id, span_id)
