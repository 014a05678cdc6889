"""A vote that is still queued when uvicorn or gunicorn gets SIGTERM. Apart from tests/sdk, which has a base install."""

import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.support.otlp_receiver import HttpReceiver

pytestmark = pytest.mark.slow

APP = """
import asyncio, functools
from otel_feedback import FeedbackRecorder
from otel_feedback.sdk import outbox

outbox._LINGER_S = 600  # so that only a flush sends anything
recorder = functools.cache(lambda: FeedbackRecorder(endpoint="{endpoint}"))
if {at_import}:
    recorder()

def vote():
    recorder().vote("thumbs", 1, author="ann", message_id="m")

def wsgi(environ, start_response):
    vote()
    start_response("200 OK", [])
    return []

async def asgi(scope, receive, send):
    assert scope["type"] == "http"
    await asyncio.to_thread(vote)
    await send(dict(type="http.response.start", status=200))
    await send(dict(type="http.response.body"))
"""
UVICORN, GUNICORN = "uvicorn app:asgi --fd {fd}", "gunicorn --no-control-socket --bind fd://{fd}"
UVICORN_WORKER = f"{GUNICORN} app:asgi -k uvicorn.workers.UvicornWorker"


@pytest.mark.parametrize(
    ("command", "at_import", "status"),
    [
        (UVICORN, True, -signal.SIGTERM),
        (UVICORN, False, -signal.SIGTERM),
        (f"{UVICORN} --workers 2", True, 0),
        (f"{GUNICORN} app:wsgi", True, 0),
        (f"{GUNICORN} app:wsgi --preload --threads 2", True, 0),
        (UVICORN_WORKER, True, 0),
        (f"{UVICORN_WORKER} --preload", True, 0),
    ],
)
def test_a_queued_vote_is_sent_and_the_server_ends_as_it_would_have(tmp_path, command, at_import, status):
    with HttpReceiver() as receiver, socket.create_server(("127.0.0.1", 0)) as listener:
        (tmp_path / "app.py").write_text(APP.format(endpoint=receiver.endpoint, at_import=at_import))
        arguments = [sys.executable, "-m", *command.format(fd=listener.fileno()).split()]
        with subprocess.Popen(arguments, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            try:
                httpx.get(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60).raise_for_status()
            finally:
                server.terminate()
        assert (server.returncode, len(receiver.entries)) == (status, 1)
