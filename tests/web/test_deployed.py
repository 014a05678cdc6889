"""The main flow as a team deploys it: in Firefox, behind nginx at a sub-path, with single sign-on."""

import socket
import subprocess

import httpx
import pytest

from tests.support.firefox import ENTER, firefox  # noqa: F401
from tests.support.tools import require
from tests.support.waiting import eventually
from tests.web.answers import send_answer

pytestmark = pytest.mark.slow

# This location takes the address without its last slash too, where nginx would otherwise add one by itself.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location /tools/feedback {
            rewrite ^/tools/feedback/?(.*)$ /$1 break;
            proxy_pass %s;
            proxy_set_header Authorization "Bearer proxy";
            proxy_set_header X-Forwarded-User ann@example.com;
        }
    }
}
"""


@pytest.fixture
def behind_nginx(tmp_path):
    """Gives the address, without a last slash, at which nginx serves a server."""
    program, processes = require("nginx", "/usr/sbin/nginx"), []

    def start(server):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (tmp_path / "nginx.conf").write_text(NGINX % (port, server.url))
        processes.append(subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))
        eventually(lambda: (tmp_path / "nginx.pid").exists())
        url = f"http://127.0.0.1:{port}/tools/feedback"
        httpx.get(url, timeout=60).raise_for_status()
        return url

    yield start
    for process in processes:
        process.terminate()
        process.wait()


def test_the_main_flow_in_firefox_behind_nginx(start_server, new_store_url, behind_nginx, firefox):  # noqa: F811
    keys = [
        {"name": "sso", "key": "proxy", "scopes": ["read", "review"], "user_header": "X-Forwarded-User"},
        {"name": "app", "key": "app", "scopes": ["read", "write"]},
    ]
    config = {"auth": {"keys": keys}, "types": {"cause": {"values": ["retrieval", "prompt"]}}}
    server = start_server(store_url=new_store_url(), config=config)
    api = server.api("app")
    for number, value in (1, -1), (2, -1), (3, 1):
        trace = send_answer(api, number, f"Question {number}", "At nine.")
        api.create(feedbackId=f"a/{number}", feedbackType="thumbs", value=value, traceId=trace)

    def find(selector, text=""):
        return f"[...document.querySelectorAll({selector!r})].find(element => element.innerText.includes({text!r}))"

    def press(keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        firefox.call("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    firefox.call("SetWindowRect", width=1280, height=900)
    firefox.goto(f"{behind_nginx(server)}#/dashboard?range=7d")
    firefox.wait_for(find(".stat", "33.3%"))
    firefox.wait_for("document.querySelector('canvas').style.width")  # set by the chart library
    assert firefox.evaluate("document.querySelector('.who').innerText") == "ann@example.com"
    firefox.click(find(".stat", "Negative"))
    firefox.wait_for(find(".detail", "Question 2"))

    press("2c")
    firefox.wait_for("document.activeElement.value == 'At nine.' && !document.activeElement.readOnly")
    firefox.evaluate("document.activeElement.select()")
    press("At ten.")
    firefox.click(find("button", "Save correction"))
    firefox.wait_for(f"{find('.detail ins', 'ten')} && !document.querySelector('dialog')")
    press("e")
    firefox.wait_for(find(".row.done", "Question 2"))
    assert {r["feedbackType"]: (r["value"], r["reviewedBy"]) for r in api.list(reviewStatus="reviewed")} == {
        "thumbs": (-1, "ann@example.com"),
        "cause": ("prompt", "ann@example.com"),
        "correction": ("At ten.", "ann@example.com"),
    }

    press("o")
    firefox.wait_for(find(".tree", "chat model-1"))
    firefox.call("Back")
    firefox.wait_for(find(".detail", "Question 1"))
    press(f"/nothing like it{ENTER}")
    firefox.wait_for(find(".empty", "Nothing here"))
    server.kill()  # nginx now answers in its place
    firefox.wait_for(find(".notices", "The server cannot be reached"))
