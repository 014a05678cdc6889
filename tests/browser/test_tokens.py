import hashlib
import itertools
import re
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import jwt
import pytest
from jwt.utils import base64url_decode, base64url_encode
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_feedback import FeedbackRecorder
from otel_feedback.browser.rate_limit import RateLimit, TooManyRequests
from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.ids import vote_id
from otel_feedback.model.record import Feedback
from otel_feedback.otlp.encode import encode_logs
from otel_feedback.tokens import SigningKey
from tests.support.server import ALL_SCOPES, COMMAND, Server
from tests.support.waiting import eventually

OLD, NEW, OTHER, RETIRED = (f"{name}-secret-".ljust(32, "x") for name in ("old", "new", "other", "retired"))
CONFIG = {
    "auth": {
        "keys": [{"name": t, "key": f"key-{t}", "scopes": ALL_SCOPES, "tenant": t} for t in ("a", "b")],
        "signing_keys": [{"key": OLD, "tenant": "a"}, {"key": NEW, "tenant": "a"}, {"key": OTHER, "tenant": "b"}],
    },
    "browser": {"port": 0},
    "types": {"rating": {"min": 1, "max": 5}},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("tokens"), config=CONFIG).start()
    yield server
    assert server.stop() == 0


@pytest.fixture
def api(server):
    return server.api("key-a")


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=server.url, headers={"origin": "https://app.example"}, timeout=60) as client:
        yield client


@pytest.fixture
def message():
    return str(uuid.uuid4())


@pytest.fixture
def app(server):
    made = []

    def make(key=NEW, provider=None, **options):
        made.append(FeedbackRecorder(provider, endpoint=server.url, api_key="key-a", signing_key=key, **options))
        return made[-1]

    yield make
    for recorder in made:
        recorder.shutdown()


@pytest.fixture
def token(app, message):
    return app().token("thumbs", author="ann", message_id=message)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def post(http, token, **ballot):
    return http.post("/v1/vote", headers=bearer(token), json=ballot)


def by_hand(message, secret=NEW, algorithm="HS256", **changes):
    """A token as an app in another language would sign it."""
    claims = {"aud": "otel-feedback", "exp": time.time() + 600, "sub": "ann", "type": "thumbs", "values": [-1, 1]}
    claims = {name: v for name, v in (claims | {"messageId": message} | changes).items() if v is not None}
    return jwt.encode(claims, secret, algorithm, {"kid": hashlib.sha256(NEW.encode()).hexdigest()[:16]})


def test_fifty_uses_are_one_vote_and_one_change(http, api, token, message):
    cursor = api.call("GET", "/feedback")["deltaCursor"]
    with ThreadPoolExecutor(5) as pool:
        replies = list(pool.map(lambda _: post(http, token, value=-1, comment="Wrong").json(), range(50)))
    [vote] = api.list(messageId=message)
    assert (vote["value"], vote["comment"], vote["feedbackUserId"], vote["source"]) == (-1, "Wrong", "ann", "user")
    assert len({reply["votedAt"] for reply in replies}) == 1
    assert len(api.call("GET", "/feedback", mode="delta", after=cursor)["feedback"]) == 1


def test_the_browser_and_python_write_the_same_vote(http, api, app, token, message):
    post(http, token, value=1, comment="Good")
    feedback = app()
    vote_id = feedback.vote("thumbs", -1, author="ann", message_id=message)
    assert feedback.flush(30)
    assert [(v["feedbackId"], v["value"], v["comment"]) for v in api.list(messageId=message)] == [(vote_id, -1, None)]
    assert http.get("/v1/vote", headers=bearer(token)).json()["value"] == -1


