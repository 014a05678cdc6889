"""The names of the wire format. Those of plain record fields are declared with the record."""

from otel_feedback.model.record import FIELDS

FEEDBACK_EVENT = "gen_ai.evaluation.result"
DELETION_EVENT = "feedback.deleted"
EVENT_NAME, OLDER_EVENT_NAME = "otel.event.name", "event.name"  # for senders without the field

ID = "feedback.id"
SCORE = "gen_ai.evaluation.score.value"
LABEL = "gen_ai.evaluation.score.label"
TEXT = "feedback.text"
RESPONSE_ID = "gen_ai.response.id"
MESSAGE_ID = "feedback.message.id"
VERSION = "feedback.version"
ACTION = "feedback.action"
CONTEXT_MODE = "feedback.context_mode"
DERIVED = "feedback.derived"
DERIVED_METADATA = "feedback.metadata."  # in that list, before a key
DERIVED_VERSION = "feedback.derived.version"
DERIVED_LINK = "feedback.derived.link_status"
REVIEW_STATUS = "feedback.review.status"
REVIEW_VERSION = "feedback.review.version"
REVIEWER = "feedback.review.by"

# How vendors mark a person's evaluation: an attribute that ends so and says "human", or one that has this in its name.
KIND_OF_RATER = ("evaluator.type", "actor.type", "annotator_kind")
HUMAN_EVALUATION = "human_evaluation"

ATTRIBUTE_OF_FIELD = {name: field.attribute for name, field in FIELDS.items() if field.attribute}
FIELD_OF_ATTRIBUTE = {attribute: name for name, attribute in ATTRIBUTE_OF_FIELD.items()}

RELAY_ATTRIBUTES = {
    "service_name": ("service.name",),
    "environment": ("deployment.environment.name", "deployment.environment"),
}
"""The context that a log record's resource gives, each field's preferred attribute first."""
