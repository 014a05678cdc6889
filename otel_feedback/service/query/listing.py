"""Reading records: by id, by page, and by change."""

from collections.abc import Sequence

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.filters import Equals, Filter, matches
from otel_feedback.model.record import Feedback
from otel_feedback.model.requests import DeltaRequest, PageRequest
from otel_feedback.model.responses import Deleted, Delta, DeltaState, Page, Pagination
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.service.core import Core
from otel_feedback.store import restores, sql
from otel_feedback.store.base import Change, Reader, Table

_KEYED_FIELDS = ("feedback_id", "trace_id", "message_id")


def get(core: Core, tenant: str, feedback_id: str) -> Feedback | None:
    with core.store.read(tenant) as reader:
        entry = reader.get([feedback_id]).get(feedback_id)
    return entry.record() if entry and entry.sent else None


def page(core: Core, tenant: str, conditions: Filter, request: PageRequest) -> Page:
    offset, size, newest_first = (
        request.page * request.per_page,
        request.per_page,
        request.direction == "DESC",
    )

    def answer(records: list[Feedback], total: int, head: int) -> Page:
        return Page(records, Pagination(total, request.page, size, offset + size < total), str(head))

    def scan(table: Table) -> Page:
        head = table.reader.head()
        total, found = sql.page(table, conditions, newest_first=newest_first, offset=offset, limit=size)
        return answer([change.entry.record() for change in found], total, head)

    key = next((c for c in conditions if isinstance(c, Equals) and c.field in _KEYED_FIELDS and all(c.texts)), None)
    if key is None:
        return core.store.query(tenant, scan)
    with core.store.read(tenant) as reader:
        head, entries = reader.head(), _look_up(reader, key)
    records = [record for entry in entries if entry.sent and matches(conditions, record := entry.record())]
    records.sort(key=lambda record: (record.timestamp, record.feedback_id), reverse=newest_first)
    return answer(records[offset : offset + size], len(records), head)


def delta(core: Core, tenant: str, conditions: Filter, request: DeltaRequest) -> Delta:
    """Changes after a cursor. A deletion keeps nothing to filter by, so every one is reported."""
    if request.after is None:
        with core.store.read(tenant) as reader:
            return Delta([], DeltaState(request.limit, False), str(reader.head()))
    after = read_cursor(request.after)
    restores.check_cursor(core.store, tenant, after)
    found, has_more, cursor = changes(core, tenant, conditions, after, request.limit)
    return Delta(
        [change.entry.record() for change in found if change.entry.sent],
        DeltaState(request.limit, has_more),
        str(cursor),
        [Deleted(change.entry.id, iso_ms(deleted_ms(change))) for change in found if not change.entry.sent],
    )


def deleted_ms(change: Change) -> int:
    """An expiry's version is retention's cutoff, so it is dated by the store."""
    return change.changed_ms if change.entry.expired else change.entry.version // NS_PER_MS


def changes(core: Core, tenant: str, conditions: Filter, after: int, limit: int) -> tuple[list[Change], bool, int]:
    """The next matching changes and deletions, whether more follow, and the cursor to go on from."""

    def answer(found: Sequence[Change], has_more: bool, head: int) -> tuple[list[Change], bool, int]:
        return list(found), has_more, found[-1].seq if found else head

    def scan(table: Table) -> tuple[list[Change], bool, int]:
        head = table.reader.head()
        found = [change for change in visible_changes(table, conditions, after, limit + 1) if change.seq <= head]
        return answer(found[:limit], len(found) > limit, head)

    with core.store.read(tenant) as reader:
        head, nearby = reader.head(), reader.changes(after, limit + 1)
    found = [c for c in nearby if not c.entry.sent or not conditions or matches(conditions, c.entry.record())]
    # A poller that keeps up is answered from the feed alone; the index is for skipping far ahead.
    if len(found) > limit or not nearby or nearby[-1].seq >= head:
        return answer(found[:limit], len(found) > limit, head)
    return answer(found, True, head) if not conditions else core.store.query(tenant, scan)


def visible_changes(table: Table, conditions: Filter, after: int, limit: int) -> list[Change]:
    """A store may show changes past its head, with earlier ones still to come between them."""
    live = sql.by_change(table, conditions, after=after, limit=limit)
    return sorted([*live, *table.reader.deletions(after, limit)], key=lambda change: change.seq)[:limit]


def read_cursor(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 19 and int(text) < 2**63):
        raise InvalidInput("not a cursor that this server gave out", "after")
    return int(text)


def _look_up(reader: Reader, key: Equals) -> list[Entry]:
    ids = [text for text in key.texts if text]
    if key.field == "feedback_id":
        return list(reader.get(ids).values())
    return reader.feedback_on(trace_ids=ids) if key.field == "trace_id" else reader.feedback_on(message_ids=ids)
