"""The operations that show and steer exporters."""

from collections.abc import Callable
from typing import Any

from otel_feedback.api.operation import Call, Operation
from otel_feedback.exporters.engine import requests, status
from otel_feedback.model.responses import Success

_BY_NAME = "/exporters/{name:text}"


def _asking(function: Callable[..., Any]) -> Callable[[Call], Any]:
    return lambda call: function(call.core, call.tenant, call.path["name"], call.body) or Success()


def _resume(call: Call) -> Success:
    requests.resume(call.core, call.tenant)
    return Success()


# Replay, backfill and resume send data out, so they take the scope that an application's key does not have.
EXPORTER_OPERATIONS = [
    Operation(
        "GET", "/exporters", "read", "Each exporter's backlog, lag, parked records and last error",
        lambda call: status.Exporters(status.statuses(call.core, call.tenant)), status.Exporters,
    ),
    Operation(
        "GET", f"{_BY_NAME}/parked", "read", "The records that a destination refused, and why",
        lambda call: status.parked(call.core, call.tenant, call.path["name"], call.query.get("after", "")),
        status.ParkedPage, query={"after": str},
    ),
    Operation(
        "POST", f"{_BY_NAME}/replay", "delete", "Send parked records again",
        _asking(requests.replay), Success, requests.ReplayRequest,
    ),
    Operation(
        "POST", f"{_BY_NAME}/backfill", "delete", "Send the feedback from before the exporter was added",
        _asking(requests.backfill), Success, requests.BackfillRequest,
    ),
    Operation(
        "POST", "/exporters/resume", "delete", "Let the exporters of a restored store send again", _resume, Success
    ),
]  # fmt: skip
