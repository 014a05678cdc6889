import random
import threading
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from otel_feedback import errors
from tests.support import wire
from tests.support.waiting import eventually

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def fill(client, count, per_timestamp):
    records = [
        {"feedback_id": f"r{n}", "feedback_type": "rating", "value": n}
        | {"timestamp": NOON + timedelta(seconds=n // per_timestamp)}
        for n in range(count)
    ]
    return [written.feedback_id for written in client.create_many(records).data]


@pytest.mark.parametrize(("per_timestamp", "oldest_first"), [(1, False), (130, True), (1000, False)])
def test_iterating_neither_skips_nor_repeats_while_writes_go_on(client, api, per_timestamp, oldest_first):
    ids, chance = fill(client, 450, per_timestamp), random.Random(1)
    seen, deleted = [], set()
    for record in client.iterate(oldest_first=oldest_first):
        seen.append(record.feedback_id)
        if len(seen) % 70 == 0:
            doomed = chance.sample(seen, 25) + chance.sample(ids, 5)
            deleted.update(doomed)
            client.delete(doomed)
            client.create_many([{"feedbackType": "rating", "value": 0, "timestamp": record.timestamp}] * 10)
            # A changed vote takes a new timestamp, and so a new place in the order.
            votes = [wire.rating(key, 0, {"feedback.action": "replace"}) for key in chance.sample(ids, 10)]
            api.send("logs", wire.logs(*votes))
    assert len(seen) == len(set(seen))
    assert set(ids) - deleted <= set(seen)


def test_iterating_keeps_the_order_and_the_range(client):
    fill(client, 450, 120)
    times = [record.timestamp for record in client.iterate(timestamp={"start": NOON, "startExclusive": True})]
    assert (len(times), times) == (330, sorted(times, reverse=True))


def test_working_through_a_queue_reaches_every_record(client):
    ids, seen = fill(client, 260, 1000), []
    for record in client.iterate(review_status="needs-review"):
        seen.append(record.feedback_id)
        if len(seen) % 50 == 0:
            client.delete(seen[-50:])
    assert sorted(seen) == sorted(ids)


def test_a_watch_resumes_from_any_changes_cursor_without_a_gap(client):
    start = client.delta().delta_cursor
    ids = fill(client, 150, 1)
    client.delete("r0")
    changes = list(islice(client.watch(start), 150))
    assert [change.feedback_id for change in changes] == [*ids[1:], "r0"]
    assert (changes[0].feedback.value, changes[-1].feedback) == (1, None)
    for at in 40, 99, 120:
        assert next(client.watch(changes[at].cursor)) in changes[: at + 2]
    client.review("r5")
    assert next(client.watch(changes[-1].cursor)).feedback.review_status == "reviewed"


def test_a_watch_outlasts_an_outage_but_not_a_wrong_address(connect, server, caplog):
    server.api().create(feedbackId="before")
    watch = connect(server.url, retries=0).watch("0", interval_s=0.02)
    assert next(watch).feedback_id == "before"
    server.kill()
    with pytest.raises(errors.Unavailable, match="is the server running"):
        next(connect(server.url, retries=0).watch())

    def come_back():
        eventually(lambda: "will resume" in caplog.text)
        server.start().api().create(feedbackId="after")

    restart = threading.Thread(target=come_back)
    restart.start()
    assert next(watch).feedback_id == "after"
    restart.join()
