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
from otel_feedback.model.filters import Equals
from otel_feedback.store import sql

if TYPE_CHECKING:
    from prometheus_client import Metric

Sample = tuple[str, dict[str, str], float]

METRICS = {
    "accepted_total": "Feedback records and spans accepted since the start.",
    "refused_total": "Feedback records, spans or whole requests refused since the start.",
    "pending_links": "Feedback that waits for its trace.",
    "export_lag_seconds": "The age of the oldest change that an exporter has yet to deliver.",
    "export_backlog": "Changes that an exporter has yet to deliver.",
    "export_parked": "Records that a destination refused for good.",
    "export_failing": "1 while an exporter is retrying or paused.",
    "store_bytes": "The store's size on disk.",
    "busy_total": "Requests turned away because the server was at capacity.",
    "denied_total": "Requests with a missing or unknown key.",
}
_PENDING = (Equals("link_status", ("pending",)),)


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
        yield "pending_links", own, core.store.query(tenant, lambda t: sql.aggregate(t, _PENDING, ["count(*)"]))[0]

    def _of_server(self) -> Iterator[Sample]:
        yield "busy_total", {}, self._edge.gate.turned_away
        yield "denied_total", {}, self._edge.access.denied
        yield "store_bytes", {}, self._edge.core.store.size_bytes()
