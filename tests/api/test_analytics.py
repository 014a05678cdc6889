"""Analytics on examples small enough to check by eye."""

import pytest

from tests.api.calls import ask, fill, refused_field

MARCH_8 = {"start": "2026-03-08T00:00:00Z", "end": "2026-03-08T12:00:00Z"}


def figures(api, **body):
    names = "sum", "avg", "min", "max", "count", "count_distinct", "last"
    return [ask(api, "aggregate", aggregation=name, **body)["value"] for name in names]


def test_only_numbers_take_part_and_last_goes_by_timestamp(api):
    fill(
        api, *({"value": v, "timestamp": f"2026-03-0{day}T00:00:00Z"} for v, day in ((3, 3), (3, 1), (4, 2), ("5", 4)))
    )
    assert figures(api) == [10, 10 / 3, 3, 4, 3, 2, 3]


def test_answers_without_data(api):
    assert figures(api) == [None, None, None, None, 0, 0, None]
    assert ask(api, "aggregate", aggregation="avg") == {"value": None, "count": 0, "confidenceInterval": None}
    assert ask(api, "breakdown", aggregation="avg", groupBy=["model"]) == {"groups": []}
    hourly = {"aggregation": "avg", "interval": "1h"}
    assert ask(api, "timeseries", **hourly, feedbackSource="qa") == {"series": [{"name": "rating|qa", "points": []}]}
    assert ask(api, "timeseries", **hourly, groupBy=["model"]) == {"series": []}
    assert ask(api, "percentiles", interval="1h", percentiles=[0.5]) == {"series": [{"percentile": 0.5, "points": []}]}


def test_a_comparison_moves_both_ends_back(api):
    values = {"08T06": 3, "07T18": -2, "07T06": 0, "01T06": 6}
    fill(api, *({"value": value, "timestamp": f"2026-03-{at}:00:00Z"} for at, value in values.items()))
    for period, previous, change in ("previous_period", -2, 250), ("previous_day", 0, None), ("previous_week", 6, -50):
        answer = ask(api, "aggregate", aggregation="sum", comparePeriod=period, filters={"timestamp": MARCH_8})
        assert answer == {
            "value": 3,
            "count": 1,
            "previousValue": previous,
            "previousCount": 1,
            "changePercent": change,
        }


def test_a_comparison_keeps_exclusive_ends_and_needs_both(api):
    fill(api, {"timestamp": "2026-03-07T00:00:00Z"})

    def compared(during):
        return ask(api, "aggregate", aggregation="sum", comparePeriod="previous_day", filters={"timestamp": during})

    assert [compared(MARCH_8 | {"startExclusive": flag})["previousValue"] for flag in (False, True)] == [5, None]
    assert compared({"start": MARCH_8["start"]}) == {"value": None, "count": 0}


def test_series_are_named_by_their_groups_and_ordered_by_first_bucket(api):
    fill(api, {"source": "user", "timestamp": "2026-03-01T00:00:00Z"}, {"source": "qa", "model": "m"})
    answer = ask(api, "timeseries", aggregation="count", interval="1h", groupBy=["feedbackSource", "model"])
    assert [(series["name"], series["dimensions"]) for series in answer["series"]] == [
        ("user|", {"feedbackSource": "user", "model": None}),
        ("qa|m", {"feedbackSource": "qa", "model": "m"}),
    ]


def test_text_feedback_is_counted_by_label(api):
    fill(api, *({"value": value} for value in ("wrong", "slow", "wrong", "3", 3)))
    groups = ask(api, "breakdown", aggregation="count", groupBy=["label"])["groups"]
    assert [(group["dimensions"]["label"], group["value"]) for group in groups] == [("wrong", 2), ("3", 1), ("slow", 1)]
    assert ask(api, "aggregate", aggregation="count", filters={"label": ["wrong", "3"]})["value"] == 3


def test_a_record_counts_once_under_each_of_its_tags(api):
    fill(api, {"tags": ["a", "b", "a"]}, {"tags": ["a"]})
    groups = ask(api, "breakdown", aggregation="count", groupBy=["tag", "tags"])["groups"]
    assert [(*group["dimensions"].values(), group["value"]) for group in groups] == [("a", "a", 2), ("b", "b", 1)]


def test_every_mean_comes_with_its_count_and_interval(api):
    fill(api, *[{"feedbackType": "thumbs", "value": 1}] * 3)
    mean = {"feedbackType": "thumbs", "aggregation": "avg"}
    [group] = ask(api, "breakdown", **mean, groupBy=["model"])["groups"]
    [point] = ask(api, "timeseries", **mean, interval="1d")["series"][0]["points"]
    for measured in ask(api, "aggregate", **mean), group, point:
        # Agresti and Coull's interval for three of three starts at 0.3825, and half a vote is 0.0731.
        assert measured["confidenceInterval"] == {"low": pytest.approx(2 * (0.3825 - 0.0731) - 1, abs=1e-3), "high": 1}
        assert measured["count"] == 3


def test_an_empty_list_of_types_narrows_nothing(api):
    fill(api, {})
    assert ask(api, "aggregate", aggregation="count", filters={"feedbackType": []})["value"] == 1


def test_filters_demand_up_to_32_things_each(api):
    keys = [f"k{n}" for n in range(33)]
    fill(api, {"tags": keys, "metadata": dict.fromkeys(keys, 1)})
    most = {"tags": keys[:32], "metadataKey": keys[:32], "metadata": dict.fromkeys(keys[:32], 1)}
    assert ask(api, "aggregate", aggregation="count", filters=most)["value"] == 1
    assert refused_field(api.http.get("/feedback", params={"tags": keys})) == "tags"


def test_extreme_numbers_are_answered(api):
    fill(api, *({"value": value} for value in (1e100, -1e100, 5e-324)))
    assert figures(api, filters={"value": {"min": 5e-324, "max": 1e-300}})[2:5] == [5e-324, 5e-324, 1]
    assert ask(api, "aggregate", aggregation="avg")["confidenceInterval"]["high"] > 1e99
    series = ask(api, "percentiles", interval="1d", percentiles=[1, 5e-324, -0.0])["series"]
    assert [one["points"][0]["value"] for one in series] == [1e100, -1e100, -1e100]


def test_a_mistake_in_a_body_is_a_400_that_names_it(api):
    good = {"feedbackType": "rating", "aggregation": "avg", "interval": "1h", "groupBy": ["model"], "percentiles": [1]}
    for route, mistake, field in (
        ("aggregate", {"filters": {"enviroment": "prod"}}, "filters.enviroment"),
        ("aggregate", {"filters": {"timestamp": {"start": "soon"}}}, "filters.timestamp.start"),
        ("aggregate", {"feedbackType": ["rating"]}, "feedbackType"),
        ("aggregate", {"aggregation": "median"}, "aggregation"),
        ("breakdown", {"groupBy": ["colour"]}, "groupBy"),
        ("breakdown", {"groupBy": ["scope"]}, "groupBy"),
        ("breakdown", {"groupBy": ["label"]}, "aggregation"),
        ("timeseries", {"groupBy": []}, "groupBy"),
        ("timeseries", {"interval": "2h"}, "interval"),
        ("percentiles", {"percentiles": [0.5, 50]}, "percentiles.1"),
    ):
        assert refused_field(api.http.post(f"/feedback/{route}", json=good | mistake)) == field
