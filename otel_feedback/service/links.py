"""Links for people: into the review page, and into the team's own tracing tool."""

from urllib.parse import quote

from otel_feedback.service.core import Core


def trace_link(core: Core, trace_id: str | None, span_id: str | None = None) -> str | None:
    """None without `trace_url` in the configuration, or without a trace."""
    if not (core.trace_url and trace_id):
        return None
    return core.trace_url.replace("{traceId}", quote(trace_id, safe="")).replace(
        "{spanId}", quote(span_id or "", safe="")
    )
