"""The OpenAPI document, and the server against it."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import schemathesis

from otel_feedback.api.operation import PREFIX
from otel_feedback.browser.keys import Keyring
from otel_feedback.server.http import http_app
from tests.api.calls import fill
from tests.support import wire


def test_the_document_is_valid_and_lists_every_route_of_the_api(api):
    document = httpx.get(f"{api.url}/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    described = {(path, method.upper()) for path, methods in document["paths"].items() for method in methods}
    routes = [r for r in http_app(None, Keyring([], [])).routes if r.path.startswith(PREFIX)]
    assert described == {(r.path_format, method) for r in routes for method in r.methods - {"HEAD"}}
    names = [operation["operationId"] for methods in document["paths"].values() for operation in methods.values()]
    assert len(set(names)) == len(names)


def test_the_record_its_input_and_filters_are_spelt_out(api):
    schemas = httpx.get(f"{api.url}/openapi.json").json()["components"]["schemas"]
    record = api.get(api.create())
    assert list(schemas["Feedback"]["properties"]) == schemas["Feedback"]["required"] == list(record)
    assert set(record) - set(schemas["FeedbackInput"]["properties"]) == {
        "linkStatus",
        "updatedAt",
        "revision",
        "reviewedBy",
    }
    assert {"timestamp", "tags", "value", "label", "metadataKey", "model"} < set(schemas["Filters"]["properties"])
    assert schemas["WriteRequest"]["properties"]["feedback"] == {"$ref": "#/components/schemas/FeedbackInput"}
    assert "#/components/schemas/Filters" in json.dumps(schemas["AggregateRequest"])


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(api, tmp_path):
    api.send("traces", wire.traces(*wire.agent_run()))
    fill(api, *({"feedbackType": name, "traceId": wire.TRACE, "tags": ["0"]} for name in ("0", "rating")))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json", "--checks", checks]
    command += ["--header", f"Authorization: Bearer {api.key}", "--seed", "1", "--generation-database", "none"]
    command += ["--phases", "fuzzing", "--max-examples", "12", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
