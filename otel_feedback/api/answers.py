"""The routes about answers served."""

from otel_feedback.api.operation import Operation
from otel_feedback.model.answers import AnswerBreakdown, AnswerSample, AnswersRequest, SampleRequest
from otel_feedback.service.insights import answers

OPERATIONS = [
    Operation(
        "POST",
        "/answers/breakdown",
        "read",
        "Count the answers served, and those that people rated",
        lambda call: answers.breakdown(call.core, call.tenant, call.body),
        AnswerBreakdown,
        AnswersRequest,
    ),
    Operation(
        "POST",
        "/answers/sample",
        "read",
        "Draw stored answers that nobody has rated, at random",
        lambda call: answers.sample(call.core, call.tenant, call.body),
        AnswerSample,
        SampleRequest,
    ),
]
