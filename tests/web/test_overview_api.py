import json
from datetime import datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

from tests.web.answers import create_many

# Four local days. The clocks go back on the third, which has 25 hours.
DAYS = [datetime(2026, 4, 3, tzinfo=ZoneInfo("Australia/Adelaide")) + timedelta(days=n) for n in range(5)]
EDGES = [int(day.timestamp() * 1000) for day in DAYS]
NOW, BEFORE = DAYS[3].isoformat(), DAYS[0].isoformat()


def ask(api, name, kind="rating", **parameters):
    return api.call("GET", f"/review/{name}", type=kind, edges=",".join(map(str, EDGES)), **parameters)


def test_buckets_follow_the_readers_days_and_agree_with_the_api(api):
    last_moment = timedelta(days=1, milliseconds=-1)
    records = [
        {"value": at + 1, "timestamp": time.isoformat(), "feedbackSource": "user"}
        for at, day in enumerate(DAYS)
        for time in (day, day + last_moment)
    ]
    others = [{"feedbackSource": "qa"}, {"feedbackSource": "user", "feedbackType": "thumbs"}]
    create_many(api, records + [{"value": 1, "timestamp": NOW, **other} for other in others])
    found = ask(api, "overview", feedbackSource="user")
    points = [(p["count"], p["mean"], p["negative"]) for p in found["previousPoints"] + found["points"]]
    assert points == [(2, 1, 2), (2, 2, 2), (2, 3, 0), (2, 4, 0)]
    period = {"start": EDGES[2], "end": EDGES[4], "endExclusive": True}
    request = {"feedbackType": "rating", "feedbackSource": "user", "aggregation": "avg"}
    total = api.call("POST", "/feedback/aggregate", request | {"filters": {"timestamp": period}})
    assert (found["current"]["mean"], found["current"]["interval"]) == (3.5, total["confidenceInterval"])
    assert [(bar["low"], bar["count"]) for bar in found["distribution"]] == [(3, 2), (4, 2)]


def test_each_bar_of_continuous_scores_selects_exactly_its_records(api):
    random = Random(2)
    values = [0, 0.1, 0.2, 1, *(random.random() for _ in range(100))]
    create_many(api, [{"feedbackType": "score", "value": value, "timestamp": NOW} for value in values])
    bars = ask(api, "overview", "score")["distribution"]
    assert (len(bars), sum(bar["count"] for bar in bars)) == (10, len(values))
    for bar in bars:
        assert api.total(value=json.dumps({"min": bar["low"], "max": bar["high"]})) == bar["count"]


def test_text_feedback_is_counted_by_label(api):
    create_many(api, [{"feedbackType": "reason", "value": v, "timestamp": NOW} for v in ("slow", "rude", "slow")])
    found = ask(api, "overview", "reason")
    assert [(bar["label"], bar["count"]) for bar in found["distribution"]] == [("slow", 2), ("rude", 1)]
    assert (found["scale"], found["current"]["count"]) == (None, 3)


def test_groups_compare_with_the_previous_period(api):
    marked = {"model": "m", "tags": ["m"], "metadata": {"plan": "m"}}
    records = [{"value": 5, "timestamp": BEFORE, **marked}, *[{"value": 2, "timestamp": NOW, **marked}] * 2]
    create_many(api, [*records, {"value": 4, "timestamp": NOW}, {"value": 1, "timestamp": BEFORE, "model": "gone"}])

    def groups(by):
        return [(g["label"], g["current"]["mean"], g["previous"]["mean"]) for g in ask(api, "groups", by=by)["groups"]]

    assert groups("model") == [("m", 2, 5), (None, 4, None)]
    assert groups("tags") == groups("metadata.plan") == [("m", 2, 5)]


def test_of_many_groups_the_largest_are_given(api):
    create_many(api, [{"value": 3, "timestamp": NOW, "organizationId": f"org-{n}"} for n in (*range(80), 61)])
    found = ask(api, "groups", by="organizationId")
    assert (len(found["groups"]), found["groups"][0]["label"], found["hasMore"]) == (50, "org-61", True)
