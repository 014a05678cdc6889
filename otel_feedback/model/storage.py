"""How much room a store has left."""

from otel_feedback.model.responses import Response


class Storage(Response):
    free_bytes: int | None = None
    days_left: float | None = None  # until spans are refused, at the last day's growth; None if unknown or none
    refusing_spans: bool = False
