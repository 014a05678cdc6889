"""The request to erase a person, and its receipt."""

import msgspec

from otel_feedback.model.requests import Request
from otel_feedback.model.validation import check_id


class EraseRequest(Request, forbid_unknown_fields=True):
    """A misspelt `organizationId` is refused: passed over, it would widen the erasure."""

    user_id: str
    organization_id: str | None = None

    def __post_init__(self) -> None:
        check_id(self.user_id, "userId")
        if self.organization_id is not None:
            check_id(self.organization_id, "organizationId")


class Receipt(msgspec.Struct, rename="camel"):
    user_id: str
    organization_id: str | None
    erased_at: str
    feedback_deleted: int
    traces_deleted: int
    destinations: list[str]  # the exporters whose destinations may hold copies of that feedback
