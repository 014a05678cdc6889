"""Destinations on loopback, for exporters and alerts."""

import gzip
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from benchmarks.otlp import REQUESTS
from benchmarks.subject import WrongAnswer
from otel_feedback.model.record import FIELDS
from otel_feedback.otlp.wire import FEEDBACK_EVENT

_PATIENCE_S = 60


class Destination(ThreadingHTTPServer):
    """Counts the feedback that it gets over OTLP/HTTP."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.received, self.news = f"http://127.0.0.1:{self.server_port}", 0, threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take(self, body: bytes) -> None:
        self.received += len(_feedback_in(body))

    def wait_for(self, total: int) -> None:
        with self.news:
            while self.received < total:
                if not self.news.wait(_PATIENCE_S):
                    raise WrongAnswer(f"the exporter stopped after {self.received} of {total} records")

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class OtlpIds(Destination):
    """Keeps the ids."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        super().__init__()

    def take(self, body: bytes) -> None:
        attributes = (attribute for record in _feedback_in(body) for attribute in record.attributes)
        self.ids.update(own.value.string_value for own in attributes if own.key == FIELDS["feedback_id"].attribute)


class Webhook(Destination):
    """Counts events by type, and keeps the ids of the feedback that came linked."""

    def __init__(self) -> None:
        self.ids, self.events = set[str](), Counter[str]()
        super().__init__()

    def take(self, body: bytes) -> None:
        event = json.loads(body)
        self.events[event["type"]] += 1
        if event["data"].get("linkStatus") == "linked":
            self.ids.add(event["data"]["feedbackId"])


def _feedback_in(body: bytes) -> list[LogRecord]:
    scopes = (scope for resource in REQUESTS["logs"].FromString(body).resource_logs for scope in resource.scope_logs)
    return [log for scope in scopes for log in scope.log_records if log.event_name == FEEDBACK_EVENT]


class _Handler(BaseHTTPRequestHandler):
    server: Destination
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", "0")
        self.end_headers()
        with self.server.news:
            self.server.take(gzip.decompress(body) if self.headers["content-encoding"] else body)
            self.server.news.notify()

    def log_message(self, *_: object) -> None:
        pass
