import csv
import io
import json
import time

import pytest

from otel_feedback.model.requests import BatchRequest, DeleteRequest, ReviewRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.query.export import export
from otel_feedback.service.write import api_writes
from tests.support import wire
from tests.support.cli import Cli

VOTE = {"feedback.action": "replace"}


def by_id(records):
    return {record["feedbackId"]: record for record in records}


def lines(text):
    return list(map(json.loads, text.splitlines()))


def test_export_then_import_loses_nothing(cli, api, new_api, tmp_path):
    earlier = time.time_ns() - 10**9
    api.send("traces", wire.traces(*wire.agent_run(message_id="m1"), resource={"service.name": "app"}))
    api.create(feedbackId="derived", messageId="m1", userId="sent", metadata={"n": 2**60, "a": [{}]}, tags=[])
    api.create(feedbackId="text", value="5", comment="é\n\x00", reviewStatus="reviewed", scope={})
    api.create(feedbackId="pending", traceId="trace-123")
    api.call("PATCH", "/feedback/derived/review-status", {"reviewStatus": "reviewed"})
    provided = {"feedbackId": "provided", "feedbackType": "rating", "value": 0.1, "traceId": wire.TRACE}
    api.call("POST", "/feedback", {"feedback": provided, "contextMode": "provided"})
    votes = wire.rating("vote", 1, VOTE, trace_id=wire.TRACE), wire.rating("relayed"), wire.deletion("retracted")
    api.send("logs", wire.logs(*votes, wire.rating("undated", time_ns=0), resource={"service.name": "relay"}))
    file, copy = tmp_path / "all.jsonl", new_api()
    cli("export", "--deletions", "-o", file)

    assert Cli(copy).json("import", file) == [{"changed": 8, "unchanged": 0, "rejected": 0}]
    assert by_id(copy.list()) == by_id(api.list())
    assert by_id(lines(Cli(copy)("export", "--deletions").stdout)) == by_id(lines(file.read_text()))
    for again in cli, Cli(copy):
        assert again.json("import", file) == [{"changed": 0, "unchanged": 8, "rejected": 0}]

    replays = [wire.rating(key, 9, VOTE, time_ns=earlier) for key in ("vote", "retracted")]
    copy.send("logs", wire.logs(*replays))
    assert (copy.get("vote")["value"], copy.get("retracted")) == (1, None)
    copy.send("logs", wire.logs(wire.rating("vote", -1, VOTE)))
    Cli(copy)("import", file)
    assert copy.get("vote")["value"] == -1
    copy.send("traces", wire.traces(*wire.agent_run(agent="renamed", message_id="m1")))
    assert (copy.get("derived")["entityName"], copy.get("derived")["userId"]) == ("renamed", "sent")


def test_a_record_that_changes_during_an_export_comes_exactly_once(core):
    records = [{"feedbackId": f"r{n}", "feedbackType": "rating", "value": n} for n in range(2100)]
    for start in range(0, 2100, 700):
        api_writes.create_batch(core, "t", BatchRequest(feedback=records[start : start + 700]))
    pieces = export(core, "t", (), "jsonl")
    first = next(pieces)
    for key in "r0", "r2000":
        api_writes.review(core, "t", key, ReviewRequest("reviewed"))
    deletes.delete_feedback(core, "t", DeleteRequest(["r2001"]))
    found = lines(first + b"".join(pieces))
    assert sorted(line["value"] for line in found) == [n for n in range(2100) if n != 2001]
    assert by_id(found)["r2000"]["reviewStatus"] == "reviewed"


def test_a_cut_export_fails_and_spares_the_earlier_file(server, tmp_path):
    records = [{"feedbackType": "rating", "value": 1, "comment": "x" * 20_000}] * 1000
    server.api().call("POST", "/feedback/batch", {"feedback": records})
    cli, file = Cli(server.api()), tmp_path / "out" / "feedback.jsonl"
    with cli.start("export") as process:
        process.stdout.readline()
        server.kill()
        _, errors = process.communicate()
    assert (process.returncode, b"cut short" in errors) == (1, True)
    file.parent.mkdir()
    file.write_text("earlier")
    cli("export", "-o", file, status=1)
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "earlier")


def test_csv_holds_no_formula_and_reads_back(cli, api, new_api, tmp_path):
    texts = [
        "=1+1",
        "+1",
        "-2",
        "@a",
        "\t=1",
        " =1",
        "'=1",
        "5",
        "4,5",
        "(1)",
        "−1e3",
        "#N/A",
        "true",
        "'5",
        "",
        'a,"b"\r\nc',
        "é",
        "down",
        " padded ",
        "refund\n=8*8",
        'a;"=1;\t@b\r\n - c',
        "a\n'=1;''+2;'x",
    ]
    for text in texts:
        api.create(value=text, comment=text or None, tags=[text], metadata={"k": text})
    api.create(value=-1.5)
    facts = {"durationMs": 1250.5, "inputTokens": 7, "cost": 1e-07, "tools": ["a,b", "=c"], "failedTools": []}
    api.call("PATCH", f"/feedback/{api.create(label='-good', **facts)}/review-status", {"reviewStatus": "reviewed"})
    file, copy = tmp_path / "all.csv", new_api()
    cli("export", "-o", file)
    rows = list(csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline="")))
    assert [cell for row in rows for cell in row.values() if cell.lstrip().startswith(tuple("=+-@"))] == ["-1.5"]
    for delimiter in ";\t":
        cells = [
            cell for row in csv.reader(io.StringIO(file.read_text(), newline=""), delimiter=delimiter) for cell in row
        ]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []
    Cli(copy)("import", file)

    def content(records):
        return by_id(record | {"updatedAt": None} for record in records)

    assert content(copy.list()) == content(api.list())


