"""The matrix is walked from the server's own routes and services, so a new one is covered as it is added."""

import contextlib
import json
import re
import ssl
import subprocess

import grpc
import httpx
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from otel_feedback.api import routes
from otel_feedback.api.operation import PREFIX
from otel_feedback.browser.keys import Keyring
from otel_feedback.server.http import http_app
from otel_feedback.web import operations as page
from tests.support import wire
from tests.support.server import ALL_SCOPES, COMMAND, EXPORT_METHODS, Server
from tests.support.tools import require

OPERATIONS = [*routes.OPERATIONS, *page.OPERATIONS]
HOLD_NO_DATA = {"/", "/feedback-buttons.js", "/feedback-buttons.d.ts", "/openapi.json", f"{PREFIX}/openapi.json"}
TAKE_TOKENS = {"/v1/vote", "/{wrong_prefix:path}/v1/vote"}
GUARDED = [
    (method, route.path)
    for route in http_app(None, Keyring([], [])).routes
    if route.path not in HOLD_NO_DATA | TAKE_TOKENS and not route.path.startswith("/static/")
    for method in sorted(route.methods - {"HEAD"})
]
RECORD = {"feedbackId": "f1", "feedbackType": "rating", "value": 1, "timestamp": "2026-01-01T00:00:00Z"}
RECORD["traceId"] = wire.TRACE
VALUES = RECORD | {
    "feedbackIds": ["f1", "later"], "traceIds": [wire.TRACE], "userId": "ada", "records": [RECORD], "name": "otlp_http",
    "aggregation": "avg", "groupBy": ["entityName"], "interval": "1d", "percentiles": [0.5], "reviewStatus": "reviewed",
    "type": "rating", "by": "entityName", "edges": f"0,{10**12},{4 * 10**12}", "kind": "comment", "browser": "tab",
    "item": f"trace:{wire.TRACE}",
    "a": {"feedbackType": "rating"}, "b": {"feedbackType": "rating", "feedbackSource": "studio"},
}  # fmt: skip
"""By name, what to put in a path, query or body: all aimed at the data that `fill` stores."""
GRPC_VALUES = {"feedback": RECORD | {"numberValue": 1}, "reviewStatus": "REVIEW_STATUS_REVIEWED", "after": "0"}
GRPC_SCOPES = {"Export": "write", "Create": "write", "Review": "review", "Delete": "delete"}  # others: read
# Times, random ids, cursors, what follows from those, and the disk, which all tenants share.
_VARYING = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|[\da-f]{8}-[\da-f-]{27}|\d{13,}|freeBytes[^}]*|version.:.\w+")


def filled(path):
    return re.sub(r"\{(\w+)[^}]*\}", lambda name: VALUES[name[1]], path)


def call(api, operation):
    fields = getattr(operation.body, "__struct_encode_fields__", ())
    body = {name: VALUES[name] for name in fields if name in VALUES}
    if "feedback" in fields:
        body["feedback"] = [RECORD] if operation.path.endswith("batch") else RECORD
    if "kind" in body:
        body["value"] = "a remark"
    query = {name: VALUES[name] for name in ("type", "by", "edges") if name in operation.query}
    return api.http.request(operation.method, filled(operation.path), params=query, json=body if fields else None)


def grpc_methods(api):
    """For each method but health's and reflection's, a function that calls it and gives its code and replies."""
    channel = grpc.insecure_channel(api.server.grpc_target)

    class WithKey:
        def stream_stream(self, *arguments, **options):
            method = channel.stream_stream(*arguments, **options)
            return lambda requests: method(requests, metadata=list(api.headers.items()))

    database = ProtoReflectionDescriptorDatabase(WithKey())
    pool = descriptor_pool.DescriptorPool(database)

    def caller(path, method):
        request = message_factory.GetMessageClass(method.input_type)()
        for name, value in (VALUES | GRPC_VALUES).items():
            with contextlib.suppress(json_format.ParseError):
                request.MergeFrom(json_format.ParseDict({name: value}, type(request)(), ignore_unknown_fields=True))
        read = message_factory.GetMessageClass(method.output_type).FromString

        def invoke(who):
            replies = []
            stream = channel.unary_stream(path)(
                request.SerializeToString(),
                metadata=list(who.headers.items()),
                timeout=2 if method.server_streaming else 30,
            )
            with contextlib.suppress(grpc.RpcError):
                replies += (json_format.MessageToDict(read(reply)) for reply in stream)
            return stream.code(), replies

        return invoke

    services = [pool.FindServiceByName(name) for name in database.get_services() if not name.startswith("grpc.")]
    paths = {f"/{service.full_name}/{method.name}": method for service in services for method in service.methods}
    assert paths.keys() >= set(EXPORT_METHODS.values())
    return {path: caller(path, method) for path, method in paths.items()}


def fill(api):
    attributes = {"user.id": "ada", "gen_ai.conversation.id": "private", "tag.tags": ["private"]}
    run = wire.agent_run(agent="private", message_id="m1", attributes=attributes)
    api.send("traces", wire.traces(*run, resource={"service.name": "private"}))
    api.create(**RECORD | {"value": 77, "comment": "private", "feedbackUserId": "ada"})
    api.post_otlp("logs", wire.logs(wire.rating("refused", None)))