@pytest.mark.parametrize("first", ["bare", "released", "trace"])
def test_a_token_finds_and_changes_a_vote_cast_under_another_name(new_store_url, start_server, message, first):
    server = start_server(store_url=new_store_url(), config=CONFIG)
    api, provider = server.api("key-a"), TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", headers=api.headers)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    feedback = FeedbackRecorder(provider, endpoint=server.url, api_key="key-a", signing_key=NEW)
    with provider.get_tracer("test").start_as_current_span("answer"):
        metadata = feedback.message_metadata(message, author="ann")
    name = {"trace_id": metadata["traceId"]} if first == "trace" else {"message_id": message}
    if first == "released":
        api.send("logs", released_vote(message, metadata["traceId"]))
    else:
        feedback.vote("thumbs", -1, author="ann", comment="Slow", **name)
    assert feedback.shutdown(30)
    with httpx.Client(base_url=server.url, timeout=60) as http:
        token = metadata["feedbackToken"]
        assert eventually(lambda: http.get("/v1/vote", headers=bearer(token)).json()["comment"]) == "Slow"
        for ballot, stored in ({"value": -1}, [(-1, "Slow")]), ({"value": 1}, [(1, None)]), ({"value": None}, []):
            assert post(http, token, **ballot).json()["value"] == ballot["value"]
            assert [(vote["value"], vote["comment"]) for vote in api.list()] == stored


def released_vote(message_id, trace_id):
    vote = Feedback(vote_id("thumbs", "ann", message_id=message_id), datetime.now(UTC), "thumbs", -1, trace_id)
    vote.message_id, vote.feedback_user_id, vote.comment = message_id, "ann", "Slow"
    return encode_logs([Entry(vote.feedback_id, time.time_ns(), "replace", vote)])


def test_a_token_keeps_a_trace_ids_dashes_and_the_facts_that_fit(http, api, app, message):
    trace_id, documents = str(uuid.uuid4()), [f"{n:0100}" for n in range(200)]
    context = {"traceId": trace_id, "inputTokens": 7, "tools": ["search"], "documents": documents}
    token = app().token("thumbs", author="ann", message_id=message, context=context)
    assert SigningKey(NEW).verify(token).dashed_trace_id == trace_id
    post(http, token, value=1)
    [vote] = api.list(traceId=trace_id)
    assert (vote["inputTokens"], vote["tools"], vote["documents"]) == (7, ["search"], None)


def test_a_late_retry_overturns_neither_a_newer_vote_nor_a_retraction(http, api, token, message):
    now = http.get("/v1/vote", headers=bearer(token)).json()["now"]
    post(http, token, value=-1, votedAt=now - 20)
    assert post(http, token, value=1, votedAt=now - 30).json()["value"] == -1
    post(http, token, value=None, votedAt=now - 10)
    assert post(http, token, value=-1, votedAt=now - 20).json()["value"] is None
    assert api.list(messageId=message) == []
    assert post(http, token, value=1, votedAt=now).json()["value"] == 1


def test_what_a_ballot_leaves_out_stays_while_the_value_does(http, api, app, message):
    token = app().token("thumbs", author="ann", message_id=message, reasons=["Slow", "Rude"], tags=["beta"])

    def stored(**ballot):
        reply = post(http, token, **ballot).json()
        [vote] = api.list(messageId=message)
        assert (reply["comment"], reply.get("reasons", [])) == (vote["comment"], vote["tags"][1:])
        return vote["comment"], vote["tags"]

    assert stored(value=-1, comment="No") == ("No", ["beta"])
    assert stored(value=-1, reasons=["Rude", "Slow", "Rude"]) == ("No", ["beta", "Slow", "Rude"])
    assert stored(value=-1) == ("No", ["beta", "Slow", "Rude"])
    assert stored(value=-1, comment=None, reasons=["Rude"]) == (None, ["beta", "Rude"])
    assert stored(value=-1, comment="Again") == ("Again", ["beta", "Rude"])
    assert stored(value=1) == (None, ["beta"])


