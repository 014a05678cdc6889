"""Sign-on through a proxy, and changing keys and certificates while the server runs."""

import signal
import ssl
import subprocess

import grpc
import httpx
import pytest
import yaml

from otel_feedback import FeedbackRecorder
from otel_feedback.v1 import feedback_pb2 as pb
from tests.support.server import ALL_SCOPES, EXPORT_METHODS
from tests.support.tools import require
from tests.support.waiting import eventually


def keys(*secrets, **more):
    return {"keys": [{"name": "team", "key": secret, "scopes": ALL_SCOPES, **more} for secret in secrets]}


def reload(server, text):
    """What the server then says."""
    start = len(server.log)
    server.config_file.write_text(text)
    server.process.send_signal(signal.SIGHUP)
    return eventually(lambda: "reloaded" in (said := server.log[start:]) and said)


def test_the_reviewer_is_the_person_whom_the_proxy_names(start_server):
    auth = {"keys": keys("sso", user_header="X-Forwarded-User")["keys"] + keys("app")["keys"]}
    server = start_server(config={"auth": auth})
    app, proxy = server.api("app"), server.api("sso")
    app.create(feedbackId="f")

    def review(api, *names):
        headers = [("x-forwarded-user", name.encode()) for name in names]
        return api.http.patch("/feedback/f/review-status", json={"reviewStatus": "reviewed"}, headers=headers)

    for names in (), ("",), ("forged", "ada"):
        refusal = review(proxy, *names)
        assert (refusal.status_code, "X-Forwarded-User" in refusal.text) == (403, True)
    assert "X-Forwarded-User" in server.log
    review(proxy, "Zoë Ng")
    assert app.get("f")["reviewedBy"] == "Zoë Ng"
    app.http.patch("/feedback/f/review-status", json={"reviewStatus": "needs-review"}).raise_for_status()
    review(app, "forged")
    assert app.get("f")["reviewedBy"] == "team"
    app.http.patch("/feedback/f/review-status", json={"reviewStatus": "needs-review"})

    request = pb.ReviewFeedbackRequest(feedback_id="f", review_status="REVIEW_STATUS_REVIEWED").SerializeToString()
    with grpc.insecure_channel(server.grpc_target) as channel:
        call = channel.unary_unary(f"/{pb.DESCRIPTOR.services_by_name['FeedbackService'].full_name}/ReviewFeedback")
        with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
            call(request, metadata=[*proxy.headers.items()], timeout=30)
        call(request, metadata=[*proxy.headers.items(), ("x-forwarded-user", "ada")], timeout=30)
    assert app.get("f")["reviewedBy"] == "ada"


def test_sighup_takes_new_keys_and_a_bad_file_changes_nothing(start_server):
    server = start_server(config={"auth": keys("old")})

    def admitted():
        return [key for key in ("old", "new", None) if server.api(key).http.get("/feedback").status_code == 200]

    def vote():
        return server.api().http.get(f"{server.url}/v1/vote", headers={"authorization": f"Bearer {token}"})

    recorder = FeedbackRecorder(endpoint=server.url, signing_key="s" * 64)
    token = recorder.token("thumbs", author="ada", message_id="m")
    recorder.shutdown()
    assert vote().status_code == 401
    signing = {"signing_keys": [{"key": "s" * 64}]}
    missing = {"tls": {"cert_file": "none", "key_file": "none"}}
    for bad in "auth: [", "", yaml.safe_dump({"auth": keys("new")} | missing):
        assert "not reloaded" in reload(server, bad)
        assert admitted() == ["old"]
    assert "not reloaded" not in reload(server, yaml.safe_dump({"auth": keys("new") | signing}))
    assert admitted() == ["new"]
    assert vote().status_code == 200
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        server.api("old").send_grpc("logs", b"")


def test_sighup_takes_a_renewed_certificate_on_both_ports(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"

    def issue(kind):
        options = f"req -x509 -newkey {kind} -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1".split()
        subprocess.run([require("openssl"), *options, "-out", cert, "-keyout", key], check=True, capture_output=True)
        return cert.read_text()

    def check_both_ports_present(pem):
        httpx.get(f"{server.url}/healthz", verify=ssl.create_default_context(cadata=pem), timeout=30)
        with grpc.secure_channel(server.grpc_target, grpc.ssl_channel_credentials(pem.encode())) as channel:
            assert channel.unary_unary(EXPORT_METHODS["logs"])(b"", timeout=30) == b""

    first = issue("ec -pkeyopt ec_paramgen_curve:P-256")
    server = start_server(config={"tls": {"cert_file": str(cert), "key_file": str(key)}})
    config, second = server.config_file.read_text(), issue("rsa:2048")
    cert.write_text(first)  # a renewal that has written only the key
    assert "not reloaded" in reload(server, config)
    check_both_ports_present(first)
    cert.write_text(second)
    reload(server, config)
    check_both_ports_present(second)
