import json
from random import Random

import pytest

from tests.insights.support import post

PEOPLE, JUDGE = {"feedbackType": "thumbs"}, {"feedbackType": "score", "feedbackSource": "evaluator"}


def agreement(api, a=PEOPLE, b=JUDGE, **more):
    return api.call("POST", "/feedback/agreement", {"a": a, "b": b, **more})


def on(trace, rater, value, **more):
    return rater | {"traceId": f"trace-{trace}", "value": value, **more}


@pytest.mark.slow
def test_the_figures_are_those_of_scikit_learn_and_scipy(api):
    from scipy.stats import spearmanr
    from sklearn.metrics import cohen_kappa_score

    random = Random(1)
    stars = [random.randint(1, 5) for _ in range(200)]
    scores = [min(max(round(own / 5 + random.gauss(-0.1, 0.25), 1), 0), 1) for own in stars]
    said = [random.choice(["good", "bad", "unsafe"]) for _ in stars]
    heard = [own if random.random() < 0.6 else random.choice(["good", "odd"]) for own in said]
    rating, ann, bob = {"feedbackType": "rating"}, *({"feedbackType": "verdict", "feedbackUserId": who} for who in "ab")
    for rater, values in (rating, stars), (JUDGE, [*scores, 0.1, 0.9]), (ann, said), (bob, heard):
        post(api, [on(n, rater, value) for n, value in enumerate(values)])

    found, low, failed = agreement(api, rating), [own < 3 for own in stars], [own < 0.5 for own in scores]
    pairs = list(zip(low, failed, strict=True))
    assert (found["pairs"], found["agreement"]) == (200, pytest.approx(sum(a == b for a, b in pairs) / 200))
    assert found["kappa"] == pytest.approx(cohen_kappa_score(low, failed))
    assert found["rankCorrelation"] == pytest.approx(spearmanr(stars, scores).statistic)
    assert found["cases"][1] == {"a": "negative", "b": "not negative", "count": pairs.count((True, False))}

    found = agreement(api, ann, bob)
    assert (found["basis"], found["kappa"]) == ("label", pytest.approx(cohen_kappa_score(said, heard)))
    assert {"a": "bad", "b": "odd", "count": list(zip(said, heard, strict=True)).count(("bad", "odd"))} in found[
        "cases"
    ]


def test_disagreements_are_listed_and_exported(api):
    post(api, [on(n, PEOPLE, 1, feedbackId=f"p{n}", model="ab"[n % 2]) for n in range(6)])
    post(api, [on(n, JUDGE, 0.1 if n < 3 else 0.9, feedbackId=f"j{n}", model="ab"[n % 2]) for n in range(8)])
    found = agreement(api, filters={"model": "a"})
    assert (found["pairs"], found["disagreements"]["count"], found["disagreements"]["records"]) == (3, 2, 4)
    query = {"model": "a", "disagreement": json.dumps(found["disagreements"]["filters"]["disagreement"])}
    assert sorted(own["feedbackId"] for own in api.list(**query)) == ["j0", "j2", "p0", "p2"]
    assert len(api.http.get("/export", params=query | {"format": "dataset"}).text.splitlines()) == 4


def test_records_pair_up_by_the_answer_that_they_rate(api):
    old, a, b = "2026-01-01T00:00:00Z", "a" * 16, "b" * 16
    post(api, [
        on("other spans", PEOPLE, 1, spanId=a), on("other spans", JUDGE, 1, spanId=b),
        on("latest", PEOPLE, -1, timestamp=old), on("latest", PEOPLE, 1), on("latest", JUDGE, 1),
        on("two spans", PEOPLE, -1, spanId=a), on("two spans", JUDGE, 0, spanId=a), on("two spans", JUDGE, 1, spanId=b),
        on("two messages", PEOPLE, -1, messageId="1"), on("two messages", JUDGE, 1, messageId="2"),
        on("one id", PEOPLE, -1, messageId="0"), on("in two traces", JUDGE, 1, messageId="0"),
        PEOPLE | {"value": 1, "messageId": "no trace"}, JUDGE | {"value": 1, "messageId": "no trace"},
        PEOPLE | {"value": -1}, JUDGE | {"value": 1},
    ])  # fmt: skip
    found = agreement(api)
    assert (found["pairs"], found["agreement"]) == (4, 1)


def test_a_record_that_fits_both_raters_is_not_paired_with_itself(api):
    staff = PEOPLE | {"feedbackSource": "qa"}
    post(api, [on(1, PEOPLE, 1), on(1, staff, -1), on(2, staff, -1), on(2, PEOPLE, -1, feedbackSource="evaluator")])
    assert [agreement(api, *raters)["agreement"] for raters in ((PEOPLE, staff), (staff, PEOPLE))] == [0, 0]
    assert api.http.post("/feedback/agreement", json={"a": staff, "b": staff}).status_code == 400


def test_without_pairs_or_without_variety_there_are_no_figures(api):
    assert agreement(api)["pairs"] == api.total(disagreement=json.dumps({"a": PEOPLE, "b": JUDGE})) == 0
    post(api, [on(1, PEOPLE, 1), on(1, JUDGE, 1)])
    found = agreement(api)
    assert (found["agreement"], found["kappa"], found["rankCorrelation"]) == (1, None, None)