def test_unchanged_text_keeps_a_review_and_a_comment_typed_before_it_reopens(new_store_url, start_server, message):
    server = start_server(store_url=new_store_url(), config=CONFIG)
    api, token = server.api("key-a"), by_hand(message)
    with httpx.Client(base_url=server.url, timeout=60) as http:
        now = http.get("/v1/vote", headers=bearer(token)).json()["now"]
        post(http, token, value=-1, comment="Slow", votedAt=now - 300)
        [vote] = api.list()
        api.call("PATCH", f"/feedback/{vote['feedbackId']}/review-status", {"reviewStatus": "reviewed"})
        post(http, token, value=-1, comment="Slow ", votedAt=now - 200)
        assert [vote["reviewStatus"] for vote in api.list()] == ["reviewed"]
        post(http, token, value=-1, comment="Slow and wrong", votedAt=now - 100)
        assert [(vote["comment"], vote["reviewStatus"]) for vote in api.list()] == [("Slow and wrong", "needs-review")]


def test_one_token_is_limited_without_harm_to_others(http, app, token, message):
    replies = (http.get("/v1/vote", headers=bearer(token)) for _ in range(1000))
    limited = next(reply for reply in replies if reply.status_code != 200)
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "1")
    assert limited.headers["access-control-allow-origin"] == "*"
    assert post(http, app().token("thumbs", author="ann", message_id=f"{message}-2"), value=1).status_code == 200


@pytest.mark.slow
def test_one_authors_tokens_and_bad_tokens_are_limited_without_harm_to_others(start_server):
    with httpx.Client(base_url=start_server(config=CONFIG).url, timeout=60) as http:
        for tokens in (by_hand(f"m-{n}") for n in range(20_000)), itertools.repeat("junk", 20_000):
            assert 429 in (http.get("/v1/vote", headers=bearer(token)).status_code for token in tokens)
        assert post(http, by_hand("m", sub="bob"), value=1).status_code == 200


def test_a_limited_caller_earns_requests_back_but_cannot_save_them_up():
    now = [0.0]
    limit = RateLimit(3, "here", lambda: now[0])
    for seconds, allowed in (0, 3), (20, 1), (3600, 3):
        now[0] += seconds
        for _ in range(allowed):
            limit.count("ann")
        with pytest.raises(TooManyRequests):
            limit.count("ann")


def test_a_token_reads_its_own_vote_and_nothing_more(http, api, app, token, message):
    post(http, app().token("thumbs", author="bob", message_id=message), value=1, comment="Bob's")
    own = http.get("/v1/vote?value=1", headers=bearer(token)).json()
    assert own == {"value": None, "comment": None, "votedAt": None, "now": own["now"]}
    assert [vote["feedbackUserId"] for vote in api.list(messageId=message)] == ["bob"]
    assert http.get("/api/observability/feedback", headers=bearer(token)).status_code == 401
    assert http.get("/v1/vote", headers=bearer("key-a")).status_code == 401


@pytest.mark.parametrize(
    "ballot",
    [
        {},
        {"value": 5},
        {"value": "1"},
        {"value": 1, "messageId": "another"},
        {"value": 1, "author": "bob"},
        {"value": -1, "reasons": ["not offered"]},
        {"value": 1, "comment": "x" * 4001},
        {"value": 1, "votedAt": 2**70},
        {"value": 1, "votedAt": int(time.time() + 7200) * 1000},
    ],
    ids=lambda ballot: str(ballot)[:28],
)
def test_what_the_token_does_not_allow_is_refused(http, api, token, message, ballot):
    reply = post(http, token, **ballot)
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (400, "*")
    assert api.list(messageId=message) == []


def test_a_bad_token_is_refused(http, api, app, token, message):
    head, claims, signature = token.split(".")
    retargeted = base64url_encode(base64url_decode(claims).replace(b'"ann"', b'"bob"')).decode()
    expired = app().token("thumbs", author="ann", message_id=message, expires_in_s=-1)
    for bad in (
        "text",
        expired,
        f"{head}.{retargeted}.{signature}",
        app(RETIRED).token("thumbs", author="ann", message_id=message),
        by_hand(message, secret=OTHER),
        by_hand(message, secret=None, algorithm="none"),
        *(by_hand(message, **{claim: None}) for claim in ("exp", "aud", "sub", "values", "messageId")),
        by_hand(message, sealed="AAAA"),
    ):
        assert post(http, bad, value=1).status_code == 401
        assert http.get("/v1/vote", headers=bearer(bad)).status_code == 401
    assert "expired" in post(http, expired, value=1).json()["error"]
    assert "token" in api.call("GET", "/refusals")["refusals"][0]["reason"]
    assert api.list(messageId=message) == []


