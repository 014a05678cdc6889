import pytest

from tests.insights.comparisons import CASES, coverage
from tests.insights.support import post


@pytest.mark.parametrize("case", CASES)
def test_the_interval_holds_the_true_difference(case):
    assert coverage(CASES[case], 600) >= 0.935  # 95%, less the error of so few runs


def thumbs(model, up, down, **more):
    return [{"feedbackType": "thumbs", "value": value, "model": model, **more} for value in [1] * up + [-1] * down]


def compare(api, **more):
    return api.call(
        "POST", "/feedback/compare", {"feedbackType": "thumbs", "a": {"model": "a"}, "b": {"model": "b"}} | more
    )


def test_a_clear_difference_has_a_verdict_and_a_usual_interval(api):
    post(api, thumbs("a", 140, 60) + thumbs("b", 180, 20) + thumbs("b", 0, 50, feedbackSource="evaluator"))
    found = compare(api)
    assert found["b"] == {"count": 200, "mean": 0.8, "negativeRate": 0.1, "filters": {"model": "b", "evaluator": False}}
    assert (found["verdict"], found["votesNeeded"], found["difference"]) == ("better", None, pytest.approx(0.4))
    assert found["confidenceInterval"] == pytest.approx({"low": 0.4 - 0.152, "high": 0.4 + 0.152}, abs=0.01)
    assert compare(api, b={"model": "b", "evaluator": True})["verdict"] == "worse"


def test_an_open_question_is_settled_by_about_the_votes_that_it_asks_for(api):
    votes = thumbs("a", 35, 15) + thumbs("b", 40, 10)
    post(api, votes)
    found = compare(api)
    assert found["verdict"] == "open" and 400 < found["votesNeeded"] < 700
    post(api, votes * (found["votesNeeded"] // len(votes)))
    assert compare(api)["verdict"] == "better"


def test_one_persons_many_votes_settle_nothing(api):
    post(api, thumbs("a", 45, 5) + thumbs("b", 45, 5) + thumbs("b", 0, 60, feedbackUserId="angry"))
    assert compare(api)["verdict"] == "open"


def test_one_reviewer_of_both_sides_can_settle_it(api):
    post(api, thumbs("a", 60, 40, feedbackUserId="qa") + thumbs("b", 90, 10, feedbackUserId="qa"))
    assert compare(api)["verdict"] == "better"


def test_a_side_without_votes_and_a_bad_filter_are_named(api):
    post(api, thumbs("a", 1, 1))
    found = compare(api)
    assert (found["difference"], found["description"]) == (None, "No votes match b.")
    reply = api.http.post("/feedback/compare", json={"feedbackType": "thumbs", "a": {}, "b": {"modle": "b"}})
    assert (reply.status_code, reply.json()["issues"][0]["field"]) == (400, "b.modle")


def test_sides_that_select_the_same_votes_ask_for_no_more(api):
    post(api, thumbs("b", 5, 5, environment="live") + thumbs("a", 5, 5))
    found = compare(api, a={"environment": "live"})
    assert (found["verdict"], found["votesNeeded"], found["difference"]) == ("same", None, 0)
    assert compare(api, a={})["verdict"] == "open"
