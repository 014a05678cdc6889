"""A trace's address in the team's own tracing tool."""

from urllib.parse import quote


def fill_trace_url(template: str | None, trace_id: str | None, span_id: str | None = None) -> str | None:
    """`template` is the config's `trace_url`. None without one, or without a trace."""
    if not (template and trace_id):
        return None
    return template.replace("{traceId}", quote(trace_id, safe="")).replace("{spanId}", quote(span_id or "", safe=""))
