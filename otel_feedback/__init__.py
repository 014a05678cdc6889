"""Human feedback as an OpenTelemetry signal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_feedback.client.clients import AsyncFeedbackClient, FeedbackClient
    from otel_feedback.errors import FeedbackError
    from otel_feedback.sdk.context import FeedbackContext
    from otel_feedback.sdk.processor import FeedbackSpanProcessor
    from otel_feedback.sdk.recorder import FeedbackRecorder

__all__ = [
    "AsyncFeedbackClient",
    "FeedbackClient",
    "FeedbackContext",
    "FeedbackError",
    "FeedbackRecorder",
    "FeedbackSpanProcessor",
]

# Imported on first use, so that the command line starts without loading OpenTelemetry.
_MODULES = {
    "AsyncFeedbackClient": "client.clients",
    "FeedbackClient": "client.clients",
    "FeedbackContext": "sdk.context",
    "FeedbackError": "errors",
    "FeedbackRecorder": "sdk.recorder",
    "FeedbackSpanProcessor": "sdk.processor",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
