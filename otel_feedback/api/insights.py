"""The operations that explain feedback. Their modules load NumPy, so each is imported when first asked for."""

from typing import Any

from otel_feedback.api.operation import Call, Operation
from otel_feedback.model import insights


def _drivers(call: Call) -> Any:
    from otel_feedback.service.insights.drivers import drivers

    return drivers(call.core, call.tenant, call.body)


def _compare(call: Call) -> Any:
    from otel_feedback.service.insights.compare import compare

    return compare(call.core, call.tenant, call.body)


def _agreement(call: Call) -> Any:
    from otel_feedback.service.insights.agreement import agreement

    return agreement(call.core, call.tenant, call.body)


INSIGHT_OPERATIONS = [
    Operation(
        "POST", "/feedback/drivers", "read", "What negative feedback has in common, or what explains its change",
        _drivers, insights.Drivers, insights.DriversRequest,
    ),
    Operation(
        "POST", "/feedback/compare", "read", "The difference between two means, with its interval and a verdict",
        _compare, insights.Comparison, insights.CompareRequest,
    ),
    Operation(
        "POST", "/feedback/agreement", "read", "How far two raters agree on the same answers",
        _agreement, insights.Agreement, insights.AgreementRequest,
    ),
]  # fmt: skip