@pytest.fixture(scope="module")
def keyed(new_store_url, tmp_path_factory):
    keys = [{"name": "all", "key": name, "scopes": ALL_SCOPES, "tenant": name} for name in ("before", "owner", "after")]
    keys += [{"name": "one", "key": scope, "scopes": [scope], "tenant": "scoped"} for scope in ALL_SCOPES]
    server = Server(tmp_path_factory.mktemp("keyed"), new_store_url(), {"auth": {"keys": keys}}).start()
    yield server
    server.kill()


def test_every_route_and_method_needs_a_known_key(keyed):
    methods = grpc_methods(keyed.api("owner"))
    for stranger in keyed.api(), keyed.api("unknown"):
        for method, path in GUARDED:
            assert stranger.http.request(method, keyed.url + filled(path)).status_code == 401, path
        for path, invoke in methods.items():
            assert invoke(stranger)[0] == grpc.StatusCode.UNAUTHENTICATED, path


def test_every_route_and_method_is_open_to_its_one_scope(keyed):
    scopes = {(operation.method, PREFIX + operation.path): operation.scopes for operation in OPERATIONS}
    scopes |= {("POST", f"/v1/{signal}"): ["write"] for signal in ("logs", "traces", "metrics")}
    scopes["GET", "/metrics"] = ["read"]
    apis = {scope: keyed.api(scope) for scope in ALL_SCOPES}
    for method, path in GUARDED:
        statuses = {
            scope: api.http.request(method, keyed.url + filled(path)).status_code for scope, api in apis.items()
        }
        allowed = [scope for scope, status in statuses.items() if status != 403]
        assert set(allowed) == set(scopes[method, path] or ALL_SCOPES), path
    for path, invoke in grpc_methods(apis["read"]).items():
        allowed = [scope for scope, api in apis.items() if invoke(api)[0] != grpc.StatusCode.PERMISSION_DENIED]
        assert allowed == [GRPC_SCOPES.get(re.search("/([A-Z][a-z]+)", path)[1], "read")], path


def test_another_tenants_data_changes_no_answer_and_no_call_changes_it(keyed):
    def everything(api):
        """Reads come first and again after the writes, which could have drawn something in."""
        # Themes need a model, so tests/themes keeps their tenants apart.
        reads = [own for own in OPERATIONS if own.scope == "read" and own.path != "/feedback/themes"]
        others = [
            [operation for operation in OPERATIONS if operation.scopes[:1] == (s,)]
            for s in ("write", "review", "delete")
        ]
        answers = []
        for operation in *reads, *others[0], *others[1], *reads, *others[2]:
            reply = call(api, operation)
            assert reply.status_code in (200, 404), (operation.path, reply.text)
            answers.append(f"{operation.path} {reply.status_code} {reply.text}")
        for path, invoke in sorted(grpc_methods(api).items()):
            code, replies = invoke(api)
            assert code.name in ("OK", "NOT_FOUND", "DEADLINE_EXCEEDED"), path
            answers.append(f"{path} {code} {replies}")
        api.send("logs", wire.logs(wire.deletion("f1"), wire.rating("by-message", 1, {"feedback.message.id": "m1"})))
        answers.append(json.dumps(api.call("GET", "/feedback", mode="delta", after="0", limit=100)))
        answers.append(api.http.get(f"{api.url}/metrics").text.replace(api.key, ""))
        return [_VARYING.sub("", answer) for answer in answers]

    def state():
        return owner.call("GET", "/feedback", mode="delta", after="0"), owner.call("GET", f"/traces/{wire.TRACE}")

    owner, alone = keyed.api("owner"), everything(keyed.api("before"))
    fill(owner)
    kept = state()
    assert everything(keyed.api("after")) == alone
    assert state() == kept
    assert owner.get(owner.create(**RECORD | {"feedbackId": "later", "userId": "ada"}))["entityName"] == "private"


def test_without_keys_no_other_origin_or_rebound_name_reaches_any_route(server):
    api = server.api()
    for headers in (
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"host": f"other.example:{server.http_port}"},
    ):
        for method, path in GUARDED:
            reply = api.http.request(method, server.url + filled(path), headers=headers)
            assert (reply.status_code, reply.headers.get("access-control-allow-origin")) == (403, None), path
    assert api.http.get("/feedback", headers={"origin": server.url}).status_code == 200


def test_without_keys_the_server_will_not_listen_beyond_loopback():
    done = subprocess.run([*COMMAND, "serve", "--check", "--host", "0.0.0.0"], capture_output=True, text=True)
    assert (done.returncode, "listens only on loopback" in done.stderr) == (1, True)


def test_tls_covers_both_ports(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [require("openssl"), *options.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    server = start_server(config={"tls": {"cert_file": str(cert), "key_file": str(key)}})
    with grpc.secure_channel(server.grpc_target, grpc.ssl_channel_credentials(cert.read_bytes())) as channel:
        channel.unary_unary(EXPORT_METHODS["logs"])(wire.logs(wire.rating("f1")), timeout=30)
    reply = httpx.get(f"{server.url}{PREFIX}/feedback/f1", verify=ssl.create_default_context(cafile=cert))
    assert reply.json()["feedback"]["value"] == 5
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{server.http_port}/healthz")
    with pytest.raises(grpc.RpcError):
        server.api().send_grpc("logs", wire.logs(wire.rating("plain")))
