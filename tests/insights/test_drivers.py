import json
from random import Random

import pytest

from otel_feedback.service.insights import sample
from tests.insights import traffic
from tests.insights.support import drivers_of, post
from tests.insights.traffic import DAY_MS, NOW_MS, cast

THIS_WEEK = {"timestamp": {"start": NOW_MS - 7 * DAY_MS, "end": NOW_MS, "endExclusive": True}}


def plain(random, size, models=("a", "b", "c"), **more):
    return [
        {
            "model": random.choice(models),
            "entityName": random.choice(["x", "y", "z"]),
            "feedbackUserId": f"u{n}",
            **more,
        }
        for n in range(size)
    ]


def selected(api, filters):
    query = {name: given if isinstance(given, str) else json.dumps(given) for name, given in filters.items()}
    return api.total(feedbackType="thumbs", **query), api.total(feedbackType="thumbs", negative="true", **query)


@pytest.mark.slow
@pytest.mark.parametrize("world", [*traffic.TUNING, *traffic.HELD_OUT])
def test_two_planted_causes_come_first_and_noise_alone_gives_nothing(core, world):
    assert drivers_of(core, "none", traffic.generated(world, 0, causes=0)[0]) == []
    records, causes = traffic.generated(world, 0, causes=2)
    found = drivers_of(core, "two", records)[:2]
    assert all(any(traffic.names_cause(own.filters, cause, records) for own in found) for cause in causes)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ({"documents": ["kb-1"]}, "Answers that used kb-1: "),
        ({"tags": ["t1"]}, "Answers tagged t1: "),
        ({"metadata": {"seats": 1}}, "Answers with seats 1: "),
        ({"durationMs": {"min": 8000}}, "Answers that took at least 8 s: "),
        ({"outputTokens": {"max": 19}}, "Answers with under 20 output tokens: "),
        ({"unset": ["documents"]}, "Answers with no documents: "),
    ],
)
def test_a_drivers_filters_laid_over_the_requests_select_the_votes_counted(api, cause, words):
    random = Random(1)
    votes = [
        {
            "documents": [f"kb-{n}" for n in range(3) if random.random() < 0.3],
            "tags": [f"t{random.randrange(4)}", *["eu"] * (n % 5 > 0)],
            "metadata": {"seats": random.randrange(4), "plan": "pro" if n % 7 else "free"},
            "durationMs": random.randrange(11) * 1000,
            "outputTokens": random.randrange(10) * 10,
        }
        for n in range(700)
    ]
    records = cast(random, votes, [cause], base=0.08, raised=0.7)
    scores = [own | {"feedbackId": f"j{n}", "feedbackSource": "evaluator"} for n, own in enumerate(records[:50])]
    post(api, records + scores + [records[1] | {"feedbackId": "text", "value": "fine"}])
    own = {"tags": "eu", "metadata": {"plan": "pro"}, "durationMs": {"max": 9500}}
    answer = api.call("POST", "/feedback/drivers", {"feedbackType": "thumbs", "filters": own})
    [driver] = answer["drivers"]
    assert driver["description"].startswith(words)
    votes, negatives = selected(api, own | driver["filters"])
    assert (driver["count"], driver["negativeRate"]) == (votes, negatives / votes)
    all_votes, all_negatives = selected(api, own | answer["filters"])
    assert answer["count"] == all_votes < selected(api, own)[0]
    assert driver["otherNegativeRate"] == (all_negatives - negatives) / (all_votes - votes)


def test_few_votes_no_votes_and_votes_all_alike_give_nothing(core):
    random = Random(2)
    few = cast(random, plain(random, 12), [{"model": "a"}], raised=0.6)
    for tenant, records in enumerate([few, [], cast(random, plain(random, 60), [], base=0.999999)]):
        assert drivers_of(core, str(tenant), records) == []


@pytest.mark.parametrize("count", [7, 40, 400])
def test_one_angry_voter_does_not_condemn_their_organization(core, count):
    random = Random(count)
    votes = [own | {"organizationId": f"org-{random.randrange(60)}"} for own in plain(random, 800)]
    votes += plain(random, count, feedbackUserId="angry", userId="angry", organizationId="org-7", lean=20)
    assert drivers_of(core, "t", cast(random, votes, [])) == []


def test_an_evaluators_scores_count_only_when_asked_for(core):
    random = Random(3)
    votes = plain(random, 600, feedbackSource="evaluator", feedbackUserId="the-judge")
    assert drivers_of(core, "t", cast(random, votes, [{"model": "b"}])) == []
    for request in {"feedback_source": "evaluator"}, {"filters": {"evaluator": True}}:
        assert [own.filters for own in drivers_of(core, "t", [], **request)] == [{"model": "b"}]


