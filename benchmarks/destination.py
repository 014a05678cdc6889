"""An OTLP/HTTP destination on loopback that counts the feedback that it gets."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.otlp import REQUESTS
from benchmarks.subject import WrongAnswer
from otel_feedback.otlp.wire import FEEDBACK_EVENT

_PATIENCE_S = 60


class Destination(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Count)
        self.url, self.received, self.news = f"http://127.0.0.1:{self.server_port}", 0, threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def wait_for(self, total: int) -> None:
        with self.news:
            while self.received < total:
                if not self.news.wait(_PATIENCE_S):
                    raise WrongAnswer(f"the exporter stopped after {self.received} of {total} records")

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Count(BaseHTTPRequestHandler):
    server: Destination
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        request = REQUESTS["logs"].FromString(gzip.decompress(body) if self.headers["content-encoding"] else body)
        logs = (log for resource in request.resource_logs for scope in resource.scope_logs for log in scope.log_records)
        received = sum(log.event_name == FEEDBACK_EVENT for log in logs)
        self.send_response(200)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", "0")
        self.end_headers()
        with self.server.news:
            self.server.received += received
            self.server.news.notify()

    def log_message(self, *_: object) -> None:
        pass
