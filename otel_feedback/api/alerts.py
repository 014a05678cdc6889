"""The operations that show alerts and test their rules."""

from otel_feedback.api.operation import Call, Operation
from otel_feedback.model.alerts import Alerts
from otel_feedback.model.responses import Success
from otel_feedback.service.alerts.state import statuses


def _test(call: Call) -> Success:
    from otel_feedback.service.alerts.messages import send_test  # here, to keep NumPy and httpx out of start-up

    send_test(call.core, call.tenant, call.path["name"])
    return Success()


# A test sends data out, so it takes the scope that an application's key does not have.
ALERT_OPERATIONS = [
    Operation(
        "GET", "/alerts", "read", "Each alert rule's state, and the alerts so far",
        lambda call: statuses(call.core, call.tenant), Alerts,
    ),
    Operation("POST", "/alerts/{name}/test", "delete", "Send a rule's test message", _test, Success),
]  # fmt: skip
