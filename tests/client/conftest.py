import asyncio
import inspect
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from otel_feedback import AsyncFeedbackClient, FeedbackClient


class Awaiting:
    """An AsyncFeedbackClient that blocks, so that each test serves both clients."""

    def __init__(self, *args, **options):
        self._runner, self._client = asyncio.Runner(), AsyncFeedbackClient(*args, **options)

    def __getattr__(self, name):
        def call(*args, **options):
            result = getattr(self._client, name)(*args, **options)
            return self._items(result) if inspect.isasyncgen(result) else self._runner.run(result)

        return call

    def _items(self, generator):
        async def step():
            return await anext(generator, self)

        while (item := self._runner.run(step())) is not self:
            yield item

    def close(self):
        self.aclose()
        self._runner.close()


@pytest.fixture(params=[FeedbackClient, Awaiting], ids=["sync", "async"])
def connect(request):
    clients = []
    yield lambda *args, **options: clients.append(request.param(*args, **options)) or clients[-1]
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, api):
    return connect(api.url, api.key)


@pytest.fixture
def stand_in():
    """Serves `answer(request)` on loopback: a status, a body and headers, or None to hang up."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                if reply := answer(self):
                    status, body, headers = reply
                    self.send_response(status)
                    for name, value in ({"content-length": len(body)} | headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST = serve

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
