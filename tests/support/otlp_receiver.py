"""Loopback OTLP receivers that keep what they are sent and answer from a script."""

import gzip
import ssl
import threading
import time
import zlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from otel_feedback.otlp.decode import decode_logs

PROTOBUF = {"content-type": "application/x-protobuf"}


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    method: str = "POST"


def partial_success(rejected, message):
    partial = {"rejected_log_records": rejected, "error_message": message}
    return ExportLogsServiceResponse(partial_success=partial).SerializeToString()


class _Receiver:
    """A reply is (status, headers or trailers, body). Once `script` is used up, requests succeed."""

    def __init__(self, tls=None):
        """`tls` is the paths of a certificate and its key; clients must show the same certificate."""
        self.script, self.requests, self.accepted = deque(), [], []
        self.max_bytes = float("inf")
        self.answering = threading.Event()
        self.answering.set()
        self.port, self._tls = 0, tls
        self.start()

    @property
    def endpoint(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def entries(self):
        return [entry for body in self.accepted for entry in decode_logs(body, time.time_ns())[0]]

    def _answer(self, request):
        self.requests.append(request)
        self.answering.wait()
        if self.script:
            return self.script.popleft()
        if len(request.body) > self.max_bytes:
            return self.TOO_LARGE
        self.accepted.append(request.body)
        return self.reply(b"")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.stop()


class HttpReceiver(_Receiver):
    protocol = "http"
    TOO_LARGE, BUSY, INVALID = (413, {}, b""), (503, {}, b""), (400, {}, b"")

    def reply(self, body):
        return 200, PROTOBUF, body

    def start(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                inflate = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                sent = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.path, sent, inflate[sent.get("content-encoding")](body), self.command)
                status, headers, reply = answer(request)
                self.send_response(status)
                for name, value in {**headers, "content-length": len(reply)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._tls[0])
            context.load_cert_chain(*self._tls)
            context.verify_mode = ssl.CERT_REQUIRED
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.handle_error = lambda *_: None  # clients that time out hang up on purpose
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class GrpcReceiver(_Receiver, grpc.GenericRpcHandler):
    protocol = "grpc"
    TOO_LARGE = (grpc.StatusCode.RESOURCE_EXHAUSTED, {}, b"")
    BUSY = (grpc.StatusCode.UNAVAILABLE, {}, b"")
    INVALID = (grpc.StatusCode.INVALID_ARGUMENT, {}, b"")

    def reply(self, body):
        return grpc.StatusCode.OK, {}, body

    def service(self, call):
        def export(body, context):
            code, trailers, reply = self._answer(Request(call.method, dict(call.invocation_metadata), body))
            if code != grpc.StatusCode.OK:
                context.set_trailing_metadata(tuple(trailers.items()))
                context.abort(code, reply.decode())
            return reply

        return grpc.unary_unary_rpc_method_handler(export)

    def start(self):
        self._server, address = grpc.server(ThreadPoolExecutor(4), [self]), f"127.0.0.1:{self.port}"
        if self._tls:
            cert, key = (path.read_bytes() for path in self._tls)
            credentials = grpc.ssl_server_credentials([(key, cert)], cert, require_client_auth=True)
            self.port = self._server.add_secure_port(address, credentials)
        else:
            self.port = self._server.add_insecure_port(address)
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()
