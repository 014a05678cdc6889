"""Stepping in between the statements that one server sends to ClickHouse, and reading all that it shows."""

from contextlib import contextmanager
from unittest import mock

from otel_feedback.errors import Unavailable
from otel_feedback.model.requests import PageRequest
from otel_feedback.service.query import listing


@contextmanager
def before_each_write(core, action):
    """Calls `action` with the table, or the statement, ahead of each insert and delete."""
    db = core.store.db
    insert, run = db.insert, db.run

    def stepped_insert(table, types, rows):
        if rows:
            action(table)
        insert(table, types, rows)

    def stepped_run(sql, *parameters):
        action(sql)
        run(sql, *parameters)

    with mock.patch.multiple(db, insert=stepped_insert, run=stepped_run):
        yield


@contextmanager
def at_write(core, which, action):
    """Calls `action` once: before the write of that number, or the first whose table or text starts so."""
    seen, done = [], []

    def step(name):
        seen.append(name)
        if not done and (name.startswith(which) if isinstance(which, str) else len(seen) > which):
            done.append(name)
            action()

    with before_each_write(core, step):
        yield done


def die():
    raise Unavailable("the server died here")


def records(core, tenant):
    """The live records by id, after checking that lookups, the query table and the feed agree on them."""
    listed = listing.page(core, tenant, (), PageRequest(per_page=100))
    by_id = {record.feedback_id: record for record in listed.feedback}
    assert listed.pagination.total == len(by_id)
    with core.store.read(tenant) as reader:
        fed = {change.entry.id: change.entry for change in reader.changes(0, 1000)}
        stored = reader.get({*fed, *by_id, "a", "b"})
    assert {key: entry.record() for key, entry in stored.items() if entry.sent} == by_id
    assert fed == stored
    return by_id
