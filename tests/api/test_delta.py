"""Delta mode."""

import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.api.calls import Poller, delete, fill, put, review
from tests.support import wire


def test_without_a_cursor_there_are_no_records_and_polling_starts_from_now(api):
    assert api.call("GET", "/feedback", mode="delta")["deltaCursor"]
    api.create(feedbackId="old")
    Poller(api).until(lambda p: p.seen)
    start = api.call("GET", "/feedback", mode="delta")
    assert (start["feedback"], start["delta"]) == ([], {"limit": 10, "hasMore": False})
    api.create(feedbackId="new", timestamp="2001-01-01T00:00:00Z")
    assert Poller(api, start["deltaCursor"]).until(lambda p: p.seen).seen == ["new"]


def test_a_pages_cursor_leads_to_all_that_follows_the_page(api):
    cursor = api.call("GET", "/feedback")["deltaCursor"]
    for key in "cab":
        api.create(feedbackId=key)
    assert Poller(api, cursor).until(lambda p: len(p.seen) == 3).seen == ["c", "a", "b"]


def test_has_more_is_false_when_exactly_the_limit_was_left(api):
    fill(api, *({"environment": "rare" if n % 50 == 0 else "common"} for n in range(200)))
    Poller(api, limit=100).until(lambda p: len(p.seen) == 200)
    for poller in Poller(api, limit=100), Poller(api, limit=2, environment="rare"):
        assert [poller.poll(), poller.poll(), len(poller.seen)] == [True, False, 2 * poller.parameters["limit"]]
    assert api.call("GET", "/feedback", mode="delta", after=2**63 - 1)["feedback"] == []


def test_replacements_reviews_links_and_deletions_are_all_reported(api):
    put(api, "a", traceId=wire.TRACE)
    poller = Poller(api).until(lambda p: p.records)
    for change, name, value in (
        (lambda: put(api, "a", traceId=wire.TRACE, value=1), "value", 1),
        (lambda: review(api, "a"), "reviewStatus", "reviewed"),
        (lambda: api.send("traces", wire.traces(*wire.agent_run())), "linkStatus", "linked"),
    ):
        change()
        poller.until(lambda p, name=name, value=value: p.records["a"][name] == value)
    delete(api, "a")
    assert poller.until(lambda p: p.deleted).deleted == ["a"]
    assert poller.seen == ["a"] * 4


@pytest.mark.parametrize("only", [{}, {"environment": "e0"}], ids=["all", "filtered"])
def test_a_poller_misses_nothing_while_writes_go_on(api, only):
    def write(writer):
        rng, own = random.Random(writer), api.server.api(api.key)
        for turn in range(16):
            keys = [f"{writer}-{turn}-{n}" for n in range(rng.randint(1, 8))]
            environment = f"e{turn % 3}"
            fill(own, *({"feedbackId": key, "environment": environment} for key in keys))
            for change in rng.sample(["replace", "review", "delete"], 2):
                if change == "delete":
                    delete(own, f"{writer}-{rng.randint(0, turn)}-0")
                elif change == "review":
                    review(own, rng.choice(keys))
                else:
                    put(own, keys[-1], environment=environment, value=turn)

    poller = Poller(api, limit=7, **only)
    with ThreadPoolExecutor(4) as pool:
        writing = [pool.submit(write, writer) for writer in range(4)]
        while wait(writing, timeout=0.05).not_done:  # no deadline: on a loaded machine the writers only take longer
            poller.poll()
        for writer in writing:
            writer.result()
    stored = {record["feedbackId"]: record for record in api.list(**only)}
    assert len(stored) > 50
    poller.until(lambda p: p.records == stored)
    assert poller.deleted