@pytest.mark.parametrize(
    ("share", "down", "up", "otherwise"),
    [
        (1, [{"metadata": {"reason": "wrong"}}, {"metadata": {"reason": "slow"}}], {}, {}),
        (0.15, [{"metadata": {"reported": True}}], {}, {}),
        (0.5, [{"metadata": {"reason": "wrong"}}, {"metadata": {"reason": "slow"}}], {}, {"metadata": {"reason": "-"}}),
        (0.4, [{"tags": ["web", "wrong"]}, {"tags": ["web", "slow"]}], {}, {"tags": ["web"]}),
        (0.4, [{"tags": ["wrong"], "comment": "No", "reviewStatus": "reviewed"}], {}, {}),
        (0.6, [{}], {"tags": ["helpful"]}, {}),
    ],
)
def test_what_follows_from_the_vote_is_no_cause(core, share, down, up, otherwise):
    random = Random(4)
    records = cast(random, plain(random, 800), [{"model": "b"}])
    for record in records:
        record |= otherwise
        if random.random() < share:
            record |= random.choice(down) if record["value"] < 0 else up
    assert [own.filters for own in drivers_of(core, "t", records)] == [{"model": "b"}]


def test_one_value_of_metadata_that_always_fails_is_a_cause(core):
    random = Random(4)
    records = cast(random, plain(random, 800), [])
    for n, record in enumerate(records):
        record |= {"metadata": {"region": n % 20}} | ({} if n % 20 else {"value": -1})
    assert [own.filters for own in drivers_of(core, "t", records)] == [{"metadata": {"region": "0"}}]


def test_of_many_votes_some_are_searched_and_all_are_counted(core, monkeypatch):
    monkeypatch.setattr(sample, "_FEWEST_KEPT", 200)
    random = Random(5)
    votes = [
        own | {"documents": [f"kb-{n % 10}"], "metadata": {"k": n % 3}} for n, own in enumerate(plain(random, 2000))
    ]
    [driver] = drivers_of(core, "t", cast(random, votes, [{"documents": ["kb-3"]}], raised=0.6))
    assert (driver.filters, driver.count) == ({"documents": ["kb-3"]}, 200)


def explained(core, before, causes_before, now, causes_now, base_now=0.12):
    random = Random(6)
    records = cast(random, plain(random, 1500, **before), causes_before, start_ms=NOW_MS - 14 * DAY_MS)
    records += cast(random, plain(random, 1500, **now), causes_now, base=base_now)
    found = drivers_of(core, "t", records, filters=THIS_WEEK, compare_period="previous_period")
    return [(own.kind, own.filters) for own in found]


B, X = {"model": "b"}, {"entityName": "x"}


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        (({}, [], {}, [B]), [("worse", B)]),
        (({}, [B], {}, []), [("better", B)]),
        (({}, [X], {}, [X, B]), [("worse", B)]),
        (({}, [B], {}, [B]), []),
        (({}, [], {}, [], 0.22), []),
        (({"models": "aaaacccb"}, [B], {"models": "abbc"}, [B]), [("shift", B)]),
        (({"models": "ac"}, [], {}, [B]), [("shift", B)]),
        (({"models": "a"}, [], {"models": "b"}, [B]), [("shift", B)]),
    ],
    ids=["worse", "better", "beside an old cause", "as bad as ever", "all worse", "more of it", "new", "replaced"],
)
def test_a_change_is_put_down_to_a_group_or_to_traffic(core, periods, expected):
    assert explained(core, *periods) == expected


def test_a_group_that_got_worse_with_a_new_version_is_no_shift_in_traffic(core):
    random = Random(7)
    records = cast(random, plain(random, 1500, entityVersionId="v1"), [], start_ms=NOW_MS - 14 * DAY_MS)
    now = plain(random, 300, entityVersionId="v1") + plain(random, 1200, entityVersionId="v2")
    records += cast(random, now, [B | {"entityVersionId": "v2"}], raised=0.5)
    found = drivers_of(core, "t", records, filters=THIS_WEEK, compare_period="previous_period")
    assert [(own.kind, own.filters) for own in found] == [("worse", B)]


def test_a_comparison_of_periods_needs_their_ends(api):
    reply = api.http.post("/feedback/drivers", json={"feedbackType": "thumbs", "comparePeriod": "previous_week"})
    assert (reply.status_code, reply.json()["issues"][0]["field"]) == (400, "filters.timestamp")
