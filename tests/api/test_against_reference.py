"""Lists and analytics against the plain-Python reference, on generated data and a server outside UTC."""

import json
import os
import random

import pytest

from otel_feedback.model.record import FIELDS, TEXT_FIELDS
from tests.api import reference
from tests.api.calls import Poller, ask, delete, fill, ids, put, review
from tests.api.reference import AGGREGATIONS, STEP_MS, iso
from tests.support.server import Server

START_MS, SIZE = 1772323200000, 2600  # more than twice the texts that a store can give small codes
VALUES = [0, -1, -2.5, 3, "3", 1, 5, 0.125, "wrong", ""]
ENUMS = {name: ["agent", "tool"] for name in ("entityType", "parentEntityType", "rootEntityType")}
SET_APART = {"feedbackId", "feedbackType", "feedbackSource", "reviewStatus", "linkStatus"}
NOT_PLAIN = {"label", "reviewedBy"}
PLAIN = [FIELDS[name].json_name for name in TEXT_FIELDS if FIELDS[name].json_name not in SET_APART | NOT_PLAIN]
DIMENSIONS = [*PLAIN, *sorted(SET_APART), "tags", "value", "timestamp", "metadata.plan", "metadata.n", "metadata.no"]
DIMENSIONS += ["tools", "cost"]


def content(rng, n):
    """All that a replacement may change."""
    fields = {name: rng.choice(ENUMS.get(name, ["a", "A", "it's"])) for name in PLAIN if rng.random() < 0.5}
    for name in "traceId", "organizationId", "resourceId":
        fields.pop(name, None)
    return fields | {
        "feedbackType": rng.choice(["rating", "rating", "thumbs"]),
        "feedbackSource": rng.choice(["", "user", "qa"]),
        "value": rng.choice(VALUES),
        "userId": f"user-{n % 1500}",
        "environment": rng.choice([None, "", "prod"]),
        "comment": rng.choice([None, "", "Straße 50%", "too_SLOW", f"note {n}"]),
        "tags": rng.choice([None, [], ["x"], *[["y", f"tag-{n}", "x", "y"], [f"tag-{n // 2}"]] * 3]),
        "tools": rng.choice([None, [], ["x"], ["x", f"tool-{n}"]]),
        "cost": rng.choice([None, 0, 0.02, 0.049, 0.05, 7]),
        "metadata": rng.choice([None, {"plan": None}, *[{"plan": rng.choice(["pro", 3, "3", True]), "n": n}] * 5]),
    }


