"""Every failure that this package reports, with the HTTP status that stands for it."""


class FeedbackError(Exception):
    """Base of all errors. `retryable` says whether the same call may succeed later."""

    status = 500
    retryable = False


class InvalidInput(FeedbackError, ValueError):
    """The caller sent something that can never be accepted. `field` is its dotted path, if known."""

    status = 400

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Unauthenticated(FeedbackError):
    """The key or token is missing, unknown or expired."""

    status = 401


class Forbidden(FeedbackError):
    """The credential is good, but not for this."""

    status = 403


class NotFound(FeedbackError):
    """No such record or trace."""

    status = 404


class Conflict(FeedbackError):
    """A replacement tried to change what identifies the record."""

    status = 409


class TooLarge(FeedbackError):
    """A request is past a size limit."""

    status = 413


class UnsupportedMedia(FeedbackError):
    """A body came in a content type or encoding that is not read."""

    status = 415


class Unavailable(FeedbackError):
    """A temporary failure: the server is busy, stopping or out of reach, or its storage failed."""

    status = 503
    retryable = True


class ConfigError(FeedbackError):
    """The configuration or the data folder does not allow a start."""
