"""Short ways to call the API."""

from urllib.parse import quote

from tests.support.waiting import eventually

NOON = "2026-03-01T12:00:00.000Z"


def fill(api, *records, **options):
    """Ratings of 5 at noon, unless they say otherwise."""
    for start in range(0, len(records), 1000):
        batch = [{"feedbackType": "rating", "value": 5, "timestamp": NOON} | r for r in records[start : start + 1000]]
        assert api.call("POST", "/feedback/batch", {"feedback": batch, **options})["rejected"] == []


def ids(records):
    return sorted(record["feedbackId"] for record in records)


def path_of(feedback_id):
    return f"/feedback/{quote(feedback_id, safe='')}"


def put(api, feedback_id, **fields):
    record = {"feedbackId": feedback_id, "feedbackType": "rating", "value": 5, "timestamp": NOON} | fields
    return api.http.put(path_of(feedback_id), json={"feedback": record})


def review(api, feedback_id, status="reviewed"):
    return api.http.patch(f"{path_of(feedback_id)}/review-status", json={"reviewStatus": status})


def delete(api, *feedback_ids, **scope):
    return api.call("DELETE", "/feedback", {"feedbackIds": feedback_ids, **scope})


def ask(api, route, **body):
    return api.call("POST", f"/feedback/{route}", {"feedbackType": "rating"} | body)


def refused_field(reply):
    assert reply.status_code == 400, reply.text
    [issue] = reply.json()["issues"]
    assert issue["message"]
    return issue["field"]


class Poller:
    """A mirror kept by delta polling. A store's feed may lag its writes, so tests wait for what they expect."""

    def __init__(self, api, after="0", **parameters):
        self.api, self.cursor, self.parameters = api, after, parameters
        self.records, self.seen, self.deleted = {}, [], []

    def poll(self):
        answer = self.api.call("GET", "/feedback", mode="delta", after=self.cursor, **self.parameters)
        self.cursor = answer["deltaCursor"]
        for record in answer["feedback"]:
            self.records[record["feedbackId"]] = record
            self.seen.append(record["feedbackId"])
        for gone in answer["deleted"]:
            self.records.pop(gone["feedbackId"], None)
            self.deleted.append(gone["feedbackId"])
        return answer["delta"]["hasMore"]

    def until(self, condition):
        def caught_up():
            while self.poll():
                pass
            return condition(self)

        eventually(caught_up)
        return self
