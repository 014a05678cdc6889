import json

import pytest

from otel_feedback.otlp.values import write_value
from tests.operations.bytes_on_disk import found_in
from tests.support import wire
from tests.support.server import Server

EMAIL, CARD = "ada@example.com", "4111111111111111"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    config = {"redaction": {"patterns": [r"[\w.+-]+@[\w-]+\.\w+", r"\b\d{16}\b"]}}
    server = Server(tmp_path_factory.mktemp("redacting"), config=config).start()
    yield server.api()
    server.kill()


def test_matches_never_reach_the_disk_by_any_way_in(api):
    text = f"write to {EMAIL}"
    fields = {"comment": text, "value": text, "tags": [text], "metadata": {EMAIL: [{"card": int(CARD)}]}}
    record = api.get(api.create(**fields))
    assert record["comment"] == record["value"] == "write to [redacted]"
    assert record["metadata"] == {"[redacted]": [{"card": "[redacted]"}]}
    api.send_grpc("logs", wire.logs(wire.rating("otlp", 1, {"gen_ai.evaluation.explanation": text})))
    api.call("POST", "/import", {"records": [{"feedbackId": "imported", "feedbackType": "note", **fields}]})
    span = wire.span(wire.ROOT_SPAN, {"input": text, "list": [text], "map": {EMAIL: int(CARD)}}, name=text)
    span.attributes.add(key="raw").value.bytes_value = b"\xff" + text.encode()
    span.events.add(name=text, attributes=wire.key_values({"content": text}))
    span.links.add(attributes=wire.key_values({"why": text}))
    span.status.message = text
    api.send("traces", wire.traces(span, resource={"owner": text}))
    assert api.total() == 3
    assert found_in(api.server.data, f"{EMAIL}|{CARD}|write to".encode()) == {b"write to"}


def test_a_prompt_in_json_is_redacted_through_its_escapes_and_stays_json(api):
    messages = [{"role": "user", "parts": [{"type": "text", "content": f"card:\n{CARD}\n{EMAIL}"}]}]
    api.send(
        "traces", wire.traces(wire.span(wire.ROOT_SPAN, {"gen_ai.input.messages": json.dumps(messages)}, "c1" * 16))
    )
    [span] = api.call("GET", f"/traces/{'c1' * 16}")["spans"]
    assert r"card:\n[redacted]\n[redacted]" in json.dumps(span).replace("\\\\", "\\")


def test_a_person_whose_id_matches_a_pattern_can_still_be_erased(api):
    api.send("traces", wire.traces(*wire.agent_run("c2" * 16, attributes={"user.id": "bob@example.com"})))
    assert api.call("POST", "/erase", {"userId": "bob@example.com"})["tracesDeleted"] == 1


@pytest.mark.parametrize("encode", [json.dumps, dict], ids=["json", "map"])
def test_a_person_named_inside_metadata_can_still_be_erased(api, encode):
    metadata = encode({"user_id": "eve@example.com", "note": "cc mal@example.com"})
    api.send("traces", wire.traces(*wire.agent_run("c3" * 16, attributes={"metadata": metadata})))
    shown = api.http.get(f"/traces/{'c3' * 16}").text
    assert "cc [redacted]" in shown
    assert "mal@" not in shown
    assert api.call("POST", "/erase", {"userId": "eve@example.com"})["tracesDeleted"] == 1


def test_messages_in_log_records_are_redacted(api):
    record = wire.log({"note": EMAIL}, "c4" * 16, wire.LLM_SPAN, event="gen_ai.user.message")
    write_value(record.body, {"content": f"I am {EMAIL}"})
    api.send("logs", wire.logs(record, resource={"owner": EMAIL}))
    api.send("traces", wire.traces(*wire.agent_run("c4" * 16)))
    assert "I am [redacted]" in api.http.get(f"/traces/{'c4' * 16}").text
    assert not found_in(api.server.data, EMAIL.encode())