@pytest.fixture(scope="module")
def stocked(new_store_url, tmp_path_factory):
    """A server, and the records that it should hold after creates, replacements, reviews and deletions."""
    server = Server(tmp_path_factory.mktemp("stocked"), new_store_url(), env=os.environ | {"TZ": "NPT-5:45"}).start()
    api, rng = server.api(), random.Random(1)
    edges = {START_MS + quarter * 900_000 + side for quarter in range(300) for side in (-1, 0, 1)}
    times = rng.sample(sorted(edges | {START_MS + rng.randrange(3 * 86_400_000) for _ in range(SIZE)}), SIZE)
    fixed = {
        f"f{n}": {"feedbackId": f"f{n}", "timestamp": iso(at)}
        | {name: rng.choice([None, "a", "b"]) for name in ("traceId", "organizationId", "resourceId")}
        for n, at in enumerate(times)
    }
    records = {key: fixed[key] | content(rng, n) for n, key in enumerate(fixed)}
    for half in list(records)[: SIZE // 2], list(records)[SIZE // 2 :]:
        fill(api, *(records[key] for key in half))
        api.total()  # what follows changes records that a query has already seen
        for key in rng.sample(half, 40):
            records[key] = fixed[key] | content(rng, rng.randrange(2 * SIZE))
            put(api, key, **records[key]).raise_for_status()
        for key in rng.sample(half, 40):
            records[key]["reviewStatus"] = review(api, key).json()["reviewStatus"]
        delete(api, *(records.pop(key)["feedbackId"] for key in rng.sample(half, 100)))
    for record in records.values():
        record.setdefault("reviewStatus", "needs-review")
        record["linkStatus"] = "pending" if record["traceId"] or record.get("messageId") else "none"
    yield api, list(records.values())
    server.kill()


def each_filter(rng, records):
    """One of every filter, with values that occur."""

    def occurring(name):
        return rng.choice(
            [text for r in rng.sample(records, 200) for text in reference.texts(r, name) if text is not None]
        )

    start, end = sorted(reference.ms_of(record) for record in rng.sample(records, 2))
    flags = {"startExclusive": rng.random() < 0.5, "endExclusive": rng.random() < 0.5}
    return {name: occurring(name) for name in (*PLAIN, *sorted(SET_APART))} | {
        "feedbackType": rng.choice(["rating", ["thumbs", "rating"]]),
        "timestamp": {"start": start, "end": end, **flags},
        "value": rng.choice([{"min": 0}, {"max": 0}, {"min": -2.5, "max": 3}, {"min": 3, "max": 3}]),
        "tags": rng.choice([["x"], ["x", "y"], [occurring("tags")]]),
        "comment": rng.choice(["STRASSE", "%", "_s", "note 1"]),
        "metadata": rng.choice([{"plan": "3"}, {"plan": "true"}, {"n": occurring("metadata.n")}]),
        "tools": [occurring("tools")],
        "cost": rng.choice([{"min": 0.05}, {"max": 0.05}, {"max": 0.05, "maxExclusive": True}]),
        "search": rng.choice(["STRASSE", "RON", "3"]),
        "metadataKey": rng.choice(["plan", "n"]),
        "unset": rng.choice(PLAIN),
    }


def some_filters(rng, records):
    """None, or one of the filters that are unlike the rest, and at times one more."""
    choices = each_filter(rng, records)
    names = rng.sample(
        ["timestamp", "value", "tags", "comment", "metadata", "tools", "cost", "unset"], rng.randint(0, 1)
    )
    return {name: choices[name] for name in names + rng.sample(sorted(choices), rng.randint(0, 1))}


def as_query(filters):
    return {name: given if isinstance(given, str) else json.dumps(given) for name, given in filters.items()}


def numbers(records, filters):
    return [r for r in reference.select(records, filters) if r["feedbackType"] == "rating" and reference.is_number(r)]


def assert_measured(answers, groups, aggregation):
    assert {key: answer["count"] for key, answer in answers} == {key: len(values) for key, values in groups.items()}
    assert len(answers) == len(groups)
    expected = {key: AGGREGATIONS[aggregation](values) for key, values in groups.items()}
    assert {key: answer["value"] for key, answer in answers} == pytest.approx(expected)


def test_pages_match_for_every_filter(stocked):
    (api, records), rng = stocked, random.Random(2)
    alone = [{name: given} for name, given in each_filter(rng, records).items()] + [{"label": "3"}, {"label": [""]}]
    for filters in alone + [some_filters(rng, records) for _ in range(60)]:
        expected, page = reference.select(records, filters), rng.randint(0, 2)
        answer = api.call("GET", "/feedback", page=page, perPage=20, direction="ASC", **as_query(filters))
        assert answer["pagination"]["total"] == len(expected), filters
        wanted = expected[page * 20 : page * 20 + 20]
        assert [{name: r[name] for name in w} for r, w in zip(answer["feedback"], wanted, strict=True)] == wanted


def test_filtered_delta_polling_matches(stocked):
    (api, records), rng = stocked, random.Random(3)
    choices = each_filter(rng, records)
    for name in "timestamp", "value", "tags", "comment", "metadata", "metadataKey", "unset", "userId":
        filters = {name: choices[name], "feedbackSource": "qa"}
        poller = Poller(api, limit=100, **as_query(filters)).until(lambda p: len(p.deleted) == 200)
        assert sorted(poller.seen) == ids(reference.select(records, filters)), filters


def test_aggregates_match(stocked):
    (api, records), rng = stocked, random.Random(4)
    for aggregation in [*AGGREGATIONS] * 8:
        filters = some_filters(rng, records)
        answer = ask(api, "aggregate", aggregation=aggregation, filters=filters)
        answers = [(((), None), answer)] if answer["count"] else []
        assert_measured(answers, reference.grouped(numbers(records, filters)), aggregation)


def test_breakdowns_match_for_every_dimension(stocked):
    (api, records), rng = stocked, random.Random(5)
    pairs = [["tags", "metadata.plan"], ["metadata.n", "userId"], *(rng.sample(DIMENSIONS, 2) for _ in range(15))]
    for group_by in [[name] for name in DIMENSIONS] + pairs:
        aggregation, filters = rng.choice([*AGGREGATIONS]), some_filters(rng, records) if len(group_by) > 1 else {}
        groups = ask(api, "breakdown", aggregation=aggregation, groupBy=group_by, filters=filters)["groups"]
        answers = [((tuple(group["dimensions"][name] for name in group_by), None), group) for group in groups]
        assert_measured(answers, reference.grouped(numbers(records, filters), group_by), aggregation)
        assert [group["value"] for group in groups] == sorted((group["value"] for group in groups), reverse=True)


def test_counts_by_label_match(stocked):
    api, records = stocked
    groups = ask(api, "breakdown", aggregation="count", groupBy=["label", "model"])["groups"]
    worded = [r for r in records if r["feedbackType"] == "rating" and not reference.is_number(r)]
    answers = [((tuple(group["dimensions"].values()), None), group) for group in groups]
    assert_measured(answers, reference.grouped(worded, ["label", "model"]), "count")


@pytest.mark.parametrize("interval", STEP_MS)
def test_time_series_match(stocked, interval):
    (api, records), rng = stocked, random.Random(interval)
    for aggregation in AGGREGATIONS:
        group_by, filters = rng.choice([None, ["tags"], [rng.choice(DIMENSIONS)]]), some_filters(rng, records)
        body = {"aggregation": aggregation, "interval": interval, "groupBy": group_by, "filters": filters}
        answers = []
        for series in ask(api, "timeseries", **body)["series"]:
            assert series["points"] == sorted(series["points"], key=lambda point: point["timestamp"])
            answers += [((tuple(series.get("dimensions", {}).values()), p["timestamp"]), p) for p in series["points"]]
        assert_measured(answers, reference.grouped(numbers(records, filters), group_by or (), interval), aggregation)


@pytest.mark.parametrize("interval", STEP_MS)
def test_percentiles_match(stocked, interval):
    (api, records), fractions = stocked, [0.9, 0, 0.5, 1, 1 / 3, 0.5]
    buckets = reference.grouped(numbers(records, {}), interval=interval)
    answer = ask(api, "percentiles", interval=interval, percentiles=fractions)["series"]
    assert [series["percentile"] for series in answer] == fractions
    for series in answer:
        assert [(p["timestamp"], p["count"]) for p in series["points"]] == [(k[1], len(v)) for k, v in buckets.items()]
        expected = [reference.percentile(values, series["percentile"]) for values in buckets.values()]
        assert [point["value"] for point in series["points"]] == pytest.approx(expected)