def test_the_servers_declared_types_outrank_a_token(http, api, message):
    token = by_hand(message, type="rating", values=None, min=0, max=10, context={"entityName": "support"})
    assert [post(http, token, value=value).status_code for value in (11, 6, 5)] == [400, 400, 200]
    assert api.list(messageId=message)[0]["entityName"] == "support"


def test_signing_mistakes_raise_in_the_app(app):
    with pytest.raises(ConfigError, match="at least 32"):
        app("short")
    with pytest.raises(ConfigError, match="signing_key"):
        app(None).message_metadata("m", author="ann")
    for reasons in "Slow", [""], [1], ["\ud800"]:
        with pytest.raises(InvalidInput):
            app().token("thumbs", author="ann", message_id="m", reasons=reasons)
    with pytest.raises(InvalidInput, match="from 1 to 5"):
        app(types=CONFIG["types"]).token("rating", author="ann", message_id="m", values=[6])


def test_context_reaches_the_server_with_no_trace_but_is_hidden_from_the_user(http, api, app, message):
    provider = TracerProvider(shutdown_on_exit=False)
    feedback = app(provider=provider, attributes={"organizationId": "app.customer"})
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "secret-model", "app.customer": "acme"}
    with provider.get_tracer("test").start_as_current_span("chat", attributes=attributes):
        metadata = feedback.message_metadata(message, author="ann")
    claims = jwt.decode(metadata["feedbackToken"], options={"verify_signature": False})
    reply = post(http, metadata["feedbackToken"], value=1)
    assert "secret-model" not in f"{metadata} {claims} {base64url_decode(claims['sealed'])} {reply.text}"
    [vote] = api.list(messageId=message)
    assert (vote["model"], vote["organizationId"], vote["traceId"]) == ("secret-model", "acme", metadata["traceId"])


def test_each_of_a_tenants_keys_works_and_only_in_that_tenant(http, server, api, app, message):
    for key, author in (OLD, "ann"), (NEW, "bob"), (OTHER, "cy"):
        post(http, app(key).token("thumbs", author=author, message_id=message), value=1)
    assert {vote["feedbackUserId"] for vote in api.list(messageId=message)} == {"ann", "bob"}
    assert [vote["feedbackUserId"] for vote in server.api("key-b").list(messageId=message)] == ["cy"]


def test_the_browser_port_serves_votes_and_nothing_else(server, token):
    port = re.search(r"Browser votes.* (\d+)", server.log)[1]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=bearer("key-a")) as public:
        assert post(public, token, value=1).json()["value"] == 1
        assert "customElements" in public.get("/feedback-buttons.js").text
        for path in "/", "/healthz", "/metrics", "/v1/logs", "/v1/traces", "/api/observability/feedback":
            assert (public.get(path).status_code, public.post(path).status_code) == (404, 404)


def test_only_the_token_routes_allow_other_origins(http):
    assert http.options("/v1/vote").headers["access-control-allow-origin"] == "*"
    assert "access-control-allow-origin" not in http.options("/api/observability/feedback").headers


@pytest.mark.parametrize(
    ("entry", "cause"), [("{key: hunter2}", "at least 32"), (f"{{key: {NEW}, tenant: typo}}", "tenant typo")]
)
def test_a_bad_signing_key_stops_the_start_without_being_shown(tmp_path, entry, cause):
    (tmp_path / "config.yaml").write_text(f"auth: {{signing_keys: [{entry}]}}")
    command = [*COMMAND, "serve", "--config", "config.yaml", "--http-port", "0", "--grpc-port", "0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert not re.search("hunter2|secret-x", result.stderr)
