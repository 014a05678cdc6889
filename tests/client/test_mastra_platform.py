"""Against a stand-in with Mastra's answer shapes: Mastra Platform is a hosted service."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from otel_feedback import errors
from otel_feedback.model.record import FIELDS_BY_JSON_NAME

TIME = "2026-03-01T10:00:00.000Z"
RECORD = dict.fromkeys(list(FIELDS_BY_JSON_NAME)[:38]) | {
    "feedbackId": "f1",
    "timestamp": TIME,
    "feedbackType": "rating",
    "value": 4,
    "feedbackSource": "",
    "source": "",
    "reviewStatus": "needs-review",
    "author": {"id": "u1", "name": "Ada"},
}
POINTS = [{"timestamp": TIME, "value": 4}]
ANSWERS = {
    "": {"feedback": [RECORD], "pagination": {"total": 1, "page": 0, "perPage": 100, "hasMore": False}},
    "/aggregate": {"value": 4, "previousValue": None, "changePercent": None},
    "/breakdown": {"groups": [{"dimensions": {"entityName": None}, "value": 4}]},
    "/timeseries": {"series": [{"name": "rating", "points": POINTS}]},
    "/percentiles": {"series": [{"percentile": 0.5, "points": POINTS}]},
}


@pytest.fixture
def platform(stand_in):
    requests = []

    def answer(request):
        requests.append(request)
        if request.headers["authorization"] != "Bearer token":
            return 401, b'{"error": "Invalid token"}', {}
        route = urlsplit(request.path).path.removeprefix("/api/observability/feedback")
        return 200, json.dumps(ANSWERS[route]).encode(), {}

    return stand_in(answer), requests


def test_the_hosted_routes_are_read(connect, platform):
    url, requests = platform
    client = connect(url, "token", project_id="my-project")
    [record] = client.iterate(feedback_type=["rating", "thumbs"], tags="beta")
    assert (record.feedback_id, record.value) == ("f1", 4)
    assert client.aggregate("rating", compare="previous_day").value == 4
    assert client.breakdown("rating", "entity_name").groups[0].dimensions == {"entityName": None}
    assert client.time_series("rating").series[0].points[0].count is None
    assert client.percentiles("rating", [0.5]).series[0].points[0].value == 4

    assert {request.headers["x-mastra-project-id"] for request in requests} == {"my-project"}
    query = parse_qs(urlsplit(requests[0].path).query)
    # The only forms of these two that Mastra's server reads rightly.
    assert (query["feedbackType"], query["tags"]) == (["rating", "thumbs"], ['["beta"]'])
    assert {"start", "end"} <= json.loads(requests[1].body)["filters"]["timestamp"].keys()
    assert "groupBy" not in json.loads(requests[3].body)


def test_a_filter_that_mastra_would_ignore_is_refused(connect, platform):
    url, requests = platform
    with pytest.raises(errors.InvalidInput, match="no such filter"):
        connect(url, "token", project_id="my-project").page(comment="slow")
    assert not requests


def test_a_bad_token_is_unauthenticated(connect, platform):
    with pytest.raises(errors.Unauthenticated, match="Invalid token"):
        connect(platform[0], "expired", project_id="my-project").page()
