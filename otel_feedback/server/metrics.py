"""`/metrics`, for Prometheus. A tenant's key sees that tenant; `auth.metrics_key` sees all, and the whole server."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from otel_feedback.api.operation import HEADERS, error_response
from otel_feedback.edge.context import Edge, reportable
from otel_feedback.edge.http import authorize
from otel_feedback.errors import FeedbackError
from otel_feedback.exporters.engine.status import statuses
from otel_feedback.model.filters import During, Equals, NumberBetween
from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.model.times import NS_PER_MS
from otel_feedback.service.alerts.state import statuses as alert_statuses
from otel_feedback.service.scales import Scales
from otel_feedback.service.summaries import follower
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

if TYPE_CHECKING:
    from prometheus_client import Metric

Sample = tuple[str, dict[str, str], float]

METRICS = {
    "accepted_total": "Feedback records and spans accepted since the start.",
    "refused_total": "Feedback records, spans or whole requests refused since the start.",
    "pending_links": "Feedback that waits for its trace.",
    "summary_backlog": "Traces and changes of feedback that have yet to be summarized; at most 100,000 traces count.",
    "recent_votes": "Feedback with a number, dated within the last hour.",
    "recent_negative_votes": "Those of the recent votes that are below the middle of their scale.",
    "alerts_firing": "A rule's alerts that are not yet resolved.",
    "alert_messages_unsent": "A rule's messages that have yet to reach Slack or its webhook.",
    "export_lag_seconds": "The age of the oldest change that an exporter has yet to deliver.",
    "export_backlog": "Changes that an exporter has yet to deliver.",
    "export_parked": "Records that a destination refused for good.",
    "export_failing": "1 while an exporter is retrying or paused.",
    "store_bytes": "The store's size on disk.",
    "store_free_bytes": "Free space on the store's disk.",
    "store_days_left": "Days until spans are refused, at the last day's growth.",
    "refusing_spans": "1 while spans are refused for lack of space.",
    "busy_total": "Requests turned away because the server was at capacity.",
    "denied_total": "Requests with a missing or unknown key, or that their key does not allow.",
}
_PENDING = (Equals("link_status", ("pending",)),)
_RECENT_MS = 3_600_000
_VOTE_LABELS = {"type": "feedback_type", "source": "feedback_source", "agent": "entity_name", "model": "model"}
_MOST_SERIES, _LABEL_CHARS = 200, 100  # senders choose these labels, and each series costs someone's Prometheus
_OTHER = ("(other)",) * len(_VOTE_LABELS)


def metrics_route(edge: Edge) -> Route:
    async def serve(request: Request) -> Response:
        try:
            tenants = edge.access.tenants
            if not edge.access.is_metrics_key(request.headers.get("authorization")):
                tenants = [authorize(edge, request, "read").tenant]
            with edge.gate.admit():
                return await edge.gate.run(_Scrape(edge, tenants).response, writes=False)
        except Exception as error:
            return error_response(reportable(error))

    return Route("/metrics", serve)


class _Scrape:
    def __init__(self, edge: Edge, tenants: Sequence[str]) -> None:
        self._edge, self._tenants = edge, tenants
        self._sees_all = tenants == edge.access.tenants

    def response(self) -> Response:
        import prometheus_client  # here, to keep it out of start-up

        text = prometheus_client.generate_latest(self)
        return Response(text, headers=HEADERS, media_type="text/plain; version=0.0.4")

    def collect(self) -> Iterable["Metric"]:
        from prometheus_client import PROCESS_COLLECTOR, Metric

        families = {}
        for name, meaning in METRICS.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(f"otel_feedback_{name.removesuffix('_total')}", meaning, kind)
        for source in [*map(self._of_tenant, self._tenants), self._of_server() if self._sees_all else ()]:
            with suppress(FeedbackError):  # the counters matter most when the store is failing
                for name, labels, value in source:
                    families[name].add_sample(f"otel_feedback_{name}", labels, value)
        return [*families.values(), *(PROCESS_COLLECTOR.collect() if self._sees_all else ())]

    def _of_tenant(self, tenant: str) -> Iterator[Sample]:
        core, own = self._edge.core, {"tenant": tenant}
        accepted, refused = core.activity.totals(tenant)
        for kind in "feedback", "spans":
            yield "accepted_total", own | {"kind": kind}, accepted[kind]
        for (kind, reason), count in refused.items():
            yield "refused_total", own | {"kind": kind, "reason": reason}, count
        for status in statuses(core, tenant):
            labels = own | {"exporter": status.name}
            yield "export_lag_seconds", labels, status.lag_seconds
            yield "export_backlog", labels, status.backlog
            yield "export_parked", labels, status.parked
            yield "export_failing", labels, status.state != "ok"
        alerts = alert_statuses(core, tenant)
        for rule in alerts.rules:
            labels = own | {"rule": rule.name}
            yield "alerts_firing", labels, sum(a.name == rule.name and not a.resolved_at for a in alerts.alerts)
            yield "alert_messages_unsent", labels, rule.unsent
        yield "summary_backlog", own, follower.backlog(core, tenant)
        yield "pending_links", own, core.store.query(tenant, lambda t: sql.aggregate(t, _PENDING, ["count(*)"]))[0]
        for texts, (votes, negatives) in core.store.query(tenant, self._recent_votes).items():
            labels = own | dict(zip(_VOTE_LABELS, texts, strict=True))
            yield "recent_votes", labels, votes
            yield "recent_negative_votes", labels, negatives

    def _recent_votes(self, table: Table) -> dict[tuple[str, ...], tuple[int, int]]:
        """The largest groups, and the rest as one."""
        core = self._edge.core
        now_ms, negative = core.now_ns() // NS_PER_MS, sql.condition_sql(table, Scales(core, table).negative())
        recent = (NumberBetween(), During(now_ms - _RECENT_MS, now_ms))
        figures = ["count(*)", sql.count_of(negative)]
        rows = sql.grouped(
            table, recent, figures, dimensions=[*map(Dimension, _VOTE_LABELS.values())], limit=MAX_GROUPS
        )
        series: dict[tuple[str, ...], tuple[int, int]] = {}
        for at, row in enumerate(sorted(rows, key=lambda row: (-row.figures[0], str(row.labels)))):
            texts = tuple((text or "")[:_LABEL_CHARS] for text in row.labels) if at < _MOST_SERIES else _OTHER
            votes, negatives = series.get(texts, (0, 0))
            series[texts] = votes + row.figures[0], negatives + row.figures[1]
        return series

    def _of_server(self) -> Iterator[Sample]:
        yield "busy_total", {}, self._edge.gate.turned_away
        yield "denied_total", {}, self._edge.access.denied
        yield "store_bytes", {}, self._edge.core.store.size_bytes()
        space = self._edge.core.store.space()
        yield "refusing_spans", {}, space.refusing_spans
        for name, figure in ("store_free_bytes", space.free_bytes), ("store_days_left", space.days_left):
            if figure is not None:
                yield name, {}, figure
