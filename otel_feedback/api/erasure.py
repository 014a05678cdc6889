"""The route that erases a person."""

from otel_feedback.api.operation import Operation
from otel_feedback.exporters.engine.status import destinations_holding
from otel_feedback.model.erasure import EraseRequest, Receipt
from otel_feedback.service.privacy.erasure import erase

ERASE = Operation(
    "POST",
    "/erase",
    "delete",
    "Erase a person: their feedback, their traces, and the feedback on those",
    lambda call: erase(call.core, call.tenant, call.body, destinations_holding),
    Receipt,
    EraseRequest,
)