def test_the_route_takes_the_list_filters(api):
    api.create(value=1, tags=["a"])
    api.create(value=2)
    assert [line["value"] for line in lines(api.http.get("/export?tags=a").text)] == [1]
    empty = api.http.get("/export?format=csv&tags=none")
    assert (len(empty.text.splitlines()), empty.headers["content-type"]) == (1, "text/csv; charset=utf-8")
    assert api.http.get("/export?format=dataset&tags=none").text == ""
    for query in "format=xml", "colour=red", "format=csv&deletions=true":
        assert api.http.get(f"/export?{query}").status_code == 400


def test_a_dataset_has_each_answers_input_output_and_correction(cli, api):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    content = {"gen_ai.input.messages": said("user", "Capital?"), "gen_ai.output.messages": said("assistant", "Lyon")}
    call = wire.span(wire.LLM_SPAN, {"gen_ai.operation.name": "chat"} | content, parent=wire.ROOT_SPAN)
    api.send("traces", wire.traces(wire.agent_run()[0], call))
    api.create(feedbackId="down", value=1, traceId=wire.TRACE)
    api.create(feedbackId="untraced")
    api.create(feedbackType="correction", value="Paris", traceId=wire.TRACE, spanId=wire.LLM_SPAN)
    found = by_id(lines(cli("export", "--dataset", "--type", "rating").stdout))
    assert {key: (line["input"], line["output"], line["correction"]) for key, line in found.items()} == {
        "down": ("Capital?", "Lyon", "Paris"),
        "untraced": (None, None, None),
    }


def test_bad_lines_are_named_and_the_rest_kept(cli, api, tmp_path):
    good = b'{"feedbackType": "thumbs", "value": 1, "traceId": "t"}'
    bad = [
        b"{broken",
        b"5",
        b'{"feedbackId": "a", "value": 1}',
        b'{"feedbackType": "a", "value": 1}',
        good.replace(b"thumbs", b"\xe9"),
        good.replace(b"1", b"[" * 5000 + b"]" * 5000),
        good[:-1] + b', "_state": {"version": "9000000000000000000"}}',
        good[:-1] + b', "_state": {"version": "1", "derived": {"fields": ["value"]}}}',
    ]
    file = tmp_path / "mixed.jsonl"
    file.write_bytes(b"\r\n".join([b"\xef\xbb\xbf" + good, b"", *bad, good]))
    done = cli("import", file, status=1)
    assert [line.split(":")[0] for line in done.stderr.splitlines()[:8]] == [f"line {n}" for n in range(3, 11)]
    assert done.stdout == "2 imported, 0 unchanged, 8 rejected\n"
    assert cli("import", file, status=1).stdout == "0 imported, 2 unchanged, 8 rejected\n"


@pytest.mark.parametrize("indent", [None, 2])
def test_a_listing_imports_and_never_overwrites(cli, api, new_api, indent):
    api.create(feedbackId="a", reviewStatus="reviewed", timestamp="2020-01-01T00:00:00Z")
    api.create(feedbackId="b", timestamp="2020-01-01T00:00:00Z")
    copy = new_api()
    copy.create(feedbackId="b", value=1)
    Cli(copy)("import", "-", input=json.dumps(api.call("GET", "/feedback"), indent=indent))
    assert (copy.get("a")["reviewStatus"], copy.get("b")["value"]) == ("reviewed", 1)


def test_a_spreadsheets_csv_imports_without_guessing(cli, api, tmp_path):
    file = tmp_path / "sheet.csv"
    rows = [
        "March survey;;;",
        "ID;Feedback Type; Value ;Timestamp;Comment;Tags;metadata.plan",
        'a;rating;4.5;2026-03-01 12:00;"Café;\nslow";x, y;pro',
        ";;;;",
        "b;rating;4,5;2026-03-01",
        "c;rating;4;01/03/2026",
        "1.23E+15;rating;4",
        "d;thumbs;FALSE",
    ]
    file.write_text("\r\n".join(rows), "cp1252")
    assert "--encoding" in cli("import", file, status=1).stderr
    assert "--timezone" in cli("import", file, "--encoding", "cp1252", status=1).stderr
    done = cli("import", file, "--encoding", "cp1252", "--timezone", "Europe/Paris", status=1)
    assert [line.split(": ")[:2] for line in done.stderr.splitlines()[:2]] == [
        *(["line 7", "timestamp"], ["line 8", "feedbackId"])
    ]
    assert [api.get("a")[name] for name in ("value", "timestamp", "comment", "tags", "metadata")] == [
        *(4.5, "2026-03-01T11:00:00.000Z", "Café;\nslow", ["x", "y"], {"plan": "pro"})
    ]
    assert (api.get("b")["value"], api.get("d")["value"]) == (4.5, -1)
    cli("import", "-", "--skip-column", "notes", input="id,type,value,notes\ne,thumbs,−1,private\n")
    assert [api.get("e")[name] for name in ("value", "comment", "metadata")] == [-1, None, None]
