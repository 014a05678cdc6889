"""Asking for records to be sent, or sent again. Whichever server delivers finds the request in the store."""

import uuid
from typing import Annotated

import msgspec

from otel_feedback.exporters.engine.state import DeliveryState, Request, Restoration
from otel_feedback.exporters.engine.status import names_of, state_of
from otel_feedback.model.limits import MAX_BATCH
from otel_feedback.service.core import Core
from otel_feedback.store.base import Transaction


class ReplayRequest(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """Without ids, every parked record."""

    feedback_ids: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_BATCH)] | None = None


class BackfillRequest(msgspec.Struct, forbid_unknown_fields=True):
    resend: bool = False  # also what the destination has acknowledged


def replay(core: Core, tenant: str, name: str, request: ReplayRequest) -> None:
    state = state_of(core, tenant, name)
    core.store.write(tenant, lambda tx: _leave(tx, state, Request("replay", request.feedback_ids or [])))


def backfill(core: Core, tenant: str, name: str, request: BackfillRequest) -> None:
    state = state_of(core, tenant, name)
    core.store.write(tenant, lambda tx: _leave(tx, state, Request("resend" if request.resend else "backfill")))


def resume(core: Core, tenant: str) -> None:
    """Let a restored store export again."""
    core.store.write(tenant, lambda tx: Restoration.resume(tx, names_of(core, tenant)))


def _leave(tx: Transaction, state: DeliveryState, request: Request) -> None:
    # A key of its own, so that clearing one request never clears a newer one.
    state.requests.write(tx, {uuid.uuid4().hex: request})
