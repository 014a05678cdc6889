"""The JavaScript examples, and the real `ai` package, in Node."""

import json
import os
import subprocess

import httpx
import pytest

from otel_feedback.model.ids import vote_id
from tests.sdk.test_recording import sent_id
from tests.support.tools import ROOT, node_project
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SENDER, VECTORS = ROOT / "examples/javascript", ROOT / "docs/vote-id-vectors.json"


def node(folder, *arguments, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | variables
    return subprocess.check_output([node_project(folder), *arguments], cwd=folder, env=env, text=True)


def test_javascript_derives_the_published_vote_ids():
    script = """
        import { readFileSync } from "node:fs";
        import { voteId } from "./feedback.js";
        console.log(JSON.parse(readFileSync(process.argv[1])).vectors.map(voteId).join(" "));
    """
    derived = node(SENDER, "--input-type=module", "-e", script, VECTORS).split()
    assert derived == [sent_id(vector) for vector in json.loads(VECTORS.read_bytes())["vectors"]]


def test_the_stock_javascript_sdk_votes_flips_and_retracts(server):
    printed = node(SENDER, "send.js", OTEL_EXPORTER_OTLP_ENDPOINT=server.url).strip()
    [vote] = server.api().list()
    assert vote["feedbackId"] == printed == vote_id("thumbs", "ann", message_id="msg-41")
    assert (vote["value"], vote["comment"], vote["serviceName"]) == (-1, "The link is broken.", "example-node")


def test_the_ai_sdks_chat_sees_the_trace_id_and_a_working_token_before_any_text(chat):
    url, server = chat
    first, *_, last = json.loads(node(ROOT / "tests/browser/ai_sdk", "chat.js", f"{url}/api/chat"))
    metadata = first["metadata"]
    assert (first["parts"], first["id"]) == ([], metadata["messageId"])
    assert (last["metadata"], "parcel" in last["parts"][0]["text"]) == (metadata, True)
    headers = {"authorization": f"Bearer {metadata['feedbackToken']}"}
    httpx.post(f"{server.url}/v1/vote", headers=headers, json={"value": 1}).raise_for_status()
    [vote] = eventually(lambda: server.api().list(linkStatus="linked"))
    assert (vote["traceId"], vote["messageId"]) == (metadata["traceId"], first["id"])
