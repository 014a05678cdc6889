"""What a restore leaves in the store, since others have seen changes that the backup lacks.

The feed's numbers jump at a restore, so a cursor that was given out after the backup never names a later change.
"""

import secrets
from collections.abc import Mapping

import msgspec

from otel_feedback.errors import InvalidInput
from otel_feedback.store.base import OWN_TENANT, RESTORED, Reader, Store

_MOST = 10_000


def marks(heads: Mapping[str, int], jump_to: int) -> dict[str, dict[str, bytes]]:
    """The notes to store, by tenant. `heads` has every tenant in the backup; later changes lie above `jump_to`."""
    holds = {tenant: {"mark": secrets.token_bytes(16)} for tenant in heads}
    return holds | {OWN_TENANT: {str(jump_to): msgspec.json.encode(heads)}}


def last_jump(own: Reader) -> int:
    return max(map(int, own.scan_notes(RESTORED, "", _MOST)), default=0)


def check_cursor(store: Store, tenant: str, seq: int) -> None:
    """Refuse a place in the feed that a restore has undone."""
    with store.read(OWN_TENANT) as own:
        restores = own.scan_notes(RESTORED, "", _MOST)
    if any(msgspec.json.decode(heads).get(tenant, 0) < seq <= int(jump_to) for jump_to, heads in restores.items()):
        message = "the store was restored from a backup older than this cursor; list again, and poll from the new one"
        raise InvalidInput(message, "after")
