"""Loopback stand-ins for hosted services, built from their published behaviour, and an OTLP backend."""

import json
import uuid
from datetime import datetime

import msgspec

from otel_feedback.otlp.decode import decode_logs
from otel_feedback.otlp.spans import load_spans
from tests.support.otlp_receiver import HttpReceiver

JSON = {"content-type": "application/json"}
V1_HEADERS = {"user-agent", "posthog-sdk-info", "posthog-request-id", "posthog-attempt", "posthog-request-timestamp"}


def json_reply(content, status=200, headers=None):
    return status, JSON | (headers or {}), json.dumps(content).encode()


class StandIn(HttpReceiver):
    """`trouble(request)` may return a reply to give in place of taking the request."""

    def __init__(self):
        self.trouble = lambda request: None
        super().__init__()

    def _answer(self, request):
        self.requests.append(request)
        self.answering.wait()
        return (self.script.popleft() if self.script else self.trouble(request)) or self.take(request)


class Backend(StandIn):
    def __init__(self):
        self.log_bodies, self.span_bodies = [], []
        super().__init__()

    def config(self, **settings):
        return {"endpoint": self.endpoint, **settings}

    def take(self, request):
        {"/v1/logs": self.log_bodies, "/v1/traces": self.span_bodies}[request.path].append(request.body)
        return self.reply(b"")

    @property
    def entries(self):
        return [entry for body in self.log_bodies for entry in decode_logs(body, 0)[0]]

    @property
    def ids(self):
        return [entry.id for entry in self.entries]

    @property
    def span_ids(self):
        return sorted(span.span_id for body in self.span_bodies for span in load_spans(body))


class PostHog(StandIn):
    """`verdict(event)` gives an event's result in a v1 reply."""

    def __init__(self):
        self.events, self.verdict = [], lambda event: {"result": "ok"}
        super().__init__()

    def config(self, **settings):
        return {"api_key": "phc_secret_token", "host": self.endpoint, **settings}

    def take(self, request):
        body = msgspec.json.decode(request.body)
        if request.path == "/batch/":
            self.events += body["batch"]
            return json_reply({"status": "Ok"})
        uuids = {str(uuid.UUID(event["uuid"])) for event in body["batch"]}
        if not request.headers.keys() >= V1_HEADERS or len(uuids) < len(body["batch"]):
            return json_reply({"error": "invalid_payload"}, 400)
        results = {}
        for event in body["batch"]:
            assert datetime.fromisoformat(event["timestamp"]).tzinfo
            if event["event"].startswith("$ai_") != (request.path == "/i/v1/ai/events"):
                result = {"result": "drop", "details": "misrouted_event"}
            elif len(event["distinct_id"].encode()) > 200:
                result = {"result": "drop", "details": "distinct_id_too_large"}
            elif (result := self.verdict(event))["result"] in ("ok", "warning"):
                self.events.append(event)
            results[event["uuid"]] = result
        return json_reply({"results": results})

    def named(self, name):
        return [event for event in self.events if event["event"] == name]

    @property
    def rows(self):
        """What is left once PostHog has merged duplicates."""
        return list({(e["timestamp"][:10], e["event"], e["distinct_id"], e["uuid"]): e for e in self.events}.values())


class Mastra(StandIn):
    def __init__(self):
        self.published = {"feedback": [], "spans": [], "metrics": []}
        super().__init__()

    def config(self, **settings):
        return {"access_token": "mastra-token", "project_id": "my-project", "endpoint": self.endpoint, **settings}

    def take(self, request):
        [(signal, items)] = msgspec.json.decode(request.body).items()
        if not request.path.endswith(f"/{signal}/publish"):
            return json_reply({"error": "not found"}, 404)
        self.published[signal] += items
        return json_reply({"ok": True})


class Hook(StandIn):
    """A webhook's receiver, or Slack's."""

    PATH = "/services/T0000000/B0000000/s3cretT0kenInThePath"

    def __init__(self):
        self.taken = []
        super().__init__()

    def config(self, **settings):
        return {"url": self.endpoint + self.PATH, **settings}

    def take(self, request):
        assert (request.path, request.headers["content-type"]) == (self.PATH, "application/json")
        self.taken.append(request)
        return 200, {"content-type": "text/html"}, b"ok"

    @property
    def bodies(self):
        return [json.loads(request.body) for request in self.taken]


class Langfuse(StandIn):
    """Scores merge as its source shows. A deletion is only queued, until `scores` is read."""

    def __init__(self):
        self.rows, self.deleting, self.span_ids, self.takes_arrays = {}, [], [], True
        super().__init__()

    def config(self, **settings):
        return {"host": self.endpoint, "public_key": "pk-lf-1", "secret_key": "sk-lf-s3cret", **settings}

    def take(self, request):
        if request.method == "DELETE":
            self.deleting.append(request.path.removeprefix("/api/public/scores/"))
            return json_reply({"message": "Score deletion queued successfully"}, 202)
        if request.path == "/api/public/otel/v1/traces":
            self.span_ids += [span.span_id for span in load_spans(request.body)]
            return json_reply({"name": "otel-ingestion-job", "id": "1"})
        body = json.loads(request.body)
        if request.path == "/api/public/ingestion":
            results = {"successes": [], "errors": []}
            for event in body["batch"]:
                is_kept = self._merge(event["body"] | {"timestamp": event["timestamp"]})
                results["successes" if is_kept else "errors"].append(
                    {"id": event["id"], "status": 201 if is_kept else 400}
                )
            return json_reply(results, 207)
        assert request.path == "/api/public/scores" and len(request.body) <= 1_000_000
        if not self.takes_arrays:
            return json_reply({"error": [{"message": "Invalid input: expected object, received array"}]}, 400)
        if rejected := sum(not self._merge(score) for score in body):
            return json_reply(
                {"accepted": len(body) - rejected, "rejected": rejected, "errors": [{"message": "invalid"}]}, 207
            )
        return json_reply({}, 202)

    def _merge(self, score):
        is_long = score["dataType"] == "TEXT" and len(score["value"].encode("utf-16-le")) > 1000
        if is_long or ("traceId" in score) == ("sessionId" in score) or score["name"] == "invalid":
            return False
        key = score["timestamp"][:10], score["name"], score["id"]
        old = self.rows.get(key, {})
        first = {name: old[name] for name in ("timestamp", "traceId", "environment") if name in old}
        self.rows[key] = old | score | first | {"metadata": old.get("metadata", {}) | score["metadata"]}
        return True

    @property
    def scores(self):
        return [row for row in self.rows.values() if row["id"] not in self.deleting]
