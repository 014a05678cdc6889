"""The route that says how much room is left."""

from otel_feedback.api.operation import Operation
from otel_feedback.model.storage import Storage

STORAGE = Operation(
    "GET",
    "/storage",
    "read",
    "Free space, the days that it will last, and whether spans are being refused",
    lambda call: call.core.store.space(),
    Storage,
)
